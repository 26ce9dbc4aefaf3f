"""Quantities as people type them: ``64MiB``, ``400G``, ``2us``, ``1%``, ``2:1``."""

import re
from collections.abc import Mapping
from fractions import Fraction

from plait.errors import ConfigError

_QUANTITY = re.compile(r"\s*(\d+\.?\d*(?:e[+-]?\d{1,2})?|\.\d+)\s*(\S*)\s*", re.IGNORECASE)
_WHOLE = re.compile(r"\s*[+-]?\d[\d_]*(?:\.\d*)?(?:e\+?\d{1,2})?\s*", re.IGNORECASE)
_THOUSANDS = re.compile(r"\s*[1-9]\d{0,2}(?:\.\d{3})+\s*")  # as much of Europe writes them

# As in perftest and nccl-tests, a bare K, M or G is binary.
_SIZE_UNITS = {"": 1, "b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", start=1)
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_SECOND_UNITS: dict[str, int | Fraction] = {
    "": 1,
    "ns": Fraction(1, 10**9),
    "us": Fraction(1, 10**6),
    "\N{GREEK SMALL LETTER MU}s": Fraction(1, 10**6),  # casefold maps the micro sign to this
    "ms": Fraction(1, 10**3),
    "s": 1,
    "min": 60,
    "h": 3600,
}
_PICOSECOND_UNITS: dict[str, int | Fraction] = {"ps": 1} | {
    unit: seconds * 10**12 for unit, seconds in _SECOND_UNITS.items()
}
_RATE_UNITS = {
    prefix + suffix: 1000**power
    for power, prefix in enumerate(("", "k", "m", "g", "t"))
    for suffix in ("", "b", "bit", "bps", "b/s", "bit/s", "bits/s", "be")
}
_NUMBER_UNITS = {"b": 10**9} | {
    prefix: 1000**power for power, prefix in enumerate(("", "k", "m", "g", "t", "p"))
}
_LARGEST = 2**63 - 1  # rates and times are kept in arrays of int64
_SHARE_UNITS: dict[str, int | Fraction] = {"": 1, "%": Fraction(1, 100)}


def ambiguous_separator(text: str) -> ConfigError:
    return ConfigError(
        f"{text!r:.60} is ambiguous: use a point for decimals and no thousands separator"
    )


def _parse(text: str, units: Mapping[str, int | Fraction], what: str, examples: str) -> Fraction:
    if "," in text:
        raise ambiguous_separator(text)
    match = _QUANTITY.fullmatch(text) if len(text) < 100 else None
    if not match or match[2].casefold() not in units:
        raise ConfigError(f"{text!r:.60} is not {what}: write it like {examples}")
    return Fraction(match[1]) * units[match[2].casefold()]


def parse_whole(text: str) -> int:
    """``1000``, ``01000`` and ``1e3`` are the same."""
    if "," in text or _THOUSANDS.fullmatch(text):
        raise ambiguous_separator(text)
    number = Fraction(text.replace("_", "")) if len(text) < 100 and _WHOLE.fullmatch(text) else None
    if number is None or number.denominator != 1:
        raise ConfigError(f"must be a whole number, not {text!r:.60}")
    return int(number)


def parse_size(text: str) -> int:
    """Bytes. ``1KB`` is 1,000; ``1KiB`` and ``1K`` are 1,024."""
    if _THOUSANDS.fullmatch(text):
        raise ambiguous_separator(text)
    size = _parse(text, _SIZE_UNITS, "a size", "4096, 64KiB or 1MB")
    if size.denominator != 1:
        raise ConfigError(f"{text!r} is not a whole number of bytes")
    return int(size)


def parse_bandwidth(text: str) -> int:
    """Bytes per second, as memory's are given. ``3TB/s`` and ``3TB`` are the same."""
    if re.search(r"[KMGT]i?b(/s|ps)", text):
        raise ConfigError(
            f"{text!r:.60} is ambiguous, since b may mean bits: give bytes, like 3TB/s"
        )
    return parse_size(re.sub(r"(?i)/s\s*$", "", text))


def parse_number(text: str) -> float:
    """``7B``, ``7G`` and ``7e9`` are the same."""
    return float(_parse(text, _NUMBER_UNITS, "a number", "350M, 7B or 1.5e12"))


def parse_seconds(text: str) -> float:
    return float(_parse(text, _SECOND_UNITS, "a time", "5, 2.5s or 200ms"))


def parse_picoseconds(text: str) -> int:
    """A time with its unit, which only 0 may leave out."""
    time = _parse(text, _PICOSECOND_UNITS, "a time", "500ns, 2us or 1.5ms")
    if time and not text.rstrip()[-1].isalpha():
        raise ConfigError(f"{text!r} needs a unit, such as {text.strip()}us or {text.strip()}ms")
    if 0 < time < 1:
        raise ConfigError(f"{text!r} is less than a picosecond")
    if time > _LARGEST:
        raise ConfigError(f"{text!r} is more than the limit of 106 days")
    return round(time)


def parse_rate(text: str) -> int:
    """Bits per second. ``400G``, ``400 Gb/s`` and ``400Gbps`` are the same."""
    rate = _parse(text, _RATE_UNITS, "a rate", "400G, 400 Gb/s or 100Gbps")
    if re.search(r"B(?![Ee]|IT)", text):
        raise ConfigError(
            f"{text!r} is ambiguous, since B may mean bytes: give bits, like 400G or 400 Gb/s"
        )
    if rate < 1:
        raise ConfigError(f"{text!r} is less than one bit per second")
    if rate < 10**6 and not text.rstrip()[-1].isalpha():
        raise ConfigError(f"{text!r} needs a unit, such as {text.strip()}G")
    if rate > _LARGEST:
        raise ConfigError(f"{text!r} is too high a rate")
    return round(rate)


def parse_ratio(text: str) -> float:
    """``3:2`` and ``1.5`` are the same."""
    if "," in text:
        raise ambiguous_separator(text)
    sides = [_QUANTITY.fullmatch(side) for side in text.split(":")] if len(text) < 100 else []
    terms = [Fraction(side[1]) for side in sides if side and not side[2]]
    if len(sides) not in (1, 2) or len(terms) != len(sides) or not all(terms):
        raise ConfigError(f"{text!r:.60} is not a ratio: write it like 2:1, 3:2 or 1.5")
    return float(terms[0] / terms[1] if len(terms) == 2 else terms[0])


def parse_share(text: str) -> float:
    """A share from 0 to 1, given as a percentage or as a fraction."""
    share = _parse(text, _SHARE_UNITS, "a share", "1% or 0.01")
    if "%" not in text and share >= 1:
        raise ConfigError(f"{text!r} is ambiguous: write {text.strip()}% if you mean a percentage")
    if share > 1:
        raise ConfigError(f"{text!r} is more than 100%")
    return float(share)


def format_size(size: float) -> str:
    """``1 MiB``, ``1.5 GiB``, ``8 B``."""
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} TiB"
