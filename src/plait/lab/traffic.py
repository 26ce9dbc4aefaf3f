"""Runs a scenario's flows and faults in a lab, in real time."""

from __future__ import annotations

import logging
import math
import time
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil

from plait.lab.agents import Agents, starting
from plait.sim.estimates import ideal_times
from plait.sim.flows import Triggers, flow_name
from plait.sim.model import SECOND, Experiment, Outcome
from plait.sim.results import Results
from plait.sim.timeline import Timeline

if TYPE_CHECKING:
    from plait.lab.lab import Lab

BUSY = 0.8
"""Beyond this share of the processors' time, they may have set the pace."""

_HEAD_START = 0.05  # seconds in which all hosts hear when to begin
_LOOK_EVERY = 0.25
_COUNTS = ("timeouts", "nacks", "retired_paths")


class LabResults(Results):
    def __init__(self, experiment: Experiment, outcome: Outcome, extras: dict[str, Any]) -> None:
        super().__init__(experiment, outcome)
        self._extras = extras

    def summary(self) -> dict[str, Any]:
        return super().summary() | self._extras


def run(lab: Lab) -> LabResults:
    """The scenario's faults are left as they stand at the end."""
    with starting(lab) as agents:
        traffic = _Traffic(lab, agents)
        traffic.connect()
        tables, before = lab.routing_tables(), lab.counters()
        traffic.run()
        ports = {name: values - before[name] for name, values in lab.counters().items()}
        return traffic.conclude(ports, routes_unchanged=lab.routing_tables() == tables)


class _Traffic:
    def __init__(self, lab: Lab, agents: Agents) -> None:
        self._design, self._agents = lab.design, agents
        experiment = self._experiment = lab.design.experiment
        flows = self._flows = experiment.flows
        self._timeline = Timeline(lab, experiment.fabric, experiment.switching)
        self._timeline.add(experiment.faults)
        self._triggers = Triggers(flows)
        self._announced = set(flows.signal_flow[flows.signal_on_arrival].tolist())
        self._arrivals: Counter[int] = Counter()
        self._started, self._finished = np.full((2, len(flows)), -1, np.int64)
        self._failed: dict[int, str] = {}
        self._awaited: set[tuple[int, str]] = set()
        self._end = 0
        self._loads: list[float] = []

        # Each flow has a place of its own in its receiver's region.
        self._offsets, self._sizes = [], [0] * experiment.fabric.hosts
        for destination, size in zip(flows.destination.tolist(), flows.size.tolist(), strict=True):
            self._offsets.append(self._sizes[destination])
            self._sizes[destination] += size

    def connect(self) -> None:
        """The simulator has no handshake either, so all this comes before the clock starts."""
        flows, pairs = self._flows, self._experiment.transport.queue_pairs
        self._hosts = self._agents.open(self._sizes)
        numbers, first = np.unique(flows.connection, return_index=True)
        lines = list(
            zip(numbers.tolist(), flows.source[first], flows.destination[first], strict=True)
        )
        orders = [
            {
                "peers": [
                    (n, self._hosts[far]["address"]) for n, near, far in lines if near == host
                ],
                "pairs": pairs,
                "callers": pairs * sum(int(far == host) for _, _, far in lines),
                "sizes": [
                    (f, int(flows.size[f])) for f in np.flatnonzero(flows.source == host).tolist()
                ],
                "listens": bool(self._announced),
            }
            for host in range(len(self._hosts))
        ]
        self._agents.ask("connect", orders)

    def run(self) -> None:
        self._timeline.apply_until(0)
        self._epoch = time.monotonic() + _HEAD_START
        for flow in np.flatnonzero(self._flows.trigger < 0).tolist():
            self._start(flow, self._epoch)
        until, next_look = self._at(self._experiment.until), self._epoch + _LOOK_EVERY
        psutil.cpu_times_percent()
        while self._awaited and time.monotonic() < until:
            change = self._at(self._timeline.next_change)
            if heard := self._agents.listen(min(until, change, next_look)):
                self._hear(**heard[1])
            self._timeline.apply_until(self._since_epoch(time.monotonic()))
            if time.monotonic() >= next_look:
                self._look()
                next_look = time.monotonic() + _LOOK_EVERY
        if not self._loads:
            self._look()
        if self._awaited:
            self._end = self._experiment.until or 0

    def conclude(self, ports: dict[str, Any], *, routes_unchanged: bool) -> LabResults:
        flows, done = self._flows, np.flatnonzero(self._finished >= 0).tolist()
        orders = [
            {
                "received": [
                    (f, self._offsets[f], int(flows.size[f]))
                    for f in done
                    if flows.destination[f] == host
                ]
            }
            for host in range(len(self._hosts))
        ]
        answers = self._agents.ask("conclude", orders)
        counts = {int(n): each for answer in answers for n, each in answer["connections"].items()}
        totals: Counter[str] = sum(map(Counter, counts.values()), Counter())
        retransmits = np.zeros(len(flows), np.int64)
        for number, last in {n: flow for flow, n in enumerate(flows.connection.tolist())}.items():
            retransmits[last] = counts[number]["retransmits"]
        nothing = np.zeros(self._experiment.fabric.ports, np.int64)
        outcome = Outcome(
            end=self._end,
            started=self._started,
            finished=self._finished,
            ideal=ideal_times(self._experiment, self._design.world),
            flow_retransmits=retransmits,
            stuck={flow: self._why(flow) for flow in np.flatnonzero(self._finished < 0).tolist()},
            deadlock=(),
            data_packets=totals["packets"] - totals["retransmits"],
            retransmits=totals["retransmits"],
            ports={**ports, "pauses": nothing, "deepest_queue": nothing},
            series=None,
        )
        wrong = sorted(flow for answer in answers for flow in answer["wrong"])
        busy = float(np.quantile(self._loads, 0.75))
        if busy > BUSY:
            text = (
                "the processors were %.0f%% busy, and may have been the limit: lower the link rates"
            )
            logging.getLogger("plait").warning(text, 100 * busy)
        extras = {
            "verified": not wrong,
            "wrong_flows": [flow_name(flows, flow) for flow in wrong],
            **{name: totals[name] for name in _COUNTS},
            "routes_unchanged": routes_unchanged,
            "cpu_busy": round(busy, 3),
        }
        return LabResults(self._experiment, outcome, extras)

    def _start(self, flow: int, now: float) -> None:
        flows = self._flows
        self._awaited.add((flow, "finished"))
        if flow in self._announced:
            self._awaited.add((flow, "arrived"))
        order = {
            "flow": flow,
            "at": now + int(flows.start[flow]) / SECOND,
            "connection": int(flows.connection[flow]),
            "region": self._hosts[flows.destination[flow]]["region"],
            "offset": self._offsets[flow],
            "announce": flow in self._announced,
        }
        self._agents.tell(int(flows.source[flow]), "start", order)

    def _hear(self, event: str, flow: int, at: float, why: str = "") -> None:
        moment, released = max(0, self._since_epoch(at)), []
        if event == "started":
            self._started[flow] = moment
        elif event == "arrived":
            self._arrivals[flow] += 1
            if self._arrivals[flow] == self._experiment.transport.queue_pairs:
                self._awaited.discard((flow, event))
                released = self._triggers.signal(flow, on_arrival=True)
        elif event == "failed":
            self._awaited -= {(flow, "finished"), (flow, "arrived")}
            self._failed[flow], self._end = why, max(self._end, moment)
        else:
            self._awaited.discard((flow, event))
            self._finished[flow], self._end = moment, max(self._end, moment)
            released = self._triggers.signal(flow, on_arrival=False)
        for each in released:
            self._start(each, at)

    def _look(self) -> None:
        shares = psutil.cpu_times_percent()
        self._loads.append(1 - (shares.idle + shares.iowait) / max(sum(shares), 1e-9))

    def _why(self, flow: int) -> str:
        if self._started[flow] < 0:
            return "it never started"
        return self._failed.get(flow, "it was still running when the run was stopped")

    def _at(self, picoseconds: int | None) -> float:
        return math.inf if picoseconds is None else self._epoch + picoseconds / SECOND

    def _since_epoch(self, moment: float) -> int:
        return round((moment - self._epoch) * SECOND)
