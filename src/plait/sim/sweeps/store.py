"""The results of earlier runs, a file for each."""

import json
from pathlib import Path
from typing import Any

import xxhash

from plait import _core, folders
from plait.errors import ConfigError
from plait.sim import output
from plait.sim.sweeps.cases import Inputs, Order
from plait.sim.sweeps.task import Reply, release
from plait.text import StrPath

VERSION = 1


class Store:
    """A file's name is a digest of all that is known to decide a result before it is run."""

    def __init__(self, folder: StrPath, inputs: Inputs) -> None:
        folders.check_writable(folder)
        self._folder, self._inputs = Path(folder), inputs
        self._code = this_build()

    def find(self, order: Order) -> Reply | None:
        saved = read_saved(self._folder / self._name(order))
        if saved.get("checksum") != _checksum(saved):  # it is absent, damaged or edited
            return None
        files = saved["further_files"]
        # From a scenario elsewhere, the same words would lead to other files.
        if files and saved["scenario"] != _file(order):
            return None
        try:
            if any(self._inputs.digest(name) != files[name] for name in files):
                return None
        except ConfigError:  # a file has gone
            return None
        return {"summary": saved["summary"], "warnings": saved["warnings"]}

    def save(self, order: Order, reply: Reply) -> None:
        saved = {
            "version": VERSION,
            "plait": release(),
            "scenario": _file(order),
            "overrides": order.task["overrides"],
            "further_files": {name: self._inputs.digest(name) for name in order.asked},
            **reply,
        }
        with folders.drafting(self._folder) as draft, draft.open(self._name(order)) as file:
            print(json.dumps(saved | {"checksum": _checksum(saved)}, indent=2), file=file)

    def _name(self, order: Order) -> str:
        return f"{xxhash.xxh3_128_hexdigest((self._code + order.key).encode())}.json"


def this_build() -> str:
    """Another build may give other results, so it makes its own runs."""
    return release() + xxhash.xxh3_64_hexdigest(Path(_core.__file__).read_bytes())


def read_saved(path: Path) -> dict[str, Any]:
    return output.read_saved(path, VERSION, "sweep results")


def _checksum(saved: dict[str, Any]) -> str:
    rest = {key: value for key, value in saved.items() if key != "checksum"}
    return xxhash.xxh3_64_hexdigest(json.dumps(rest).encode())


def _file(order: Order) -> str | None:
    scenario = order.task["scenario"]
    return scenario if isinstance(scenario, str) else None
