"""The kinds of value that a scenario's keys take."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from plait import units
from plait.config import Bytes, Picoseconds, Whole, quantity
from plait.errors import ConfigError
from plait.fabric.limits import MOST_STEPS
from plait.sim.flows import LARGEST_SIZE, LATEST_TIME
from plait.sim.model import SECOND

_HOST_RANGE = re.compile(r"(?:host)?(\d{1,18})(?:-(\d{1,18})(?:/(0{0,18}[1-9]\d{0,17}))?)?")
_GROUPED = re.compile(r"\d{1,3}(,\d{3})+")


def host_ranges(value: Any) -> list[range]:
    if isinstance(value, range) and value.step > 0 and value:
        return [value]
    several = isinstance(value, Collection) and not isinstance(value, str | Mapping)
    text = ", ".join(map(str, value)) if several else str(value)
    if _GROUPED.fullmatch(text):
        raise ConfigError(f"{text!r:.40} is ambiguous: write 1500 for one host, or 1, 500 for two")
    ranges = []
    for part in text.lower().split(","):
        match = _HOST_RANGE.fullmatch("".join(part.split()))
        if not match or int(match[2] or match[1]) < int(match[1]) or re.search(r"\d\s+\d", part):
            raise ConfigError(
                f"{part.strip()!r:.40} is not a set of hosts: write it like 5, 0-63 or 0-63/8"
            )
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    return ranges


def _fraction(text: str) -> float:
    if "," in text:
        raise units.ambiguous_separator(text)
    try:
        return units.parse_ratio(text.replace("/", ":"))
    except ConfigError:
        raise ConfigError(f"{text!r:.60} is not a number above 0, like 0.125 or 1/8") from None


def _within(low: int, high: int, bounds: str) -> AfterValidator:
    def check(value: int) -> int:
        if not low <= value <= high:
            raise ConfigError(f"must be {bounds}")
        return value

    return AfterValidator(check)


Count = Annotated[Whole, Field(ge=1, lt=2**31)]
Steps = Annotated[Whole, Field(ge=1, le=MOST_STEPS)]
Index = Annotated[Whole, Field(ge=0, lt=2**31)]
Size = Annotated[Bytes, _within(1, LARGEST_SIZE, "from 1 to 2^56 bytes")]
Threshold = Annotated[Bytes, _within(0, 2**40, "at most 1 TiB")]
Buffer = Annotated[Bytes, _within(1, 2**40, "from 1 B to 1 TiB")]
Time = Annotated[Picoseconds, _within(0, LATEST_TIME, f"at most {LATEST_TIME // SECOND:,} s")]
Span = Annotated[Time, _within(1, LATEST_TIME, "more than 0")]
Nanoseconds = Annotated[int, quantity(lambda text: -(-units.parse_picoseconds(text) // 1000))]
Factor = Annotated[float, quantity(_fraction)]
Hosts = Annotated[Any, AfterValidator(host_ranges)]
