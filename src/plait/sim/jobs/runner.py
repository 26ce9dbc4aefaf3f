"""Runs jobs on the simulated fabric, and on a perfect one to compare with."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from plait.sim.jobs.plans import core_settings
from plait.sim.jobs.ranks import Party, Progress, Schedule

if TYPE_CHECKING:
    from plait.sim.jobs.program import Job
    from plait.sim.model import Experiment
    from plait.sim.world import World

_NANOSECOND = 1000  # the simulator stops only between whole ones


@dataclass(frozen=True)
class JobOutcome:
    progress: Progress
    perfect_step_ends: list[int]
    """If every call finished as soon as all its ranks had made it."""
    lost_a_connection: bool


class JobRunner:
    def __init__(self, experiment: Experiment, world: World) -> None:
        accelerator = experiment.accelerator
        assert accelerator
        self._experiment, self._simulator = experiment, world.simulator
        self._launch, self._groups = accelerator.launch, experiment.groups
        self._core = world.simulator.add_groups(
            core_settings(accelerator, world.fabric, world.sizes.expansion)
        )
        self._numbers = {
            group: self._core.add(
                group.job.hosts[group.ranks].tolist(), group.pairs, group.job.traffic_class
            )
            for group in self._groups
        }
        self._ids, self._under_way = itertools.count(), dict[int, Party]()
        self._schedule = Schedule(
            experiment.jobs, self._groups, accelerator.interference, self._begin, self._after_step
        )
        self.catch_up(0)

    @property
    def next_timer(self) -> int | None:
        return self._schedule.next_timer if self._simulator.awaits_calls else None

    def catch_up(self, now: int) -> None:
        schedule = self._schedule
        schedule.run_until(now + _NANOSECOND)
        while finished := self._core.take_finished():
            for number, time in finished:
                schedule.finish(self._under_way.pop(number), time)
            schedule.run_until(now + _NANOSECOND)
        for number, host, peer in self._core.take_broken():
            name = self._experiment.fabric.node_name
            self._give_up(
                self._groups[number].job, f"{name(host)} lost its connection to {name(peer)}"
            )
        self._simulator.awaits_calls = any(each.is_running for each in schedule.progress.values())

    def conclude(self, *, stopped: bool) -> list[JobOutcome]:
        lost = {job for job, progress in self._schedule.progress.items() if progress.why}
        for job, progress in self._schedule.progress.items():
            if progress.is_running:
                why = "it was still running when the run was stopped"
                self._give_up(job, why if stopped else "its ranks wait, and nothing more is sent")
        perfect = self._run_on_a_perfect_network()
        return [
            JobOutcome(progress, perfect[job].step_ends if job in perfect else [], job in lost)
            for job, progress in self._schedule.progress.items()
        ]

    def packets(self) -> tuple[int, int]:
        """Data packets, and how many of them were sent again."""
        return self._core.sent()

    def _begin(self, party: Party) -> None:
        self._schedule.at(self._schedule.now + self._launch, partial(self._hand_over, party))

    def _hand_over(self, party: Party) -> None:
        number, group, call = next(self._ids), party.meeting.group, party.call
        self._under_way[number] = party
        where = self._numbers[group], party.place
        if compiled := group.compiled.get(call):
            plan, size = compiled.plans[party.place], compiled.block_size(call.size)
            self._core.start(*where, plan, size, number)
        else:
            peer = party.place + call.ahead
            self._core.transfer(*where, peer, call.action == "send", call.size, number)

    def _after_step(self, job: Job, steps: int) -> None:
        if steps in job.checkpoints:
            self._simulator.signal(job.checkpoints[steps])

    def _give_up(self, job: Job, why: str) -> None:
        progress = self._schedule.progress[job]
        if progress.is_running:
            progress.why = why
            for group, number in self._numbers.items():
                if group.job is job:
                    self._core.close(number)

    def _run_on_a_perfect_network(self) -> dict[Job, Progress]:
        def begin(party: Party) -> None:
            if len(party.meeting.parties) == party.meeting.size:
                for each in party.meeting.parties:
                    schedule.finish(each, schedule.now)

        jobs = [job for job in self._experiment.jobs if job.model]
        schedule = Schedule(jobs, [g for g in self._groups if g.job.model], 0, begin)
        schedule.run_until(self._schedule.now + _NANOSECOND)  # it is never behind, but for rounding
        return schedule.progress
