"""The ``plait`` command. Modules here import the rest of plait only once a command runs."""

import logging
import sys
from typing import Annotated

import typer

import plait
from plait.cli import perf, sim
from plait.errors import ConfigError, MismatchError, PlaitError

FAILED, BAD_INPUT = 1, 2

app = typer.Typer(
    help="Multipath RDMA for AI clusters, in software.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(perf.app, name="perf")
app.command("sim")(sim.sim)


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


def main() -> None:
    logging.basicConfig(format="plait: %(message)s")
    try:
        app(prog_name="plait")
    except PlaitError as error:
        print(f"plait: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, ConfigError | MismatchError) else FAILED)
