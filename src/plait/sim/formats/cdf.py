"""A distribution of flow sizes, as HPCC's traffic generator takes it."""

from plait.fabric.formats.rows import read_rows
from plait.sim.flows import LARGEST_SIZE
from plait.sim.traffic import Sizes
from plait.text import StrPath

MOST_POINTS = 100_000


def read_cdf(path: StrPath) -> Sizes:
    """Rows of a size in bytes and a cumulative percentage, or a cumulative share that ends at 1."""
    points: list[tuple[int, float]] = []
    for row in read_rows(path):
        if len(row.words) != 2:
            raise row.error("expected a size in bytes and a cumulative percentage")
        if len(points) == MOST_POINTS:
            raise row.error(f"there are more sizes than the limit of {MOST_POINTS:,}")
        size = round(row.number(row.words[0], "the size"))
        share = row.number(row.words[1].removesuffix("%"), "the percentage")
        if size > LARGEST_SIZE or share > 100:
            raise row.error("sizes go up to 2^56 bytes, and percentages up to 100")
        points.append((size, float(share)))
        row.call(Sizes.check_step, points[-2:][0], points[-1])
    whole, written = points[-1][1], row.words[1]
    if whole != 100 and (whole != 1 or "%" in written):
        raise row.error(f"the last percentage must be 100, not {written}")
    return Sizes(tuple((size, share / whole) for size, share in points))
