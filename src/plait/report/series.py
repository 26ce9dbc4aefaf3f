"""A simulation over time, with its faults marked."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from plait.fabric.graph import Fabric
from plait.planning.values import ceil_div, counted
from plait.report import charts
from plait.report.charts import Axis, Curve, Lanes, Spans
from plait.report.drawing import role
from plait.report.measures import BYTES, GBPS, MICROSECONDS, duration, percent
from plait.report.page import Block, Chart, Notes
from plait.sim.model import MICROSECOND, Experiment, Fault, Outcome, Series

_MOST_POINTS = 240
_MOST_LANES = 8
_IDLE = 3  # a wait at either end is cut off if it is this many times as long as the traffic

Counts = NDArray[np.int64]


def blocks(experiment: Experiment, outcome: Outcome) -> Iterator[Block]:
    if (series := outcome.series) is None:
        yield Notes("", ["For throughput and queues over time, give sample_every."])
        return
    if not outcome.end:
        return
    steps = _Steps(series)
    time = Axis("Time", MICROSECONDS, ends=(steps.edges[0], steps.edges[-1]))
    lengths = np.diff(steps.edges)[:, None]

    def curves(names: list[str], columns: NDArray[np.floating] | Counts) -> list[Curve]:
        # The colour goes with the column, even where other columns are not drawn.
        return [
            Curve(name, steps.edges, np.append(column[0], column), colour)
            for name, column, colour in zip(names, columns.T, cycle(charts.PALETTE), strict=False)
        ]

    planes = [f"plane {plane}" for plane in range(experiment.fabric.planes)]
    gbps = steps.merge(np.add, series.delivered_bytes) * 8e-3 / lengths
    faults = _faults(experiment, time.ends or (0, 0))
    figure = charts.lines(
        curves(planes, gbps),
        time,
        Axis("Throughput", GBPS),
        shape="vh",
        stacked=True,
        events=faults,
    )
    note = f"Payload that reached all hosts, in steps of {duration(np.median(lengths))}."
    if steps.edges[-1] < outcome.end / MICROSECOND:
        note += (
            f" Nothing more arrived until the run ended, at {duration(outcome.end / MICROSECOND)}."
        )
    yield Chart("Throughput and faults" if faults.labels else "Throughput", figure, note, wide=True)

    tiers = [f"{role(tier)} ports" for tier in series.tiers.tolist()]
    per_ms = 1e3 / lengths
    for title, axis, columns in (
        ("The deepest queue", Axis("Queue", BYTES), steps.merge(np.maximum, series.deepest_queue)),
        ("ECN marks", Axis("Marks (per ms)"), steps.merge(np.add, series.marks) * per_ms),
        (
            "PFC pauses",
            Axis("Pauses received (per ms)"),
            steps.merge(np.add, series.pauses) * per_ms,
        ),
    ):
        if shown := [curve for curve in curves(tiers, columns) if np.any(curve.y)]:
            where = f", at {shown[0].name}" if len(shown) == 1 else ""
            yield Chart(title + where, charts.lines(shown, time, axis, shape="vh"))


class _Steps:
    """The samples in even steps, few enough to draw, without a long wait at either end."""

    def __init__(self, series: Series) -> None:
        edges, began = np.append(0, series.end), series.end[0]  # the first row waits for traffic
        first, last = 0, len(series.end)
        if busy := int(np.flatnonzero(series.delivered_bytes.any(axis=1)).max(initial=0)):
            length = series.end[busy] - began
            first = int(began > _IDLE * length and not series.delivered_bytes[0].any())
            if series.end[-1] - series.end[busy] > _IDLE * length:
                last = int(np.searchsorted(series.end, series.end[busy] + length / 5)) + 1
        self._rows, edges = slice(first, last), edges[first : last + 1]
        # The lengths of the rows between the first and the last all divide the longest.
        longest = np.diff(edges)[1:-1].max(initial=1)
        step = longest * max(1, ceil_div(edges[-1] - began, longest * _MOST_POINTS))
        number = (edges[1:] - began - 1) // step
        self._starts = np.flatnonzero(np.append(True, np.diff(number)))
        self.edges = np.append(edges[self._starts], edges[-1]) / MICROSECOND

    def merge(self, combine: np.ufunc, rows: Counts) -> Counts:
        return combine.reduceat(rows[self._rows], self._starts)


def _faults(experiment: Experiment, ends: tuple[float, float]) -> Lanes:
    """A lane for each condition of each place, or if those are many, for each kind."""
    first, last = (round(time * MICROSECOND) for time in ends)
    faults = [f for f in experiment.faults if f.start < last and (f.end is None or f.end > first)]
    places: dict[int, str] = {}  # a flap's faults share their ports
    lanes: dict[str, list[Fault]] = defaultdict(list)
    for fault in faults:
        if id(fault.ports) not in places:
            places[id(fault.ports)] = _place(experiment.fabric, fault.ports)
        lanes[f"{places[id(fault.ports)]}: {_condition(fault)}"].append(fault)
        if len(lanes) > _MOST_LANES:
            lanes = _by_kind(faults)
            break

    def spans(lane: int, label: str) -> Spans:
        times = [(f.start, last if f.end is None else f.end) for f in lanes[label]]
        start, end = np.clip(times, first, last).T / MICROSECOND
        colour = charts.RED if lanes[label][0].kind in ("down", "black_hole") else charts.AMBER
        return Spans(label, np.full(len(times), lane), start, end, colour, (0.25, 0.75))

    return Lanes(list(lanes), [spans(*each) for each in enumerate(lanes)])


def _by_kind(faults: list[Fault]) -> dict[str, list[Fault]]:
    kinds = defaultdict(list)
    for fault in faults:
        kinds[fault.kind.replace("_", " ")].append(fault)
    return {f"{kind}: {counted(len(kinds[kind]), 'fault')}": kinds[kind] for kind in sorted(kinds)}


def _condition(fault: Fault) -> str:
    return {
        "down": "down",
        "black_hole": "black hole",
        "slow": f"at {percent(fault.value)} speed",
        "loss": f"{percent(fault.value)} loss",
        "drop": "loses one packet",
    }[fault.kind]


def _place(fabric: Fabric, ports: NDArray[np.int32]) -> str:
    ends = np.stack([fabric.owner[ports], fabric.neighbour[ports]])
    links = len(np.unique(np.minimum(ports, fabric.peer[ports])))
    shared = [node for node in ends[:, 0].tolist() if (ends == node).any(axis=0).all()]
    if len(shared) == 2:
        return " \N{EN DASH} ".join(map(fabric.node_name, shared))
    if shared and links == len(fabric.ports_of(shared[0])):
        return fabric.node_name(shared[0])
    plane = int(fabric.port_plane[ports[0]])
    if fabric.planes > 1 and (fabric.port_plane[ports] == plane).all():
        whole = 2 * links == np.count_nonzero(fabric.port_plane == plane)
        return f"plane {plane}" if whole else f"{counted(links, 'link')} of plane {plane}"
    return counted(links, "link")
