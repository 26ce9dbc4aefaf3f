"""A page as HTML, with Plotly's script inside it."""

import plait
from plait.report.page import Page


def render(page: Page, *, command: str = "", header: bool = True) -> str:
    import jinja2
    from plotly.offline import get_plotlyjs

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates.get_template("page.html").render(
        page=page, command=command, header=header, version=plait.__version__, plotly=get_plotlyjs()
    )
