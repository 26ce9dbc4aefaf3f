"""What the profiles of both protocols do with their values."""

from collections.abc import Mapping
from dataclasses import fields
from numbers import Real
from typing import Any, TypeVar, cast

from plait.errors import ConfigError

T = TypeVar("T")

MICROSECOND = 1_000
MILLISECOND = 1_000_000
SECOND = 1_000_000_000


def check_range(name: str, value: Any, low: float, high: float) -> None:
    """The value must be whole if `low` is."""
    if not isinstance(value, int | type(low)) or not low <= value <= high:
        is_within = isinstance(value, Real) and low <= cast(float, value) <= high
        kind = f"a Python {type(low).__name__} " if is_within else ""
        raise ConfigError(f"{name} must be {kind}from {low} to {high}, not {value!r}")


def check_fields(profile: Any, ranges: Mapping[str, tuple[float, float]]) -> None:
    """The numbers that `ranges` names, and every flag."""
    for field in fields(profile):
        value = getattr(profile, field.name)
        if isinstance(field.default, bool) and not isinstance(value, bool):
            raise ConfigError(f"{field.name} must be True or False, not {value!r}")
    for name, (low, high) in ranges.items():
        check_range(name, getattr(profile, name), low, high)


def fabric_rtt(rtt_us: float, link_gbps: float) -> int:
    """In nanoseconds."""
    are_numbers = isinstance(rtt_us, Real) and isinstance(link_gbps, Real)
    if not (are_numbers and 0.001 <= rtt_us <= 1e7 and 0 < link_gbps <= 1e6):
        raise ConfigError(f"no fabric has rtt_us={rtt_us!r} and link_gbps={link_gbps!r}")
    return round(rtt_us * MICROSECOND)


def fill(record: T, values: Mapping[str, Any]) -> T:
    """Sets the fields of one of the core's structs."""
    for name, value in values.items():
        setattr(record, name, value)
    return record
