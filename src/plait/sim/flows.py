"""Making, joining and checking lists of flows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from plait.errors import ConfigError
from plait.sim.model import MULTISHOT, SECOND, Flows

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

# Sums of a few such sizes or times still fit 64 bits.
LARGEST_SIZE = 2**56
LATEST_TIME = 10**6 * SECOND

Signal = tuple[int, int, bool]
"""The flow that sends it, the trigger that gets it, and whether it is sent on arrival."""


def make_flows(
    source: ArrayLike,
    destination: ArrayLike,
    size: ArrayLike,
    start: ArrayLike = 0,
    *,
    connection: ArrayLike | None = None,
    trigger: ArrayLike = -1,
    trigger_count: ArrayLike = (),
    signals: Sequence[Signal] | NDArray[np.integer[Any]] = (),
    names: Sequence[str] | None = None,
) -> Flows:
    """`source` has an entry for each flow. A single value elsewhere stands for all of them."""
    count = np.size(source)
    sent = np.asarray(signals, np.int32).reshape(-1, 3)
    return Flows(
        source=np.full(count, source, np.int32),
        destination=np.full(count, destination, np.int32),
        size=np.full(count, size, np.int64),
        start=np.full(count, start, np.int64),
        traffic_class=np.zeros(count, np.uint8),
        connection=np.full(count, np.arange(count) if connection is None else connection, np.int32),
        trigger=np.full(count, trigger, np.int32),
        trigger_count=np.array(trigger_count, np.int32),
        signal_flow=sent[:, 0].copy(),
        signal_trigger=sent[:, 1].copy(),
        signal_on_arrival=sent[:, 2].astype(np.bool_),
        names=None if names is None else tuple(names),
    )


def join(parts: Sequence[Flows]) -> Flows:
    """All the flows, in order, each part keeping its own connections and triggers."""
    if len(parts) <= 1:
        return parts[0] if parts else make_flows([], [], [])
    first_flow = np.cumsum([0, *map(len, parts)]).tolist()
    first_trigger = np.cumsum([0, *(len(part.trigger_count) for part in parts)]).tolist()

    def chained(field: str) -> NDArray[Any]:
        return np.concatenate([getattr(part, field) for part in parts])

    def renumbered(field: str, firsts: list[int]) -> NDArray[Any]:
        columns = [getattr(part, field) for part in parts]
        return np.concatenate([np.where(c < 0, c, c + firsts[n]) for n, c in enumerate(columns)])

    names = None
    if any(part.names for part in parts):
        names = tuple(
            name
            for n, part in enumerate(parts)
            for name in part.names or map(str, range(first_flow[n], first_flow[n + 1]))
        )
    return Flows(
        source=chained("source"),
        destination=chained("destination"),
        size=chained("size"),
        start=chained("start"),
        traffic_class=chained("traffic_class"),
        connection=renumbered("connection", first_flow),
        trigger=renumbered("trigger", first_trigger),
        trigger_count=chained("trigger_count"),
        signal_flow=renumbered("signal_flow", first_flow),
        signal_trigger=renumbered("signal_trigger", first_trigger),
        signal_on_arrival=chained("signal_on_arrival"),
        names=names,
    )


def flow_name(flows: Flows, flow: int) -> str:
    return flows.names[flow] if flows.names else str(flow)


def check_host(host: int, hosts: int) -> None:
    if not 0 <= host < hosts:
        raise ConfigError(f"host {host} is outside the fabric, whose hosts are 0 to {hosts - 1}")


def host_array(ranges: Sequence[range] | None, hosts: int) -> NDArray[np.int32]:
    """The hosts of these ranges in the order given, or else all of them."""
    parts, listed = [], np.zeros(hosts, bool)
    for each in ranges or [range(hosts)]:
        check_host(each[0], hosts)
        check_host(each[-1], hosts)
        part = np.arange(each[0], each[-1] + 1, min(each.step, hosts), dtype=np.int32)
        if len(twice := part[listed[part]]):
            raise ConfigError(f"host {twice[0]} is listed twice")
        listed[part] = True
        parts.append(part)
    return np.concatenate(parts)


def check_flow(source: int, destination: int, size: int, hosts: int) -> None:
    check_host(source, hosts)
    check_host(destination, hosts)
    if source == destination:
        raise ConfigError("a flow cannot go from a host to itself")
    if not 0 < size <= LARGEST_SIZE:
        raise ConfigError(f"a flow must have from 1 to 2^56 bytes, not {size}")


class Triggers:
    """Says which flows a signal starts, for a caller that runs them itself."""

    def __init__(self, flows: Flows) -> None:
        self._counts: list[int] = flows.trigger_count.tolist()
        self._received = [0] * len(self._counts)
        self.waiting: list[list[int]] = [[] for _ in self._counts]
        self.senders: list[list[int]] = [[] for _ in self._counts]
        self._signalled: dict[tuple[int, bool], list[int]] = defaultdict(list)
        for flow in np.flatnonzero(flows.trigger >= 0).tolist():
            self.waiting[flows.trigger[flow]].append(flow)
        signals = flows.signal_flow, flows.signal_trigger, flows.signal_on_arrival
        for flow, trigger, on_arrival in zip(*(each.tolist() for each in signals), strict=True):
            self.senders[trigger].append(flow)
            self._signalled[flow, on_arrival].append(trigger)

    def signal(self, flow: int, *, on_arrival: bool) -> list[int]:
        started = []
        for trigger in self._signalled.get((flow, on_arrival), ()):
            received = self._received[trigger] = self._received[trigger] + 1
            if self._counts[trigger] == MULTISHOT:
                started += self.waiting[trigger][received - 1 : received]
            elif self._counts[trigger] == received:
                started += self.waiting[trigger]
        return started


def check_dependencies(flows: Flows, where: Callable[[int], str]) -> None:
    """Refuses flows that can never start. `where` gives a flow's file and line."""
    counts = flows.trigger_count.tolist()
    if not counts:
        return
    triggers, trigger_of = Triggers(flows), flows.trigger.tolist()
    waiting, senders = triggers.waiting, triggers.senders
    for trigger, count in enumerate(counts):
        available = len(senders[trigger])
        needed = len(waiting[trigger]) if count == MULTISHOT else count
        if waiting[trigger] and available < needed:
            flow = waiting[trigger][available if count == MULTISHOT else 0]
            raise ConfigError(
                f"{where(flow)}: flow {flow_name(flows, flow)} can never start: its trigger needs "
                f"{needed} signal{'s' * (needed != 1)}, and flows send it {available}"
            )

    started: list[int] = np.flatnonzero(flows.trigger < 0).tolist()
    for flow in started:  # grows as triggers fire
        started += triggers.signal(flow, on_arrival=True) + triggers.signal(flow, on_arrival=False)
    blocked = set(range(len(flows))).difference(started)
    if not blocked:
        return

    # Every trigger has senders enough, so each blocked flow waits for another one.
    place: dict[int, int] = {}
    flow = min(blocked)
    while flow not in place:
        place[flow] = len(place)
        flow = next(sender for sender in senders[trigger_of[flow]] if sender in blocked)
    names = [flow_name(flows, member) for member in [*list(place)[place[flow] :], flow]]
    shown = names if len(names) <= 8 else [*names[:6], "...", names[-1]]
    raise ConfigError(
        f"{where(flow)}: a dependency cycle, in which each flow waits for the next: "
        + " -> ".join(shown)
    )
