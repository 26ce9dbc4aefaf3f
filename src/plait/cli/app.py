"""The commands, and the options of ``plait`` itself."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

import plait
from plait.cli import (
    accept,
    conform,
    decode,
    doctor,
    files,
    init,
    lab,
    perf,
    perf_collectives,
    plan,
    published,
    sim,
    sweep,
)
from plait.cli.values import misuse

_USAGE_ERROR: Any = typer.BadParameter.__base__  # Click's, or that of the copy that Typer carries
_PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}  # to a command's own parser

app = typer.Typer(
    help="Multipath RDMA for AI clusters, in software.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
perf_collectives.add_commands(perf.app)
app.add_typer(perf.app, name="perf")
app.add_typer(lab.app, name="lab")
app.command("plan", help=plan.PURPOSE)(plan.plan)
app.command("accept", help=accept.PURPOSE)(accept.accept)
app.command("sweep", help=sweep.PURPOSE)(sweep.sweep)
app.command("published", help=published.PURPOSE)(published.published)
app.command("decode", help=decode.PURPOSE)(decode.decode)
app.command("conform", help=conform.PURPOSE)(conform.conform)
app.command("init", help=init.PURPOSE)(init.init)
app.command("doctor", help=doctor.PURPOSE)(doctor.doctor)


def main(arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    try:
        return int(app(arguments, prog_name="plait", standalone_mode=False) or 0)
    except _USAGE_ERROR as error:
        cause, context = error.format_message(), error.ctx
        if context and cause == context.get_help():  # a group of commands, with none named
            error.show()
            return int(error.exit_code)
        raise misuse(cause, context.command_path if context else "plait") from None


def _show_version(asked: bool) -> None:
    if asked:
        print(f"plait {plait.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


@app.command("sim", help=sim.PURPOSE, add_help_option=False, context_settings=_PASS_ON)
def _sim(context: typer.Context) -> None:
    raise typer.Exit(sim.main(context.args))


def _files(context: typer.Context) -> None:
    raise typer.Exit(files.main(str(context.info_name), context.args))


for _name, _purpose in files.PURPOSES.items():
    app.command(_name, help=_purpose, add_help_option=False, context_settings=_PASS_ON)(_files)
