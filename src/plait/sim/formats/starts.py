"""When a flow starts. The files do not give the unit."""

from plait.fabric.formats.rows import Row
from plait.sim.flows import LATEST_TIME
from plait.sim.model import MICROSECOND, SECOND

START_UNITS = {"ps": 1, "ns": 1000, "us": MICROSECOND, "ms": 10**9, "s": SECOND}


def start_ps(row: Row, word: str, unit: str) -> int:
    start = round(row.number(word, "start") * START_UNITS[unit])
    if start > LATEST_TIME:
        raise row.error(
            f"a start of {word} {unit} is more than {LATEST_TIME // SECOND:,} s away: "
            "if it is in another unit, give --start-unit"
        )
    return start
