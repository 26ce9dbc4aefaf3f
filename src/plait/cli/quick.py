"""For the commands that start without Typer, which takes longer to load than they may to run."""

import argparse
import contextlib
import gc
import os
import re
from collections.abc import Iterator
from typing import NoReturn

from plait.cli.values import misuse

_AS_TYPER_SAYS = {
    r"unrecognized arguments: (-[^\s=]+).*": r"no such option: \1",
    r"the following arguments are required: (-[^,]+).*": r"missing option '\1'",
    r"the following arguments are required: ([^,]+).*": r"missing argument '\1'",
    r"argument (\S+): expected one argument": r"option '\1' requires an argument",
    r"argument (\S+): invalid int value: (.*)": r"invalid value for '\1': \2 is not an integer",
}


class Parser(argparse.ArgumentParser):
    """Its help and its errors read like those of the other commands."""

    def __init__(self, command: str, operands: str, purpose: str) -> None:
        super().__init__(
            prog=f"plait {command}",
            usage=f"%(prog)s [OPTIONS] {operands}",
            description=purpose,
            formatter_class=_Formatter,
            add_help=False,
            allow_abbrev=False,
        )
        self.add_operand = self.add_argument_group("Arguments").add_argument
        self.add_option = self.add_argument_group("Options").add_argument

    def add_shared_options(self, json: str = "Print one JSON object.") -> None:
        self.add_option("--json", action="store_true", help=json)
        self.add_option("-h", "--help", action="help", help="Show this message and exit.")

    def error(self, message: str) -> NoReturn:
        for pattern, wording in _AS_TYPER_SAYS.items():
            message = re.sub(f"^{pattern}", wording, message)
        raise misuse(message, self.prog)

    def format_help(self) -> str:
        return "U" + super().format_help()[1:]


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def add_text(self, text: str | None) -> None:
        if text:
            super().add_text("\n".join(f"  {line}".rstrip() for line in text.splitlines()))


@contextlib.contextmanager
def quick_start() -> Iterator[None]:
    """Imports are much of a short run. They leave no garbage, and nothing here needs BLAS."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
