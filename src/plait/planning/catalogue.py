"""Parts, each figure with its source and date. What no entry states stays unknown."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field, WrapValidator

from plait import units
from plait.config import (
    AnyCase,
    AsWritten,
    Bytes,
    Document,
    KeyedError,
    Rate,
    Section,
    Several,
    hint,
    quantity,
)
from plait.errors import ConfigError
from plait.planning.values import Count, Slot, Text, ungrouped
from plait.text import suggest

VERSION = 1
Kind = Literal["switch", "nic", "medium"]
Technology = Literal["ethernet", "infiniband"]
TECHNOLOGIES = {"ethernet": "Ethernet", "infiniband": "InfiniBand"}

# In the name of every part that the bill makes up.
_GENERIC = re.compile(r"copper|aoc|module|trunk|breakout|fibre|g(link|nic|switch)$")
_NEEDED = {"switch": ("technology", "cages", "cage_speed", "ports"), "nic": (), "medium": ()}


def _mode(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(?:([1-9]\d?)\s*[x\xd7])?(.*)", text, re.IGNORECASE)):
        raise ConfigError(f"{text!r} is not a mode: write it like 2 x 400G")
    return int(match[1] or 1), units.parse_rate(match[2])


def _dollars(text: str) -> str:
    whole, point, cents = text.strip().removeprefix("$").partition(".")
    if len(cents) == 3:
        raise ConfigError(f"{text!r} is ambiguous: write dollars without a thousands separator")
    return ungrouped(whole) + point + cents


def _date(text: str) -> str:
    if not re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01]))?", text):
        raise ConfigError(f"{text!r} is not a date: write it like 2026-10 or 2026-10-31")
    return text


def _range(prices: tuple[float, ...]) -> tuple[float, float]:
    # In a flow mapping or list, `1,599` is two values.
    if len(prices) > 2 or not prices or prices[-1] > 20 * prices[0] or prices[-1] < prices[0]:
        raise ConfigError("give one price, or the lowest and the highest, with no commas in either")
    return prices[0], prices[-1]


def _each_speed_once(ports: Any, validate: Callable[[Any], dict[int, int]]) -> dict[int, int]:
    if len(counts := validate(ports)) < len(ports):
        raise ConfigError("gives one speed twice")
    return counts


_Ports = Annotated[
    dict[Rate, Count], Field(min_length=1), WrapValidator(_each_speed_once), AsWritten
]
_Amount = Annotated[float, Field(ge=0, le=1e12)]
_Modes = Several[Annotated[tuple[int, int], quantity(_mode)]]
_Price = Annotated[Several[Annotated[_Amount, quantity(_dollars)]], AfterValidator(_range)]


class Entry(Section):
    name: Text
    source: Text
    date: Annotated[str, AfterValidator(_date)]
    kind: Annotated[Kind, AnyCase] | None = None
    maker: Text | None = None
    price: _Price | None = None
    watts: _Amount | None = None
    telemetry: Text | None = None
    cages: Count | None = None
    cage_type: Text | None = None
    # Of a switch.
    asic: Text | None = None
    technology: Annotated[Technology, AnyCase] | None = None
    cage_speed: Rate | None = None
    ports: _Ports | None = None
    buffer: Bytes | None = None
    rack_units: Count | None = None
    trimming: bool | None = None
    # Of a NIC.
    ethernet: _Modes | None = None
    infiniband: _Modes | None = None
    pcie: Slot | None = None
    gpudirect: bool | None = None


class CatalogueFile(Section):
    FORMAT = "catalogue"

    parts: Several[Entry]


class Figure(NamedTuple):
    value: Any
    source: str
    date: str


@dataclass(frozen=True, eq=False)
class Part:
    name: str
    kind: Kind
    figures: Mapping[str, Figure] = field(default_factory=dict)

    def get(self, key: str) -> Any:
        """None if it is unknown."""
        return self.figures[key].value if key in self.figures else None

    def is_called(self, name: str) -> bool:
        """With or without its maker's name."""
        return _key(name) in (_key(self.name), _key(f"{self.get('maker')} {self.name}"))


class Catalogue:
    def __init__(self, parts: Iterable[Part] = ()) -> None:
        self._parts = {_key(part.name): part for part in parts}

    def of_kind(self, kind: Kind) -> list[Part]:
        return [part for part in self._parts.values() if part.kind == kind]

    def find(self, kind: Kind, name: str, key: str) -> Part:
        """`key` is blamed if there is none."""
        parts = self.of_kind(kind)
        for part in parts:
            if part.is_called(name):
                return part
        known = [part.name for part in parts]
        raise KeyedError(key, f"the catalogue has no {kind} {name!r}{hint(name, known)}")

    def inherit(self, kind: Kind, *names: str) -> Part:
        """A part with the first name, and each figure from the first of these that has it."""
        figures: dict[str, Figure] = {}
        for name in reversed(names):
            if part := self._parts.get(_key(name)):
                figures |= part.figures
        return Part(names[0], kind, figures)

    def extended(self, entries: Iterable[Entry], document: Document) -> Catalogue:
        """A later figure replaces an earlier one."""
        parts = dict(self._parts)
        in_full = {_key(f"{part.get('maker')} {part.name}"): key for key, part in parts.items()}
        first_seen: dict[str, int] = {}
        for index, entry in enumerate(entries):
            key = in_full.get(_key(entry.name), _key(entry.name))
            old = parts.get(key)
            if not (old or entry.kind or _GENERIC.search(key)):
                near = suggest(entry.name, [part.name for part in parts.values()])
                raise ConfigError(
                    f"{document.where('parts', index, 'name')}: the catalogue has no "
                    f"{entry.name!r}, and a new part needs a kind{near}"
                )
            if old and entry.kind not in (None, old.kind):
                where = document.where("parts", index, "kind")
                raise ConfigError(f"{where}: {old.name} is a {old.kind} already")
            given = entry.given("name", "kind", "source", "date")
            figures = {name: Figure(v, entry.source, entry.date) for name, v in given.items()}
            old = old or Part(entry.name, entry.kind or "medium")
            parts[key] = Part(old.name, old.kind, {**old.figures, **figures})
            first_seen.setdefault(key, index)
        for key, index in first_seen.items():
            with document.at("parts", index):
                _check(parts[key])
        return Catalogue(parts.values())

    def with_file(self, path: Path) -> Catalogue:
        document = Document.read(path)
        return self.extended(document.validate(CatalogueFile, version=VERSION).parts, document)


@functools.cache
def built_in() -> Catalogue:
    return Catalogue().with_file(Path(__file__).with_suffix(".yaml"))


def _key(name: str) -> str:
    return re.sub(r"[\s,_-]", "", name.casefold())


def _check(part: Part) -> None:
    if part.kind == "medium" and part.figures.keys() & {"ports", "ethernet", "infiniband"}:
        raise ConfigError(f"{part.name} needs a kind: switch or nic")
    if missing := [key for key in _NEEDED[part.kind] if part.get(key) is None]:
        raise ConfigError(f"a {part.kind} needs {', '.join(missing)}")
    for bps, ports in (part.get("ports") or {}).items() if part.kind == "switch" else ():
        if not part.get("cages") <= ports <= part.get("cages") * (part.get("cage_speed") // bps):
            raise ConfigError(
                f"{part.get('cages')} such cages cannot be {ports} ports of {bps / 1e9:g}G"
            )
