"""The files of ``plait sim --out``."""

from __future__ import annotations

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from plait import folders
from plait.errors import ConfigError
from plait.text import check_version, limits, read_json

if TYPE_CHECKING:
    from os import PathLike

    from numpy.typing import NDArray

    from plait.sim.tables import Table

VERSION = 1
TABLES = ("flows", "links", "planes", "series", "steps", "calls", "timeline")
_FILES = (*(f"{name}.csv" for name in TABLES), "tables.json", "summary.json")
_ROWS_AT_ONCE = 1 << 16


def check_writable(folder: str | PathLike[str]) -> None:
    """Refuses a folder that `write` would fail on, and leaves no trace."""
    folders.check_writable(folder, _FILES)
    _refuse_newer(folder)


def read_saved(path: Path, version: int, format: str) -> dict[str, Any]:
    """Empty if the file is absent or damaged. One in a newer format is refused."""
    try:
        saved = read_json(path, largest=limits.LARGEST_FILE)
    except ConfigError:
        return {}
    if not isinstance(saved, dict):
        return {}
    try:
        check_version(saved.get("version"), version, format)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return saved


def write(
    folder: str | PathLike[str], summary: Mapping[str, Any], tables: Mapping[str, Table | None]
) -> None:
    _refuse_newer(folder)
    present = {name: table for name, table in tables.items() if table is not None}
    with folders.drafting(folder) as draft:
        draft.stale.update(_FILES)
        for name, table in present.items():
            with draft.open(f"{name}.csv") as file:
                _write_csv(file, table)
        with draft.open("tables.json") as file:
            _write_json(file, present)
        with draft.open("summary.json") as file:
            print(json.dumps({"version": VERSION, **summary}, indent=2), file=file)


def as_lists(table: Table) -> dict[str, list[Any]]:
    """In JSON's types."""
    return {title: _values(column) for title, column in table.items()}


def _refuse_newer(folder: str | PathLike[str]) -> None:
    """It may have files that we know nothing of, and would leave among ours."""
    read_saved(Path(folder, "summary.json"), VERSION, "simulation results")


def _write_csv(file: TextIO, table: Table) -> None:
    writer = csv.writer(file)
    writer.writerow(table)
    for first in range(0, len(next(iter(table.values()))), _ROWS_AT_ONCE):
        columns = (_cells(column[first : first + _ROWS_AT_ONCE]) for column in table.values())
        writer.writerows(zip(*columns, strict=True))


def _write_json(file: TextIO, tables: Mapping[str, Table]) -> None:
    """A column at a time: millions of links would not fit memory as Python objects."""
    file.write(f'{{"version": {VERSION}')
    for name, table in tables.items():
        file.write(f',\n"{name}": {{')
        for index, (title, column) in enumerate(table.items()):
            file.write(f'{"," if index else ""}\n  "{title}": {json.dumps(_values(column))}')
        file.write("\n}")
    file.write("}\n")


def _values(column: NDArray[Any]) -> list[Any]:
    if column.dtype.kind == "f":
        column = np.where(np.isnan(column), np.array(None), column.round(6))
    return list(column.tolist())


def _cells(column: NDArray[Any]) -> list[Any]:
    if column.dtype.kind != "O":
        return _values(column)
    return [folders.text_cell(text) for text in column]
