"""``plait init``: a file to start from."""

import json
import os
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from plait.cli.flags import AsJson
from plait.errors import ConfigError

PURPOSE = """Write a starter file, which runs as it is and explains its keys.

A scenario or a training job is for plait sim, and a cluster for plait plan. No file is replaced.
"""

_STARTERS = Path(__file__).parents[1] / "starters"
_COMMANDS = {"scenario": "sim", "training": "sim", "cluster": "plan"}


def init(
    kind: Annotated[str, Argument(metavar="|".join(_COMMANDS), show_default=False)],
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="By default the kind, with .yaml.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    if kind.lower() not in _COMMANDS:
        raise ConfigError(f"{kind!r} is not one of {', '.join(_COMMANDS)}")
    starter = _STARTERS / f"{kind.lower()}.yaml"
    name = starter.name if file is None else file
    _create(name, starter.read_bytes())
    argument = f"./{name}" if name.startswith("-") else name
    command = shlex.join(["plait", _COMMANDS[starter.stem], argument])
    if as_json:
        print(json.dumps({"file": name, "next": command}))
    else:
        print(f"Wrote {name}. Next: {command}")


def _create(name: str, content: bytes) -> None:
    path = Path(name)
    try:
        if name.endswith(os.sep) or path.is_dir():
            raise ConfigError(f"{name!r} is a folder: give a file's name")
        with path.open("xb", buffering=0) as file:
            try:
                file.write(content)
            except OSError:  # a full disk: an empty file would stand in the way of the next try
                path.unlink()
                raise
    except FileExistsError:
        raise ConfigError(f"{name} exists already: give another name") from None
    except OSError as error:
        raise ConfigError(f"{name}: cannot be written: {(error.strerror or '').lower()}") from None
