"""What a run gave, as tables of arrays and as a summary."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from plait.fabric.graph import CORE, HOST, LEAF, SCALE_UP, SPINE, Fabric
from plait.sim.flows import flow_name
from plait.sim.hosts import nic_ports
from plait.sim.model import MICROSECOND, SECOND, Experiment, Outcome
from plait.sim.tables import spread

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from plait.sim.jobs.results import JobResults
    from plait.sim.tables import Table
    from plait.text import StrPath

COUNTERS = {"drops": "drops", "trims": "trims", "ecn_marks": "ECN marks", "pauses": "pauses"}
"""What befalls packets at a port, and its title."""
_TIERS = {HOST: "host", LEAF: "leaf", SPINE: "spine", CORE: "core", SCALE_UP: "scale_up"}
_STUCK_IN_SUMMARY = 100


class Results:
    """Each table maps its columns' names to arrays of one length, as a data frame takes them."""

    def __init__(self, experiment: Experiment, outcome: Outcome) -> None:
        self._experiment = experiment
        self._outcome = outcome

    def __repr__(self) -> str:
        return f"<Results of {len(self._experiment.flows)} flows, {len(self.stuck)} unfinished>"

    def _repr_html_(self) -> str:
        from plait.report import notebook, simulation

        return notebook.show(simulation.page(self))

    @cached_property
    def flows(self) -> Table:
        """A row for each flow. Times that never came are NaN."""
        flows, outcome = self._experiment.flows, self._outcome
        classes = np.array([each.name for each in self._experiment.switching.classes], object)
        time = np.where(outcome.finished < 0, np.nan, outcome.finished - outcome.started)
        return {
            "name": np.array([flow_name(flows, flow) for flow in range(len(flows))], object),
            "source": flows.source,
            "destination": flows.destination,
            "class": classes[flows.traffic_class],
            "size_bytes": flows.size,
            "start_us": np.where(outcome.started < 0, np.nan, outcome.started / MICROSECOND),
            "end_us": np.where(outcome.finished < 0, np.nan, outcome.finished / MICROSECOND),
            "fct_us": time / MICROSECOND,
            "slowdown": time / np.maximum(outcome.ideal, 1),
            "retransmits": outcome.flow_retransmits,
        }

    @cached_property
    def links(self) -> Table:
        """A row for each direction of each link."""
        fabric, ports = self._experiment.fabric, self._outcome.ports
        nodes = np.array([fabric.node_name(node) for node in range(fabric.nodes)], object)
        place = np.arange(fabric.ports) - fabric.first_port[fabric.owner]
        return {
            "from": nodes[fabric.owner],
            "from_port": place,
            "to": nodes[fabric.neighbour],
            "to_port": place[fabric.peer],
            "plane": fabric.port_plane,
            "rate_gbps": fabric.rate_bps / 1e9,
            "utilisation": utilisation(fabric, self._outcome),
            **{name: ports[name] for name in ("packets", "bytes", *COUNTERS)},
            "deepest_queue_bytes": ports["deepest_queue"],
        }

    @cached_property
    def planes(self) -> Table:
        """A row for each plane: what hosts sent into it, and what befell packets anywhere in it."""
        fabric, ports = self._experiment.fabric, self._outcome.ports
        table: Table = {"plane": np.arange(fabric.planes)}
        for name in ("packets", "bytes"):
            table[name] = ports[name][nic_ports(fabric)].sum(axis=0)
        for name in COUNTERS:
            # Scale-up links, of plane -1, fall into a first bin of their own.
            sums = np.bincount(fabric.port_plane + 1, ports[name], fabric.planes + 1)
            table[name] = sums[1:].astype(np.int64)
        return table

    @cached_property
    def series(self) -> Table | None:
        """A row for each step of `sample_every`, if that was given."""
        series = self._outcome.series
        if series is None or not self._experiment.sample_every:
            return None
        gbps_per_byte = 8 * SECOND / 1e9 / np.maximum(np.diff(series.end, prepend=0), 1)
        table: Table = {
            "time_us": series.end / MICROSECOND,
            "throughput_gbps": series.delivered_bytes.sum(axis=1) * gbps_per_byte,
        }
        for plane, delivered in enumerate(series.delivered_bytes.T):
            table[f"plane{plane}_throughput_gbps"] = delivered * gbps_per_byte
        for column, tier in enumerate(series.tiers.tolist()):
            name = _TIERS.get(tier, f"tier{tier}")
            table[f"{name}_sent_gbps"] = series.sent_bytes[:, column] * gbps_per_byte
            table[f"{name}_deepest_queue_bytes"] = series.deepest_queue[:, column]
            table[f"{name}_ecn_marks"] = series.marks[:, column]
            table[f"{name}_pauses"] = series.pauses[:, column]
        return table

    @cached_property
    def steps(self) -> Table | None:
        """A row for each finished step of each job, if there are jobs."""
        return self._jobs.steps() if self._jobs else None

    @cached_property
    def calls(self) -> Table | None:
        """A row for each collective that they finished."""
        return self._jobs.calls() if self._jobs else None

    @cached_property
    def timeline(self) -> Table | None:
        """What some of their ranks did, and when."""
        return self._jobs.timeline() if self._jobs else None

    @cached_property
    def _jobs(self) -> JobResults | None:
        if not self._outcome.jobs:
            return None
        from plait.sim.jobs.results import JobResults

        assert self._experiment.accelerator
        return JobResults(self._outcome.jobs, self._experiment.accelerator.price_per_hour)

    @property
    def stuck(self) -> dict[int, str]:
        """Why each unfinished flow is so, by its row in `flows`."""
        return dict(sorted(self._outcome.stuck.items()))

    @property
    def deadlock(self) -> list[str]:
        """The cycle of ports that PFC has paused for good, if there is one."""
        return [self._experiment.fabric.port_name(port) for port in self._outcome.deadlock]

    def summary(self) -> dict[str, Any]:
        """What ``plait sim --json`` prints."""
        experiment, outcome = self._experiment, self._outcome
        done = outcome.finished >= 0
        time = (outcome.finished - outcome.started)[done]
        planes = {name: column.tolist() for name, column in self.planes.items()}
        given_up = self._jobs.given_up() if self._jobs else []
        # Flows that started come first: the others only wait for them.
        stuck = sorted(outcome.stuck, key=lambda flow: (outcome.started[flow] < 0, flow))
        return {
            "protocol": experiment.transport.protocol,
            "profile": experiment.transport.profile,
            "seed": experiment.seed,
            "hosts": experiment.fabric.hosts,
            "flows": len(done),
            "unfinished": len(done) - len(time) + len(given_up),
            "fct_us": spread(time / MICROSECOND),
            "slowdown": spread(time / np.maximum(outcome.ideal[done], 1)),
            "end_us": outcome.end / MICROSECOND,
            "data_packets": outcome.data_packets,
            "retransmits": outcome.retransmits,
            **{name: int(outcome.ports[name].sum()) for name in COUNTERS},
            "planes": [
                dict(zip(planes, row, strict=True)) for row in zip(*planes.values(), strict=True)
            ],
            "stuck": [
                {
                    "name": flow_name(experiment.flows, flow),
                    "source": int(experiment.flows.source[flow]),
                    "destination": int(experiment.flows.destination[flow]),
                    "why": outcome.stuck[flow],
                }
                for flow in stuck[:_STUCK_IN_SUMMARY]
            ],
            "deadlock": self.deadlock,
            "jobs": self._jobs.training() if self._jobs else [],
            "collectives": self._jobs.collectives() if self._jobs else [],
            "stuck_jobs": given_up,
        }

    def save(self, folder: StrPath) -> None:
        """Writes the summary and the tables, as ``plait sim --out`` does."""
        from plait.sim.output import TABLES, write

        write(folder, self.summary(), {name: getattr(self, name) for name in TABLES})


def utilisation(fabric: Fabric, outcome: Outcome) -> NDArray[np.float64]:
    """Of each port, over the whole run."""
    return outcome.ports["bytes"] / (fabric.rate_bps * (max(outcome.end, 1) / SECOND / 8))
