"""Counts what a scenario asks for, to refuse an excess before any of it is built."""

from collections import Counter
from collections.abc import Iterator

from plait.config import Document
from plait.fabric import limits
from plait.sim import schema


def check(scenario: schema.Scenario, hosts: int, document: Document) -> Counter[str]:
    """Returns the totals. They lack the flows of files and of random arrivals."""
    most = {
        "flows": limits.MOST_FLOWS,
        "faults": limits.MOST_FAULTS,
        "jobs": limits.MOST_JOBS,
        "ranks x steps": limits.MOST_RANK_STEPS,
        "pairs of ranks": limits.MOST_PAIRS,
        "layers x micro_batches": limits.MOST_LAYER_PASSES,
    }
    totals: Counter[str] = Counter()
    for key, entries in (("traffic", scenario.traffic), ("faults", scenario.faults)):
        for index, entry in enumerate(entries):
            with document.at(key, index):
                for things, count in _counts(entry, hosts):
                    totals[things] += count
                    limits.require_at_most(totals[things], things, most[things])
    return totals


def _counts(entry: object, hosts: int) -> Iterator[tuple[str, int]]:
    if isinstance(entry, schema.Pattern | schema.Job) and entry.hosts:
        hosts = min(hosts, sum(map(len, entry.hosts)))  # any more get a message of their own
    match entry:
        case schema.Event():
            yield "faults", entry.times if isinstance(entry, schema.Flap) else 1
        case schema.FlowList():
            yield "flows", len(entry.flows)
        case schema.Permutation():
            yield "flows", hosts
        case schema.Incast():
            yield "flows", min(hosts, entry.senders or hosts)
        case schema.AllToAll():
            yield "flows", hosts * (hosts - 1)
        case schema.Job():
            yield from _counts_of_job(entry, hosts)


def _counts_of_job(job: schema.Job, ranks: int) -> Iterator[tuple[str, int]]:
    from plait.sim.jobs import language
    from plait.sim.jobs.schema import BareCollective, Language, Training

    yield "jobs", 1
    yield "ranks x steps", ranks * job.steps
    if isinstance(job, Training) and job.checkpoint:
        yield "flows", ranks * ((job.steps - 1) // job.checkpoint.every)
    group = ranks  # the largest
    if isinstance(job, BareCollective):
        group = min(ranks, job.group_size or ranks)
    elif isinstance(job, Language):
        group = ranks // (job.tensor * job.pipeline)
        yield "layers x micro_batches", language.dimensions(job)[0] * language.micro_batches(job)
    yield "pairs of ranks", ranks * group
