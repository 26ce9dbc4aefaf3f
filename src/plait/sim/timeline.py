"""Applies faults to a running simulator, each at its time."""

import heapq
import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait.fabric.graph import Fabric, Forwarding
from plait.fabric.routing import forwarding
from plait.sim.model import SECOND, Fault, Switching

_RECONVERGING = ("ecmp", "adaptive", "flowlet")  # source routes and their tables never change


def picos_per_byte(rate_bps: NDArray[np.int64] | NDArray[np.float64]) -> NDArray[np.float64]:
    return 8.0 * SECOND / rate_bps


class Links(Protocol):
    """What faults act on: the simulator, or a lab."""

    def set_links(
        self,
        ports: NDArray[np.int32],
        loss: NDArray[np.float64],
        picos_per_byte: NDArray[np.float64],
        has_carrier: NDArray[np.bool_],
        /,
    ) -> None: ...

    def set_routes(self, table: Forwarding, tier: NDArray[np.int8], /) -> None: ...


class Timeline:
    """Faults overlap, so each port counts those that are in force on it."""

    def __init__(self, links: Links, fabric: Fabric, switching: Switching) -> None:
        self._links, self._fabric = links, fabric
        reconverges = switching.routing in _RECONVERGING
        self._reconverge_after = switching.reconverge_after if reconverges else None
        self._changes: list[tuple[int, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._routes_are_stale = False
        # Untouched zeros cost no memory.
        self._down, self._silent, self._known_down = np.zeros((3, fabric.ports), np.int32)
        self._log_kept, self._log_speed = np.zeros((2, fabric.ports))

    @property
    def next_change(self) -> int | None:
        return self._changes[0][0] if self._changes else None

    @property
    def dead_ports(self) -> NDArray[np.bool_]:
        """Those that deliver nothing just now."""
        return (self._down > 0) | (self._silent > 0)

    @property
    def _simulator(self) -> _core.Simulator:
        assert isinstance(self._links, _core.Simulator)  # a lab refuses to drop chosen packets
        return self._links

    def add(self, faults: Iterable[Fault]) -> None:
        for fault in faults:
            if fault.kind == "drop":
                number = next(self._order)
                self._at(fault.start, partial(self._lose_one, number, fault))
                if fault.end is not None:
                    self._at(fault.end, partial(self._simulator.spare, number))
                continue
            for time, sign in ((fault.start, 1), (fault.end, -1)):
                if time is None:
                    continue
                self._at(time, partial(self._change, fault, sign))
                if fault.kind == "down" and self._reconverge_after is not None:
                    self._at(time + self._reconverge_after, partial(self._learn, fault, sign))

    def apply_until(self, time: int) -> None:
        while self._changes and self._changes[0][0] <= time:
            heapq.heappop(self._changes)[2]()
        if self._routes_are_stale:
            self._routes_are_stale = False
            table = forwarding(self._fabric, self._known_down > 0)
            self._links.set_routes(table, self._fabric.tier)

    def _at(self, time: int, change: Callable[[], None]) -> None:
        heapq.heappush(self._changes, (time, next(self._order), change))

    def _lose_one(self, number: int, fault: Fault) -> None:
        ports = np.ascontiguousarray(fault.ports, np.int32)
        self._simulator.lose_one(number, ports, _core.PacketKind[fault.packet], fault.nth)

    def _learn(self, fault: Fault, sign: int) -> None:
        self._known_down[fault.ports] += sign
        self._routes_are_stale = True

    def _change(self, fault: Fault, sign: int) -> None:
        ports = np.ascontiguousarray(fault.ports, np.int32)
        if fault.kind == "down":
            self._down[ports] += sign
        elif fault.kind == "slow":
            self._log_speed[ports] += sign * np.log(fault.value)
        elif fault.kind == "black_hole" or fault.value >= 1:
            self._silent[ports] += sign
        else:
            self._log_kept[ports] += sign * np.log1p(-fault.value)

        has_carrier = self._down[ports] == 0
        passes = has_carrier & (self._silent[ports] == 0)
        loss = np.where(passes, -np.expm1(self._log_kept[ports]), 1.0)
        rate = self._fabric.rate_bps[ports] * np.exp(self._log_speed[ports])
        self._links.set_links(ports, loss, picos_per_byte(rate), has_carrier)
