"""An experiment in plain values: what every file format is read into, and the simulator runs.

Times are picoseconds and sizes bytes. None stands for the default of the protocol and profile.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from plait.fabric.graph import Fabric

if TYPE_CHECKING:
    from plait.sim.jobs.accelerator import Accelerator
    from plait.sim.jobs.plans import Group
    from plait.sim.jobs.program import Job
    from plait.sim.jobs.runner import JobOutcome

Protocol = Literal["mrc", "metaroce", "roce"]
ProfileName = Literal["spec", "host", "htsim"]
Routing = Literal["ecmp", "adaptive", "flowlet", "structured", "srv6"]
FaultKind = Literal["down", "black_hole", "slow", "loss", "drop"]
PacketKind = Literal["any", "data", "last", "sack", "ack", "nack"]

MICROSECOND = 10**6
SECOND = 10**12
MULTISHOT = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Flows:
    """One entry for each flow, and the triggers that chain them."""

    source: NDArray[np.int32]
    destination: NDArray[np.int32]
    size: NDArray[np.int64]
    start: NDArray[np.int64]
    """From the start of the run, or from its trigger if it has one."""
    traffic_class: NDArray[np.uint8]
    """An index into `Switching.classes`."""
    connection: NDArray[np.int32]
    """Flows with one number, below the number of flows, are messages on one connection."""
    trigger: NDArray[np.int32]
    """The trigger that starts the flow, or -1."""

    trigger_count: NDArray[np.int32]
    """For each trigger: the signal on which it starts all its flows. `MULTISHOT` starts the next
    one on every signal."""
    signal_flow: NDArray[np.int32]
    """Each signal is sent by this flow, to `signal_trigger`, when the sender has seen it complete
    or, with `signal_on_arrival`, when the receiver has all of it."""
    signal_trigger: NDArray[np.int32]
    signal_on_arrival: NDArray[np.bool_]

    names: tuple[str, ...] | None = None
    """What the user calls each flow, if not by its index."""

    def __len__(self) -> int:
        return len(self.source)


@dataclass(frozen=True, kw_only=True)
class TrafficClass:
    """A data queue at every port. Feedback and trimmed headers have their own, above them all."""

    name: str = "default"
    priority: int = 0
    """A higher one is served strictly first. Equal ones share by `weight`."""
    weight: int = 1
    lossless: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Switching:
    routing: Routing = "ecmp"
    reconverge_after: int | None = None
    """How long hashed and adaptive routing take to avoid a failure. None is never."""
    flowlet_gap: int | None = None
    classes: tuple[TrafficClass, ...] = (TrafficClass(),)
    """At most 7."""
    trimming: bool | None = None
    queue: int | None = None
    """Of each lossy class at each port, unless `shared_buffer` is given."""
    shared_buffer: int | None = None
    """Of each switch. A queue may hold `alpha` times what is free."""
    alpha: float | None = None
    ecn: bool = True
    ecn_min: int | None = None
    ecn_max: int | None = None
    ecn_probability: float | None = None
    """At `ecn_max`. Above it every packet is marked."""
    ecn_last_hop: bool = True
    pause_above: int | None = None
    """A fixed PFC threshold for each ingress port and class, in place of the dynamic one."""
    headroom: int | None = None


@dataclass(frozen=True, kw_only=True)
class Transport:
    protocol: Protocol = "mrc"
    profile: ProfileName = "spec"
    pmtu: int | None = None
    queue_pairs: int = 1
    """For each flow, which is split evenly among them."""
    entropies: int | None = None
    """For each queue pair, over all planes."""
    give_up_after: int = SECOND
    """A flow that makes no progress for this long is stuck."""
    mrc: Mapping[str, Any] = field(default_factory=dict)
    """Overrides for the fields of `plait.Profile`."""
    metaroce: Mapping[str, Any] = field(default_factory=dict)
    """And for those of `plait.MetaRoceProfile`."""
    roce: Mapping[str, Any] = field(default_factory=dict)
    """Arguments for `plait.sim.roce.Nic`."""
    roce_nics: tuple[tuple[NDArray[np.int32], Mapping[str, Any]], ...] = ()
    """Hosts, and the arguments in which their NICs differ from `roce`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Fault:
    """One condition of some links, for one stretch of time. Faults may overlap."""

    kind: FaultKind
    """``down`` loses the carrier, which NICs and routing notice. ``black_hole`` is silent."""
    ports: NDArray[np.int32]
    """It befalls what these ports send. List both ends of a link for both directions."""
    start: int = 0
    end: int | None = None
    value: float = 0
    """``slow``: the share of the rate that is left. ``loss``: the share of packets lost."""
    packet: PacketKind = "any"
    nth: int = 1
    """``drop`` loses the n-th such packet that these ports send, counted from `start`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    fabric: Fabric
    flows: Flows
    transport: Transport = field(default_factory=Transport)
    switching: Switching = field(default_factory=Switching)
    faults: tuple[Fault, ...] = ()
    jobs: tuple[Job, ...] = ()
    accelerator: Accelerator | None = None
    """Jobs need one."""
    file: str | None = None
    """To blame if the run is refused."""
    seed: int = 1
    until: int | None = None
    """Stop here even if flows are unfinished."""
    sample_every: int | None = None
    """The step of the time series. None records none."""
    always_sample: bool = False
    """Without `sample_every`, record them for a report, at a step that grows with the run."""
    scenario: Mapping[str, Any] = field(default_factory=dict)
    """As it was written, for a report to show."""
    full: bool = False
    """Encode, carry and decode real bytes. The timing is the same."""

    @cached_property
    def groups(self) -> list[Group]:
        """Those of all its jobs. They are slow to make, and a forecast needs them too."""
        if not self.jobs:
            return []
        from plait.sim.jobs.plans import groups_of

        assert self.accelerator
        return [g for job in self.jobs for g in groups_of(job, self.fabric, self.accelerator)]

    @property
    def first_start(self) -> int:
        unchained = self.flows.start[self.flows.trigger < 0]
        starts = [job.start for job in self.jobs] + (
            [int(unchained.min())] if len(unchained) else []
        )
        return min(starts, default=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Series:
    """One row for each step. Columns are the tiers of `tiers`, by the port that sends."""

    end: NDArray[np.int64]
    tiers: NDArray[np.int8]
    delivered_bytes: NDArray[np.int64]
    """Payload that reached hosts in the step, duplicates included; a column for each plane."""
    sent_bytes: NDArray[np.int64]
    deepest_queue: NDArray[np.int64]
    """At the end of the step."""
    marks: NDArray[np.int64]
    pauses: NDArray[np.int64]


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    """What a run leaves."""

    end: int
    started: NDArray[np.int64]
    """For each flow, or -1."""
    finished: NDArray[np.int64]
    """For each flow, or -1."""
    ideal: NDArray[np.int64]
    """Each flow's time if it were alone on the fabric."""
    flow_retransmits: NDArray[np.int64]
    stuck: Mapping[int, str]
    """Why each unfinished flow is so, as a phrase."""
    deadlock: tuple[int, ...]
    """A cycle of ports that PFC has paused for good, or nothing."""
    data_packets: int
    """First transmissions."""
    retransmits: int
    ports: Mapping[str, NDArray[np.int64]]
    """For each port, of what it sent: ``packets``, ``bytes``, ``drops``, ``trims``, ``ecn_marks``,
    ``pauses`` (that it received) and ``deepest_queue``."""
    series: Series | None
    jobs: Sequence[JobOutcome] = ()
