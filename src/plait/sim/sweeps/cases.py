"""From a case to a task that needs no disk, checked as far as that is cheap."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from plait.config import Document, Key, Section
from plait.errors import ConfigError
from plait.sim import schema
from plait.sim.sweeps.task import Task, release
from plait.text import NotCarriedError, StrPath, carrying, limits, read_text


@dataclass(frozen=True)
class Case:
    """The arguments of one `simulate`."""

    scenario: StrPath | Mapping[str, Any]
    overrides: Mapping[str, Any] = field(default_factory=dict)
    tables: tuple[str, ...] = ()
    """Those of `Results` that the summary is to carry, by column, under its key ``tables``."""


@dataclass
class Order:
    """A case on its way through a pool."""

    index: int
    task: Task
    key: str
    """A digest of the settings, and of the files that they name."""
    asked: list[str] = field(default_factory=list)
    """Further files, which only loading the scenario brought to light."""


class Inputs:
    """Reads each file once, so that an edit in mid-sweep cannot reach half of the runs."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._digests: dict[str, str] = {}
        self._documents: dict[str, Document] = {}

    def order(self, index: int, case: Case) -> Order:
        """Refuses what the schema does. The rest takes a fabric to find, and is left to the run."""
        overrides, files = plain(case.overrides), {}
        if isinstance(case.scenario, Mapping):
            scenario = plain(case.scenario)
            document = Document(scenario)
        else:
            scenario = str(Path(case.scenario))
            files[scenario] = self.text(scenario, largest=limits.LARGEST_YAML)
            document = self.document(scenario)
        for key, value in overrides.items():
            document = document.override(key, value)
        named = dict(_named_files(document))
        files |= {name: self.text(name, where) for name, where in named.items()}
        tables = list(case.tables)
        task = Task(
            plait=release(), scenario=scenario, overrides=overrides, tables=tables, files=files
        )
        settings = json.dumps([document.data, tables, *map(self.digest, named)], sort_keys=True)
        return Order(index, task, _digest(settings))

    def supply(self, order: Order, name: str, where: str) -> None:
        order.task["files"][name] = self.text(name, where)
        order.asked.append(name)

    def text(self, name: str, where: str | None = None, largest: int | None = None) -> str:
        if name not in self._texts:
            try:
                path = os.path.expanduser(name)  # noqa: PTH111
                self._texts[name] = read_text(path, largest=largest)
            except ValueError as error:  # a ConfigError, or no user can have that name
                raise ConfigError(f"{where}: {error}" if where else str(error)) from None
        return self._texts[name]

    def digest(self, name: str) -> str:
        if name not in self._digests:
            self._digests[name] = _digest(self.text(name))
        return self._digests[name]

    def document(self, name: str) -> Document:
        if name not in self._documents:
            with carrying(self._texts):
                self._documents[name] = Document.read(name)
        return self._documents[name]


def plain(value: Any) -> Any:
    """A copy that is made of JSON's types alone."""

    def convert(other: object) -> Any:
        if isinstance(other, os.PathLike):
            return os.fspath(other)
        if isinstance(other, np.ndarray | np.generic):
            return other.tolist()
        if isinstance(other, Mapping):
            return dict(other)
        if isinstance(other, range) and not other[limits.MOST_VALUES :]:
            return list(other)
        raise ConfigError(f"a scenario holds text, numbers, lists and mappings, not {other!r:.60}")

    return json.loads(json.dumps(value, default=convert))


def _named_files(document: Document) -> Iterator[tuple[str, str]]:
    """Each file's name, and the place that names it."""
    for written, keys in _paths(document.validate(schema.Scenario, version=schema.VERSION)):
        try:
            with carrying({}):
                document.path(written, *keys)
        except NotCarriedError as file:
            yield file.name, file.where


def _paths(value: object, *keys: Key) -> Iterator[tuple[Path, tuple[Key, ...]]]:
    if isinstance(value, Path):
        yield value, keys
    elif isinstance(value, Section):
        for name, inner in value.given().items():
            yield from _paths(inner, *keys, type(value).model_fields[name].alias or name)
    elif isinstance(value, list | tuple):
        for index, inner in enumerate(value):
            yield from _paths(inner, *keys, index)


def _digest(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode(errors="surrogatepass"))
