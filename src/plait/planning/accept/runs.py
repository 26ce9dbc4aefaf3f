"""What a reader finds in a file, and what a judge says of it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from plait.errors import ConfigError

Data = dict[str, Any]

INTEGER = r"\d+(?:,\d{3}){0,6}"
"""A pattern for one, whose digits someone may have grouped."""

_NUMBER = re.compile(r"[-+]?(\d{1,30}([.,]\d{0,30})?|\.\d{1,30})([eE][-+]?\d{1,2})?", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3}){1,6}(\.\d+)?", re.ASCII)
_LARGEST = 1e30  # beyond any measurement, and far from overflow


class LineError(ConfigError):
    """A line for which its whole file is refused."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"{line}: {cause}")


class AmbiguousNumberError(ConfigError):
    """Its text is the number, as it was written."""


class Verdict(StrEnum):
    """From the best to the worst."""

    PASS = "pass"
    INCONCLUSIVE = "inconclusive"
    FAIL = "fail"

    @classmethod
    def worst(cls, verdicts: Iterable[Verdict]) -> Verdict:
        return max(verdicts, key=list(cls).index, default=cls.INCONCLUSIVE)


class Check(NamedTuple):
    name: str
    verdict: Verdict
    reason: str


def passed(name: str, reason: str) -> Check:
    return Check(name, Verdict.PASS, reason)


def undecided(name: str, reason: str) -> Check:
    return Check(name, Verdict.INCONCLUSIVE, reason)


def failed(name: str, reason: str) -> Check:
    return Check(name, Verdict.FAIL, reason)


@dataclass(eq=False)
class Run:
    """One run of one tool, on one host. A snapshot of counters is a run too."""

    kind: str
    line: int
    """Where it starts."""
    host: str | None = None
    facts: Data = field(default_factory=dict)
    rows: list[Data] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    file: str = ""

    def lacks(self, line: int) -> None:
        self.checks.append(undecided("reading", f"line {line} is cut short or garbled"))


def number(written: Any) -> int | float | None:
    """None for ``N/A``, ``nan`` and the like. A comma is a point, unless it may group digits."""
    if isinstance(written, float):
        return written if abs(written) < _LARGEST else None
    text = str(written).strip()
    if "," in text and (grouped := _GROUPED.fullmatch(text)):
        if text.count(",") == 1 and not grouped[2]:
            raise AmbiguousNumberError(text)
        text = text.replace(",", "")
    if not _NUMBER.fullmatch(text):
        return None
    return int(text) if text.lstrip("+-").isdigit() else number(float(text.replace(",", ".")))


def integer(written: Any) -> int:
    """Where the tool writes nothing else."""
    if (value := number(written)) is None:
        raise ValueError(written)
    return int(value)


def short_name(host: str | None) -> str:
    """As names are compared: with no domain, and in one case."""
    return (host or "").lower().partition(".")[0]


@lru_cache(1024)
def key_for(title: str) -> str:
    return re.sub(r"[\W_]+", "_", title.lower().replace("%", " percent")).strip("_")
