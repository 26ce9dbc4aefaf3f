"""The quantities that a cluster file and a catalogue share, and how they are shown."""

from __future__ import annotations

import re
import unicodedata
from fractions import Fraction
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from plait import units
from plait.config import KeyedError, quantity
from plait.errors import ConfigError

# Gb/s for each lane, after line coding and before the protocol's overhead.
_PCIE_LANE_GBPS = {3: 8 * 128 / 130, 4: 16 * 128 / 130, 5: 32 * 128 / 130, 6: 64.0, 7: 128.0}
_PCIE = re.compile(r"(?:pcie)?[ -]*(?:gen)?[ -]*([3-7])(?:\.0)?[ ,]*(?:[x\xd7] ?(4|8|16|32))?")


class Impossible(KeyedError):
    """A request that no fabric meets. Its text gives the limit."""


class Pcie(NamedTuple):
    generation: int
    lanes: int

    @classmethod
    def parse(cls, text: str) -> Pcie:
        if not (match := _PCIE.fullmatch(text.strip().lower())):
            raise ConfigError(f"{text!r} is not a PCIe slot: write it like Gen5 x16")
        return cls(int(match[1]), int(match[2] or 16))

    @classmethod
    def needed_for(cls, bps: int) -> Pcie:
        slots = [cls(generation, 16) for generation in _PCIE_LANE_GBPS]
        return next((slot for slot in slots if slot.bps >= bps), cls(7, 32))

    def shared_with(self, card: Pcie) -> Pcie:
        """The link that a card trains to in this slot."""
        return Pcie(min(self.generation, card.generation), min(self.lanes, card.lanes))

    @property
    def bps(self) -> float:
        return _PCIE_LANE_GBPS[self.generation] * self.lanes * 1e9

    def __str__(self) -> str:
        return f"Gen{self.generation} x{self.lanes}"


def _one_line(text: str) -> str:
    if not text.strip() or any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in text):
        raise ConfigError("must be one line of text")
    return text.strip()


def _metres(text: str) -> float:
    match = re.fullmatch(r"\s*(\d{1,4}(?:\.\d+)?|\.\d+)\s*(m|cm|mm|ft|)\s*", text.lower())
    if "," in text:
        raise units.ambiguous_separator(text)
    if not match:
        raise ConfigError(f"{text!r} is not a length: write it like 0.6m or 600mm")
    return float(match[1]) * {"cm": 0.01, "mm": 0.001, "ft": 0.3048}.get(match[2], 1)


def ungrouped(text: str) -> str:
    """``1,024`` and ``1 024``, which as a count can mean only one thing."""
    grouped = re.fullmatch(r"\d{1,3}([,_' \u202f])\d{3}(?:\1\d{3})*", text.strip())
    return text.replace(grouped[1], "") if grouped else text


Count = Annotated[
    int, Field(ge=1, le=2**24), quantity(lambda text: units.parse_whole(ungrouped(text)))
]
Metres = Annotated[float, quantity(_metres)]
Slot = Annotated[Pcie, quantity(Pcie.parse)]
Text = Annotated[str, Field(max_length=200), AfterValidator(_one_line)]


def speed(bps: float) -> str:
    """A port's: ``400G``."""
    return f"{bps / 1e9:g}G"


def rate(bps: float) -> str:
    return f"{bps / 1e12:,.5g} Tb/s" if 1e12 <= bps < 1e17 else f"{bps / 1e9:,.0f} Gb/s"


def ratio(value: float | Fraction) -> str:
    return f"{float(value):.4g}:1" if value >= 1 else f"1:{1 / float(value):.4g}"


def counted(count: int, noun: str) -> str:
    plural = {"leaf": "leaves", "switch": "switches"}.get(noun, f"{noun}s")
    return f"{count:,} {noun if count == 1 else plural}"


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
