"""The limits on what input may describe, and the checks that turn an excess into a plain refusal.

`plait.text.limits` has those on a file as such.
"""

from contextlib import suppress
from numbers import Integral, Real
from pathlib import Path

from plait.errors import ConfigError
from plait.units import format_size

MOST_HOSTS = 2**22
MOST_SWITCHES = 2**22
MOST_LINKS = 2**26  # a million GPUs on eight planes have three eighths of this
MOST_FLOWS = 100_000_000
MOST_FAULTS = 100_000  # each flap counts
MOST_JOBS = 4096
MOST_STEPS = 100_000  # of one job
MOST_RANK_STEPS = 100_000_000  # ranks x steps, over all jobs
MOST_PAIRS = 2**30  # of ranks that share a group, over all jobs
MOST_LAYER_PASSES = 100_000  # layers x micro-batches, over all jobs
MOST_RUNS = 100_000  # of a sweep

LARGEST_INDEX = 2**31 - 1
LONGEST_DELAY_PS = 10**15  # leaves room to add up a path in int64
FASTEST_BPS = 10**18

_CGROUP = Path("/sys/fs/cgroup")
_ALWAYS_FITS = 2**27
_BYTES_PER_PORT = 80  # the peak while a graph is wired
_BYTES_PER_FLOW = 200  # while a list is made and its results tabled; the run checks its own needs


def require_count(name: str, value: object, most: int = LARGEST_INDEX) -> None:
    if not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise ConfigError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")


def require_between(name: str, value: object, least: float, most: float) -> None:
    if not isinstance(value, Real) or value < least or not value <= most:
        raise ConfigError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}")


def require_at_most(count: int, things: str, most: int) -> None:
    if count > most:
        raise ConfigError(f"{count:,} {things} are over the limit of {most:,}")


def require_room_for_links(links: int) -> None:
    require_at_most(links, "links", MOST_LINKS)
    require_memory(f"a fabric of {links:,} links", 2 * links * _BYTES_PER_PORT)


def require_room_for_flows(flows: int) -> None:
    require_at_most(flows, "flows", MOST_FLOWS)
    require_memory(f"traffic of {flows:,} flows", flows * _BYTES_PER_FLOW)


def require_memory(what: str, size: int) -> None:
    if size > _ALWAYS_FITS and size > (available := available_memory()):
        raise ConfigError(
            f"{what} needs about {format_size(size)} of memory, "
            f"and {format_size(available)} is available"
        )


def available_memory() -> int:
    import psutil  # slow to import, and small fabrics never ask

    return _within_container(psutil.virtual_memory().available)


def total_memory() -> int:
    import psutil

    return _within_container(psutil.virtual_memory().total)


def _within_container(size: int) -> int:
    """psutil reports the memory of the machine around it."""
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            size = min(size, int((_CGROUP / limit).read_bytes()))
    return size
