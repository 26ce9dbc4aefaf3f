"""The file of ``--report``."""

import shlex
import sys
import tempfile
from pathlib import Path

from plait import extras, folders
from plait.errors import ConfigError, PlaitError
from plait.report import render
from plait.report.page import Page


def check(name: str) -> None:
    """Refuses what `write` would fail on, before there is a result to lose. It leaves no trace."""
    extras.REPORT.require("--report")
    try:
        path = Path(name)
        if not name or name.endswith("/") or (path.exists() and not path.is_file()):
            raise ConfigError(f"--report: {name!r} is not a file: give one such as report.html")
        # As in `plait accept --report *.log`, where the name was left out.
        if path.exists() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
            raise ConfigError(f"--report would replace {name}, which is not an .html file")
        folders.check_writable(path.resolve().parent)
    except (OSError, RuntimeError) as error:  # the second is a loop of links
        raise ConfigError(_cannot_write(name, error)) from None


def write(page: Page, name: str) -> None:
    """An earlier report stays until the new one is whole."""
    html = render.render(page, command=shlex.join(["plait", *sys.argv[1:]]))
    path = Path(name).resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".plait-") as scratch:
            draft = Path(scratch, path.name)
            draft.write_text(html, "utf-8", errors="replace")  # a file's name may be any bytes
            draft.replace(path)
    except OSError as error:
        raise PlaitError(_cannot_write(name, error)) from None


def _cannot_write(name: str, error: Exception) -> str:
    return f"{name}: cannot write the report there: {getattr(error, 'strerror', error)}"
