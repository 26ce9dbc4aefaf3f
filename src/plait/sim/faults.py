"""From the events of a scenario to conditions of ports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from plait.config import Document, KeyedError
from plait.errors import ConfigError
from plait.fabric.graph import Fabric
from plait.fabric.limits import require_memory
from plait.sim import schema
from plait.sim.flows import LATEST_TIME, check_host, host_array
from plait.sim.hosts import nic_ports
from plait.sim.model import Fault

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Ports = NDArray[np.int32]

_NEVER = np.iinfo(np.int64).max


def expand(events: Sequence[schema.Event], fabric: Fabric, document: Document) -> list[Fault]:
    if not events:
        return []
    # Backwards in time, so that each fault meets just the repairs that come after it.
    order = sorted(
        enumerate(events), key=lambda each: (each[1].at, not isinstance(each[1], schema.Repair))
    )
    repairs, size = _Repairs(events, fabric.ports), 0
    made: list[list[Fault]] = []
    for index, event in reversed(order):
        with document.at("faults", index):
            ports = ports_of(event, fabric)
            require_memory("the list of faults", size := size + ports.nbytes)
            if isinstance(event, schema.Repair):
                repairs.add(index, ports)
            else:
                made.append(list(repairs.applied_to(_conditions(event, ports), ports)))
    if repairs.needless:
        where = document.where("faults", min(repairs.needless))
        raise ConfigError(
            f"{where}: nothing is wrong there at that time, so there is nothing to repair"
        )
    return [fault for faults in reversed(made) for fault in faults]


class _Repairs:
    """Each ends every earlier fault of its ports, flaps still to come included."""

    def __init__(self, events: Sequence[schema.Event], ports: int) -> None:
        self._times = np.array([*(event.at for event in events), _NEVER])
        self._next = np.full(ports, -1, np.int32)  # the repair of each port
        self.needless: set[int] = set()

    def add(self, index: int, ports: Ports) -> None:
        self._next[ports] = index
        self.needless.add(index)

    def applied_to(self, faults: list[Fault], ports: Ports) -> Iterator[Fault]:
        """The faults are of these ports, and in order of time."""
        repairs = self._next[ports]
        times = self._times[repairs]
        first = times.min(initial=_NEVER)
        self.needless -= set(repairs[times < (faults[-1].end or _NEVER)].tolist())
        for fault in faults:
            if (end := fault.end or _NEVER) <= first:
                yield fault
                continue
            if (spared := times >= end).any():
                yield replace(fault, ports=ports[spared])
            for time in np.unique(times[~spared & (times > fault.start)])[::-1].tolist():
                yield replace(fault, ports=ports[times == time], end=time)


def _conditions(event: schema.Event, ports: Ports) -> list[Fault]:
    duration = getattr(event, "duration", None)
    down = Fault(kind="down", ports=ports, start=event.at, end=duration and event.at + duration)
    match event:
        case schema.Flap():
            period = event.down + event.up
            if period * event.times > LATEST_TIME:
                raise KeyedError("times", "the flaps last longer than a run can")
            starts = range(event.at, event.at + period * event.times, period)
            return [replace(down, start=start, end=start + event.down) for start in starts]
        case schema.Slow():
            return [replace(down, kind="slow", value=event.speed)]
        case schema.Loss():
            return [replace(down, kind="loss", value=event.rate)]
        case schema.Drop():
            return [replace(down, kind="drop", packet=event.packet, nth=event.nth)]
        case schema.BlackHole():
            return [replace(down, kind="black_hole")]
    return [down]


def ports_of(event: schema.Event, fabric: Fabric) -> Ports:
    sending = _sending_ports(event, fabric)
    if getattr(event, "one_way", False):
        return sending.astype(np.int32)
    return np.union1d(sending, fabric.peer[sending]).astype(np.int32)


def _sending_ports(event: schema.Event, fabric: Fabric) -> NDArray[np.integer]:
    """Those of the node that the event names first."""
    if event.link:
        between = fabric.ports_between(*(node_named(end, fabric) for end in event.link))
        if not len(between):
            raise KeyedError("link", "no link joins {} and {}".format(*event.link))
        if event.index is None:
            return between
        if event.index >= len(between):
            raise KeyedError("index", f"the links there are numbered 0 to {len(between) - 1}")
        return between[[event.index]]
    if event.switch is not None:
        node = node_named(event.switch, fabric)
        if node < fabric.hosts:
            raise KeyedError("switch", f"{event.switch} is a host: name it with the key 'nic'")
        return fabric.ports_of(node)
    if event.plane is not None and event.plane >= fabric.planes:
        raise KeyedError("plane", f"the fabric's planes are 0 to {fabric.planes - 1}")
    if event.nic is None:
        return np.flatnonzero(fabric.port_plane == event.plane)
    ports = nic_ports(fabric)[host_array(event.nic, fabric.hosts)]
    return ports.ravel() if event.plane is None else ports[:, event.plane]


def node_named(name: str, fabric: Fabric) -> int:
    node = schema.node_id(name)
    if isinstance(node, str):
        return fabric.node(node)
    check_host(node, fabric.hosts)
    return node
