"""Runs an experiment to its end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np

from plait.errors import ConfigError
from plait.fabric.limits import require_count, require_memory
from plait.sim.diagnosis import explain, find_cycle
from plait.sim.estimates import ideal_times, memory_needed
from plait.sim.model import Experiment, Flows, Outcome
from plait.sim.sampler import Sampler
from plait.sim.world import World
from plait.text import StrPath

if TYPE_CHECKING:
    from plait.sim.jobs.runner import JobRunner

Progress = Callable[[int, int, int], None]
"""Is given the simulated picoseconds, the finished flows and the bytes delivered, several times a
second."""

_MAX_QUEUE_PAIRS = 1024
_COLUMNS: dict[str, type[np.generic]] = {
    "source": np.int32,
    "destination": np.int32,
    "connection": np.int32,
    "trigger": np.int32,
    "size": np.int64,
    "start": np.int64,
    "traffic_class": np.uint8,
    "trigger_count": np.int32,
    "signal_flow": np.int32,
    "signal_trigger": np.int32,
    "signal_on_arrival": np.bool_,
}


def run(
    experiment: Experiment,
    progress: Progress | None = None,
    *,
    pcap: StrPath | None = None,
    snaplen: int | None = None,
) -> Outcome:
    if pcap is None:
        return _run(experiment, build(experiment), progress)
    world = build(replace(experiment, full=True))
    with closing(world.record(pcap, snaplen)):
        return _run(experiment, world, progress)


def _run(experiment: Experiment, world: World, progress: Progress | None) -> Outcome:
    simulator = world.simulator
    world.timeline.add(experiment.faults)
    simulator.add_flows(
        _columns(experiment.flows), world.hosts.setup, experiment.transport.queue_pairs
    )
    sampler = None
    if experiment.sample_every or experiment.always_sample:
        sampler = Sampler(world, experiment.sample_every, experiment.first_start)

    jobs = None
    if experiment.jobs:
        from plait.sim.jobs.runner import JobRunner

        jobs = JobRunner(experiment, world)

    while simulator.busy:
        next_sample = sampler.next_sample if sampler else None
        stops = [experiment.until, next_sample, jobs.next_timer if jobs else None]
        stop = min((time for time in stops if time is not None), default=None)
        reached = world.step(stop)
        if jobs:
            jobs.catch_up(simulator.now)
        if progress:
            progress(simulator.now, simulator.flows_finished, sum(simulator.delivered_bytes))
        if reached and stop == experiment.until:
            break
        if reached and sampler and stop and stop == next_sample:
            sampler.sample(stop)
    return _conclude(experiment, world, sampler, jobs)


def check(experiment: Experiment) -> None:
    """Refuses what a run would, short of building its fabric."""
    with blaming(experiment.file):
        _check(experiment)


def build(experiment: Experiment) -> World:
    check(experiment)
    with blaming(experiment.file):
        return World(
            experiment.fabric,
            experiment.transport,
            experiment.switching,
            seed=experiment.seed,
            full=experiment.full,
        )


@contextmanager
def blaming(file: str | None) -> Iterator[None]:
    """Names the file, if there is one, in any `ConfigError` inside."""
    try:
        yield
    except ConfigError as error:
        if file is None:
            raise
        raise ConfigError(f"{file}: {error}") from None


def _check(experiment: Experiment) -> None:
    """The core trusts its arrays. The readers say the same with a file and a line."""
    flows, hosts = experiment.flows, experiment.fabric.hosts
    require_count("queue_pairs", experiment.transport.queue_pairs, _MAX_QUEUE_PAIRS)
    ends = np.stack([flows.source, flows.destination])
    connections = np.zeros((2, len(flows)), np.int64)  # the ends of each one's last flow
    connections[:, flows.connection] = ends
    elsewhere = (connections[:, flows.connection] != ends).any(axis=0)
    problems = {
        "has a host outside the fabric": ((ends < 0) | (ends >= hosts)).any(axis=0),
        "goes from a host to itself": flows.source == flows.destination,
        "has a negative size or start": (flows.size < 0) | (flows.start < 0),
        "is in no traffic class": flows.traffic_class >= len(experiment.switching.classes),
        "shares a connection between other hosts": elsewhere,
    }
    for problem, guilty in problems.items():
        if guilty.any():
            raise ConfigError(f"flow {guilty.argmax()} {problem}")
    require_memory("this simulation", memory_needed(experiment))


def _columns(flows: Flows) -> SimpleNamespace:
    arrays = {
        name: np.ascontiguousarray(getattr(flows, name), kind) for name, kind in _COLUMNS.items()
    }
    return SimpleNamespace(**arrays)


def _conclude(
    experiment: Experiment, world: World, sampler: Sampler | None, jobs: JobRunner | None
) -> Outcome:
    simulator = world.simulator
    started, finished, statuses = simulator.started(), simulator.finished(), simulator.statuses()
    unfinished = np.flatnonzero(finished < 0)
    stopped = simulator.busy
    job_packets, job_retransmits = jobs.packets() if jobs else (0, 0)
    ended = jobs.conclude(stopped=stopped) if jobs else []
    end = max([int(finished.max(initial=0)), *(each.progress.end for each in ended)])
    failed = [each for each in ended if each.progress.why]
    deadlock: tuple[int, ...] = ()
    stuck: dict[int, str] = {}
    if len(unfinished) or failed:
        end = experiment.until if stopped and experiment.until else simulator.now
        # A cycle of pauses may be a passing one, unless it has outlasted a flow's patience.
        gave_up = statuses.any() or any(each.lost_a_connection for each in failed)
        deadlock = find_cycle(simulator.blocked_by()) if gave_up else ()
        stuck = explain(experiment, world, started, statuses, unfinished, deadlocked=bool(deadlock))
        simulator.abandon_flows()
    if sampler:
        sampler.sample(end)

    retransmits = simulator.retransmits()
    resent = int(retransmits.sum()) + job_retransmits
    return Outcome(
        end=end,
        started=started,
        finished=finished,
        ideal=ideal_times(experiment, world),
        flow_retransmits=retransmits,
        stuck=stuck,
        deadlock=deadlock,
        data_packets=simulator.packets_sent + job_packets - resent,
        retransmits=resent,
        ports={
            "packets": simulator.packets(),
            "bytes": simulator.sent_bytes(),
            "drops": simulator.drops(),
            "trims": simulator.trims(),
            "ecn_marks": simulator.ecn_marks(),
            "pauses": simulator.pauses(),
            "deepest_queue": simulator.deepest_queue(),
        },
        series=sampler.series() if sampler else None,
        jobs=ended,
    )
