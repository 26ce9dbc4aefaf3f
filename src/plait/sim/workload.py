"""From a scenario's traffic entries to flows and jobs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from plait.config import Document, Key, KeyedError, hint
from plait.errors import ConfigError
from plait.fabric import limits
from plait.sim import formats, schema, traffic
from plait.sim.files import Topology
from plait.sim.flows import (
    LATEST_TIME,
    Signal,
    check_dependencies,
    check_flow,
    check_host,
    host_array,
    make_flows,
)
from plait.sim.hosts import nic_rates
from plait.sim.model import SECOND, Fault, Flows, Switching
from plait.text import suggest

if TYPE_CHECKING:
    from plait.sim.jobs.accelerator import Accelerator
    from plait.sim.jobs.loader import JobReader
    from plait.sim.jobs.program import Job


class Workload:
    """Gathers the flows and jobs of a scenario's traffic entries."""

    def __init__(
        self,
        document: Document,
        topology: Topology,
        switching: Switching,
        accelerator: Accelerator | None,
        seed: int,
    ) -> None:
        self._document = document
        self._topology = topology
        self._fabric = topology.fabric
        self._classes = [each.name for each in switching.classes]
        self._accelerator, self._seed = accelerator, seed
        self.jobs: list[Job] = []
        self.parts: list[Flows] = []
        self.faults: list[Fault] = []
        self._flows = self._triggers = 0
        self._arrivals: dict[int, traffic.Arrivals] = {}
        self._job_reader: JobReader | None = None

    def gather(self, entries: Sequence[schema.Traffic], counted: int) -> None:
        """`counted` is the number of flows that the census found."""
        for index, entry in enumerate(entries):
            if isinstance(entry, schema.Poisson):
                self._arrivals[index] = arrivals = self._expect(entry, "traffic", index)
                counted += round(arrivals.expected)
            with self._document.at("traffic", index):
                limits.require_at_most(counted, "flows", limits.MOST_FLOWS)
        with self._document.at("traffic"):
            limits.require_room_for_flows(counted)
        for index, entry in enumerate(entries):
            self._add(index, entry)

    def _add(self, index: int, entry: schema.Traffic) -> None:
        keys = "traffic", index
        traffic_class = self._class_of(entry.traffic_class, *keys)
        if isinstance(entry, schema.Job):
            return self._add_job(entry, traffic_class, index)
        if isinstance(entry, schema.TrafficFile):
            flows = self._read(entry, *keys)
        elif isinstance(entry, schema.FlowList):
            flows = self._listed(entry.flows, *keys, "flows")
        else:
            assert isinstance(entry, schema.Pattern)
            flows = self._generated(entry, index)
        flows.start[flows.trigger < 0] += entry.start
        return self._add_flows(flows, traffic_class, *keys)

    def _class_of(self, name: str | None, *keys: Key) -> int:
        if name and name not in self._classes:
            raise ConfigError(
                f"{self._document.where(*keys, 'class')}: {name!r:.60} is not among the switches' "
                f"classes{hint(name, self._classes)}"
            )
        return self._classes.index(name) if name else 0

    def _add_flows(self, flows: Flows, traffic_class: int, *keys: Key) -> None:
        flows.traffic_class[:] = traffic_class
        self.parts.append(flows)
        self._flows += len(flows)
        self._triggers += len(flows.trigger_count)
        with self._document.at(*keys):
            limits.require_room_for_flows(self._flows)

    def _add_job(self, entry: schema.Job, traffic_class: int, index: int) -> None:
        from plait.sim.jobs.loader import JobReader
        from plait.sim.jobs.schema import Training

        assert self._accelerator
        reader = self._job_reader or JobReader(
            self._document, self._fabric.hosts, self._accelerator
        )
        self._job_reader = reader
        keys, random = ("traffic", index), traffic.random_source(self._seed, index)
        job = reader.read(entry, random, traffic_class, *keys)
        self.jobs.append(job)
        if isinstance(entry, Training) and entry.checkpoint:
            with self._document.at(*keys, "checkpoint"):
                flows = reader.checkpoints(job, entry, self._triggers)
            name = entry.checkpoint.traffic_class or entry.traffic_class
            self._add_flows(flows, self._class_of(name, *keys, "checkpoint"), *keys)

    def _read(self, entry: schema.TrafficFile, *keys: Key) -> Flows:
        file = formats.read_traffic(
            self._document.path(entry.file, *keys, "file"),
            self._fabric,
            start_unit=entry.start_unit,
            host_of_node=self._topology.host_of_node,
        )
        self.faults += file.faults
        return file.flows

    def _listed(self, listed: list[schema.Flow], *keys: Key) -> Flows:
        row_of: dict[str, int] = {}
        for row, flow in enumerate(listed):
            name = str(self._flows + row) if flow.name is None else flow.name
            with self._document.at(*keys, row):
                check_flow(flow.source, flow.destination, flow.size, self._fabric.hosts)
                if row_of.setdefault(name, row) != row:
                    raise KeyedError("name", f"another flow is already called {name!r}")

        # Each flow has a barrier of its own, which everything that it waits for signals.
        signals: list[Signal] = []
        for row, flow in enumerate(listed):
            for key, on_arrival in (("after", False), ("after_arrival", True)):
                for name in getattr(flow, key):
                    if name not in row_of:
                        raise ConfigError(
                            f"{self._document.where(*keys, row, key)}: no flow of this list is "
                            f"called {name!r}{suggest(name, row_of)}"
                        )
                    signals.append((row_of[name], row, on_arrival))
        if sum(flow.start for flow in listed if flow.after or flow.after_arrival) > LATEST_TIME:
            raise ConfigError(
                f"{self._document.where(*keys)}: the delays of the flows that wait must add up "
                f"to at most {LATEST_TIME // SECOND:,} s"
            )
        waits = np.array([len(flow.after) + len(flow.after_arrival) for flow in listed])
        flows = make_flows(
            *np.array([(f.source, f.destination, f.size, f.start) for f in listed]).T,
            trigger=np.where(waits > 0, np.arange(len(listed)), -1),
            trigger_count=np.maximum(waits, 1),
            signals=signals,
            names=list(row_of),
        )
        check_dependencies(flows, lambda row: self._document.where(*keys, row))
        return flows

    def _generated(self, entry: schema.Pattern, index: int) -> Flows:
        fabric, keys = self._fabric, ("traffic", index)
        random = traffic.random_source(self._seed, index)
        if isinstance(entry, schema.Poisson):
            with self._document.at(*keys):
                return self._arrivals.pop(index).draw(random)
        hosts = self._hosts(entry, *keys)
        if isinstance(entry, schema.Incast):
            with self._document.at(*keys, "to"):
                check_host(entry.to, fabric.hosts)
            with self._document.at(*keys, "senders"):
                return traffic.incast(hosts, entry.to, entry.senders, entry.size, random)
        with self._document.at(*keys):
            if isinstance(entry, schema.AllToAll):
                return traffic.all_to_all(hosts, entry.size, entry.at_a_time)
            assert isinstance(entry, schema.Permutation)
            return traffic.permutation(hosts, entry.size, random)

    def _hosts(self, entry: schema.Pattern, *keys: Key) -> traffic.Hosts:
        with self._document.at(*keys, "hosts"):
            return host_array(entry.hosts, self._fabric.hosts)

    def _expect(self, entry: schema.Poisson, *keys: Key) -> traffic.Arrivals:
        hosts = self._hosts(entry, *keys)
        offered = np.multiply(entry.load, nic_rates(self._fabric)[hosts], dtype=np.float64)
        return traffic.Arrivals(hosts, offered, self._sizes(entry, *keys), entry.duration)

    def _sizes(self, entry: schema.Poisson, *keys: Key) -> traffic.Sizes:
        if entry.size is not None:
            return traffic.Sizes(((entry.size, 1),))
        if entry.cdf_file is not None:
            return formats.read_cdf(self._document.path(entry.cdf_file, *keys, "cdf_file"))
        for row, point in enumerate(entry.cdf):
            with self._document.at(*keys, "cdf", row):
                traffic.Sizes.check_step(entry.cdf[max(row - 1, 0)], point)
                if row == len(entry.cdf) - 1 and point[1] != 1:
                    raise ConfigError("the last share must be 100%")
        return traffic.Sizes(entry.cdf)
