"""The files of ``plait sim --out``."""

from __future__ import annotations

import csv
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from plait.errors import ConfigError, PlaitError

if TYPE_CHECKING:
    from os import PathLike

    from numpy.typing import NDArray

    from plait.sim.results import Table

VERSION = 1
_FILES = ("flows.csv", "links.csv", "planes.csv", "series.csv", "tables.json", "summary.json")
_ROWS_AT_ONCE = 1 << 16
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_writable(folder: str | PathLike[str]) -> None:
    """Refuses a folder that `write` would fail on, and leaves no trace."""
    path = Path(folder).absolute()
    try:
        nearest = next(each for each in (path, *path.parents) if each.exists() or each.is_symlink())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise ConfigError(f"{folder}: cannot write results there: {error.strerror}") from None
    for name in _FILES:
        if (path / name).is_dir():
            raise ConfigError(f"{folder}: cannot write results there: {name} is a folder")


def write(
    folder: str | PathLike[str], summary: Mapping[str, Any], tables: Mapping[str, Table | None]
) -> None:
    """Replaces the files of an earlier run only once all the new ones are whole."""
    present = {name: table for name, table in tables.items() if table is not None}
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".plait-") as scratch:
            for name, table in present.items():
                with Path(scratch, f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
                    _write_csv(file, table)
            with Path(scratch, "tables.json").open("w", encoding="utf-8") as file:
                _write_json(file, present)
            text = json.dumps({"version": VERSION, **summary}, indent=2)
            Path(scratch, "summary.json").write_text(text + "\n", encoding="utf-8")
            for name in _FILES:
                if Path(scratch, name).exists():
                    Path(scratch, name).replace(Path(folder, name))
                else:
                    Path(folder, name).unlink(missing_ok=True)
    except OSError as error:
        raise PlaitError(f"{folder}: cannot write results there: {error.strerror}") from None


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
    # The apostrophe keeps a spreadsheet from running a name as a formula.
    return ["'" + text if text.startswith(_FORMULA_STARTS) else text for text in column]
