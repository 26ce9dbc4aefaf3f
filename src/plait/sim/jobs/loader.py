"""From a scenario's entry to a job, and to the flows of its checkpoints."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from plait.collectives.planner import find_algorithm
from plait.config import KeyedError
from plait.errors import ConfigError
from plait.fabric.limits import require_memory
from plait.sim.flows import host_array, make_flows
from plait.sim.jobs import language, recommendation, schema
from plait.sim.jobs.accelerator import OPTIMISER_BYTES, Accelerator, built_in
from plait.sim.jobs.program import Call, Job, Program, Step
from plait.sim.model import SECOND

if TYPE_CHECKING:
    from numpy.random import RandomState
    from numpy.typing import NDArray

    from plait.config import Document, Key
    from plait.sim.model import Flows
    from plait.sim.schema import Job as Entry

_BYTES_PER_PAIR = 3000  # of ranks in a group: their plans, and the executors' state
_BYTES_PER_PACE = 16  # of one rank in one step, while its jitter is drawn
_LARGEST_CALL = 2**44
_LONGEST_JOB = 86_400 * SECOND


class JobReader:
    """Reads a scenario's jobs in turn."""

    def __init__(self, document: Document, hosts: int, accelerator: Accelerator) -> None:
        self._document, self._hosts, self._accelerator = document, hosts, accelerator
        self._names: set[str] = set()
        self._training: dict[int, str] = {}  # the job of each host

    def read(self, entry: Entry, random: RandomState, traffic_class: int, *keys: Key) -> Job:
        training = entry if isinstance(entry, schema.Training) else None
        with self._document.at(*keys, "hosts"):
            hosts = host_array(entry.hosts, self._hosts)
            if training and (busy := self._training.keys() & hosts.tolist()):
                host = min(busy)
                raise ConfigError(f"host {host} is already training {self._training[host]!r}")
        with self._document.at(*keys):
            step = self._step(entry, len(hosts))
            _check(step, entry.steps, len(hosts))
            name = self._name(
                entry.name, training.model if training else step.programs[0].calls[0].action
            )
        pace = np.ones((entry.steps, len(hosts)))
        if training:
            self._training |= dict.fromkeys(hosts.tolist(), name)
            pace += random.exponential(training.jitter, pace.shape)
            for index, straggler in enumerate(training.stragglers):
                with self._document.at(*keys, "stragglers", index, "hosts"):
                    slow = host_array(straggler.hosts, self._hosts)
                    if len(strangers := np.setdiff1d(slow, hosts)):
                        raise ConfigError(f"host {strangers[0]} is not in this job")
                pace[:, np.isin(hosts, slow)] *= straggler.slowdown
        with self._document.at(*keys):
            _check_length(step, pace)
        return Job(
            name=name,
            model=training.model if training else None,
            hosts=hosts,
            step=step,
            pace=pace,
            start=entry.start,
            traffic_class=traffic_class,
        )

    def checkpoints(self, job: Job, entry: schema.Training, first_trigger: int) -> Flows:
        """Each rank writes its share in the background, once a step has ended on all of them."""
        assert entry.checkpoint
        storage = host_array(entry.checkpoint.to, self._hosts)
        if len(both := np.intersect1d(storage, job.hosts)):
            raise KeyedError("to", f"host {both[0]} is in the job, so it cannot be its storage")
        after = range(entry.checkpoint.every, job.steps, entry.checkpoint.every)
        if not after:
            raise KeyedError("every", f"must be below steps, {job.steps}, or no step would feel it")
        ranks = len(job.hosts)
        job.checkpoints.update({step: first_trigger + n for n, step in enumerate(after)})
        size = entry.checkpoint.size or entry.parameters * (OPTIMISER_BYTES + entry.width)
        return make_flows(
            np.tile(job.hosts, len(after)),
            np.tile(np.resize(storage, ranks), len(after)),
            max(1, round(size / ranks)),
            trigger=np.repeat(np.arange(len(after)), ranks),
            trigger_count=np.ones(len(after)),
            names=[
                f"{job.name}/step {step}/rank {rank}" for step in after for rank in range(ranks)
            ],
        )

    def _name(self, given: str | None, kind: str) -> str:
        if given in self._names:
            raise KeyedError("name", f"another job is already called {given!r}")
        name = given or kind
        while name in self._names:
            name = f"{name} {len(self._names) + 1}"
        self._names.add(name)
        return name

    def _step(self, entry: Entry, ranks: int) -> Step:
        if isinstance(entry, schema.BareCollective):
            return _collective(entry, ranks)
        if not (self._accelerator.flops and self._accelerator.memory_bandwidth):
            raise ConfigError(
                "a model needs the scenario's accelerator: one of "
                f"{', '.join(built_in())}, or one with flops and memory_bandwidth"
            )
        if isinstance(entry, schema.Language):
            return language.step(entry, ranks, self._accelerator)
        assert isinstance(entry, schema.Recommendation)
        return recommendation.step(entry, ranks, self._accelerator)


def _collective(entry: schema.BareCollective, ranks: int) -> Step:
    size = entry.group_size or ranks
    if size < 2:
        raise ConfigError("a collective needs at least two hosts")
    if ranks % size:
        raise KeyedError("group_size", f"must divide the number of hosts, {ranks:,}")
    groups: dict[str, NDArray[np.integer]] = {"world": np.arange(ranks).reshape(-1, size)}
    program = Program(groups)
    program.call(Call("world", entry.collective, entry.size or 0, entry.algorithm))
    return Step(groups, [program])


def _check(step: Step, steps: int, ranks: int) -> None:
    calls = dict.fromkeys(call for program in step.programs for call in program.calls)
    for call in calls:
        if call.size > _LARGEST_CALL:
            raise ConfigError(
                f"its {call.action} of {call.size:,} bytes is over the limit of 16 TiB"
            )
    for call in (*calls, *(call for program in step.programs for call in program.left_out)):
        if call.algorithm and call.collective:
            try:
                find_algorithm(call.collective, call.algorithm)
            except ConfigError as error:
                raise KeyedError("algorithm", str(error)) from None
    used = [step.groups[name] for name in {call.group for call in calls}]
    pairs = sum(rows.size * rows.shape[1] for rows in used)
    require_memory("this job", pairs * _BYTES_PER_PAIR + _BYTES_PER_PACE * steps * ranks)


def _check_length(step: Step, pace: NDArray[np.float64]) -> None:
    """Keeps the clock from overflowing. At worst, a pipeline's stages compute one after another."""
    stages = float(sum(program.compute_time for program in step.programs))
    if stages * pace.max(axis=1).sum() > _LONGEST_JOB:
        raise ConfigError("the job could compute for over a day: shorten its steps, or run fewer")
