"""Where a simulation's traffic went, and where it suffered."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait.fabric.graph import SCALE_UP, Fabric
from plait.report import charts
from plait.report.charts import Floats, Strip
from plait.report.drawing import role
from plait.report.measures import percent
from plait.report.page import Block, Chart, Table
from plait.sim.model import Outcome
from plait.sim.results import COUNTERS, utilisation
from plait.units import format_size

_MOST_CELLS = 64  # in a row
_MOST_STRIPS = 128  # 16 planes of three tiers fit
_WORST_SHOWN = 10


def blocks(fabric: Fabric, outcome: Outcome, planes: Sequence[dict[str, Any]]) -> Iterator[Block]:
    used = utilisation(fabric, outcome)
    rows = list(_hops(fabric))[:_MOST_STRIPS]
    strips = [_strip(fabric, used, label, ports) for label, ports in rows]
    note = "Over the whole run. A row is one hop in one plane."
    if any(len(ports) > _MOST_CELLS for _, ports in rows):
        note += " A cell shows the busiest of a run of neighbouring links."
    figure = charts.heat_map(strips, "Links of the row, in order", "Utilisation")
    yield Chart("Utilisation of each link", figure, note, wide=True)

    if len(planes) > 1:
        total = max(sum(plane["bytes"] for plane in planes), 1)
        cells = [
            [str(row["plane"]), percent(row["bytes"] / total), *(f"{row[k]:,}" for k in COUNTERS)]
            for row in planes
        ]
        yield Table("Planes", [["plane", "share of bytes sent", *COUNTERS.values()], *cells])
    yield _worst(fabric, outcome, used)


def _hops(fabric: Fabric) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """The ports of each hop and plane, in the order that a packet meets them."""
    source, target = fabric.tier[fabric.owner], fabric.tier[fabric.neighbour]
    joined = (
        (a, b)
        for a in np.unique(fabric.tier).tolist()
        for b in np.unique(target[source == a]).tolist()
    )
    for a, b in sorted(joined, key=_place_on_a_path):
        ports = np.flatnonzero((source == a) & (target == b))
        planes = fabric.port_plane[ports]
        for plane in np.unique(planes).tolist():
            where = f", plane {plane}" if fabric.planes > 1 and plane >= 0 else ""
            yield f"{role(a)} \N{RIGHTWARDS ARROW} {role(b)}{where}", ports[planes == plane]


def _place_on_a_path(hop: tuple[int, int]) -> tuple[bool, bool, int]:
    """Up the tiers, down again, and last the scale-up links."""
    source, target = hop
    return SCALE_UP in hop, source > target, source * (target - source)


def _strip(fabric: Fabric, used: Floats, label: str, ports: NDArray[np.intp]) -> Strip:
    cells = np.array_split(ports, min(len(ports), _MOST_CELLS))
    busiest = [int(cell[used[cell].argmax()]) for cell in cells]
    hovers = [
        [f"{fabric.port_name(port)}: {percent(used[port])}"]
        + [f"the mean of these {len(cell):,}: {percent(used[cell].mean())}"] * (len(cell) > 1)
        for port, cell in zip(busiest, cells, strict=True)
    ]
    return Strip(label, used[busiest], hovers)


def _worst(fabric: Fabric, outcome: Outcome, used: Floats) -> Table:
    counts = outcome.ports
    order = (used, counts["deepest_queue"], counts["pauses"], counts["drops"] + counts["trims"])
    rows = [
        [
            fabric.port_name(port),
            percent(used[port]),
            format_size(counts["deepest_queue"][port]),
            *(f"{counts[key][port]:,}" for key in COUNTERS),
        ]
        for port in np.lexsort(order)[::-1][:_WORST_SHOWN].tolist()
    ]
    heading = ["link", "utilisation", "deepest queue", *COUNTERS.values()]
    note = "By packets lost or trimmed, then by pauses received, then by queue."
    return Table("The links that suffered most", [heading, *rows], note)
