"""A page as the output of a notebook's cell."""

from collections.abc import Iterable, Iterator
from html import escape

from plait import extras
from plait.report import render
from plait.report.page import Page, Table

_MOST_TABLES, _MOST_ROWS = 3, 20


def show(page: Page) -> str:
    """The answer is plain HTML, which is kept where a notebook's scripts are not trusted."""
    answer = f"<p><b>{escape(page.answer)}</b></p>{_table(page.facts, [page.facts.values()])}"
    rest = _frame(page) if extras.REPORT.installed() else "".join(_without_charts(page))
    # MathJax would set what lies between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{answer}{rest}</div>'


def _frame(page: Page) -> str:
    """It keeps the notebook's styles and scripts apart from the page's."""
    frame = 'sandbox="allow-scripts allow-downloads" style="width:100%;height:720px;border:0"'
    source = escape(render.render(page, header=False))
    return f'<iframe title="Charts" {frame} srcdoc="{source}"></iframe>'


def _without_charts(page: Page) -> Iterator[str]:
    blocks = (block for section in page.sections if not section.folded for block in section.blocks)
    for table in [block for block in blocks if isinstance(block, Table)][:_MOST_TABLES]:
        cut = f" (the first {_MOST_ROWS} rows)" if len(table.rows) > _MOST_ROWS else ""
        yield f"<p>{escape(table.title)}{cut}</p>{_table(table.heading, table.rows[:_MOST_ROWS])}"
    yield f"<p>For charts: <code>{escape(extras.REPORT.command())}</code></p>"


def _table(heading: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{line('th', heading)}{''.join(line('td', row) for row in rows)}</table>"
