"""Runs one schedule: faults, then a round on the healed network, then a clean close."""

import asyncio
import gc
import logging
import traceback
from collections import Counter
from dataclasses import dataclass, field

from tests.campaign.checkers.leaks import Leaks
from tests.campaign.checkers.memory import Memory
from tests.campaign.checkers.violation import Violation
from tests.campaign.cluster import Cluster
from tests.campaign.marks import count_marks
from tests.campaign.schedule import Dice, Schedule
from tests.campaign.workloads.collectives import Collectives
from tests.campaign.workloads.commits import Commits
from tests.campaign.workloads.verbs import Verbs

_WORKLOADS = {"verbs": Verbs, "collectives": Collectives, "commits": Commits}
_PATIENCE = 4  # timeouts. News of a failure may take one for each hop


@dataclass
class Report:
    seed: int
    problem: str | None = None
    details: str = ""
    struck: list[str] = field(default_factory=list)
    marks: Counter = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)
    """Those that were excused."""
    packets: int = 0
    ended_at: float = 0


def run(seed):
    report, leaks, dice = Report(seed), Leaks(), Dice(f"workload {seed}")
    memory = Memory(dice)
    gc.disable()
    logging.disable(logging.WARNING)  # of planes that do not answer
    try:
        _run(Cluster(Schedule(seed), leaks, report), memory, dice, report, leaks)
        leaks.check_collected(memory)
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        report.problem = str(error) if isinstance(error, Violation) else f"error: {error!r}"
        report.details = "".join(traceback.format_exception(error))
    finally:
        logging.disable(logging.NOTSET)
        gc.enable()
    return report


def _run(cluster, memory, dice, report, leaks):
    network, schedule = cluster.network, cluster.schedule
    with network:
        try:
            workload = _WORKLOADS[schedule.workload](cluster, memory, dice)
            network.run(_both_phases(cluster, workload))
        finally:
            report.ended_at = network.now
        workload.check_at_last()
        count_marks(cluster)
        _close(cluster, workload)
        memory.check_at_last()
        leaks.check_idle(network)
        report.struck = cluster.faults.struck()
        report.packets = int(
            network._world.simulator.packets()[: schedule.hosts * schedule.planes].sum()
        )


async def _both_phases(cluster, workload):
    schedule = cluster.schedule
    workload.connect()
    await _phase(cluster, workload, schedule.beats, last=False)
    # A session that the faults have doomed may show it only now. Its successor has no excuse.
    for _ in range(3):
        failures = len(cluster.failures)
        await _phase(cluster, workload, [schedule.healed_at + 1], last=True)
        if len(cluster.failures) == failures:
            return
    raise Violation("hang", "the healed network fails again and again")


async def _phase(cluster, workload, beats, last):
    try:
        async with asyncio.timeout(None) as deadline, asyncio.TaskGroup() as cluster.tasks:
            for beat in beats:
                await asyncio.sleep((beat - cluster.now) / 1e6)
                cluster.reboot()
                workload.connect()
                workload.post(last)
            calm = max(cluster.now, cluster.schedule.healed_at) / 1e6
            deadline.reschedule(calm + _PATIENCE * cluster.timeout)
    except TimeoutError:
        raise Violation(
            "hang", f"long after healing, {'; '.join(dict.fromkeys(cluster.awaited))}"
        ) from None


def _close(cluster, workload):
    for session in cluster.sessions:
        start = cluster.now
        for end in session.ends:
            end.close(cluster.timeout)
        sound = not cluster.excuses.find(session.hosts, session.since, start)
        if sound and cluster.now - start >= cluster.schedule.timeout:
            raise Violation(
                "hang", f"to close {session.ends[0]} took {cluster.now - start:,.0f} us"
            )
    workload.close()
    cluster.network.run_for(cluster.timeout)
