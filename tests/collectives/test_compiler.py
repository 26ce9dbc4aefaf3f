import random

import numpy as np
import pytest

from plait import ConfigError
from plait.collectives import planner
from plait.collectives.algorithms import built_in
from plait.collectives.layout import COLLECTIVES, ROOTED
from plait.collectives.plan import After, Kind
from plait.collectives.verifier import Verifier
from plait.experimental import Algorithm, Planner, algorithm, algorithms_for
from tests.collectives.interpreter import compile_rows, interpret, plans_of


def check(algorithm, ranks, seeds, **options):
    layout, rows = compile_rows(algorithm, ranks, **options)
    verifier = Verifier(layout)
    for number, row in enumerate(rows):
        verifier.add(number, row)
    verifier.finish()
    plans = plans_of(layout, rows)
    for seed in seeds:
        interpret(layout, plans, seed)


def cases(collectives, even):
    found = [one for collective in collectives for one in built_in(collective, even).values()]
    return [pytest.param(one, id=f"{one.collective}-{one.name}") for one in found]


@pytest.mark.parametrize("algorithm", cases(COLLECTIVES, even=True))
def test_every_algorithm_agrees_with_numpy(algorithm):
    for ranks in range(1, 18):
        seeds = (0, 1) if ranks < 5 else (ranks // 2,)
        check(algorithm, ranks, seeds, root=ranks * 2 // 3, ranks_per_node=12 if ranks > 6 else 2)


UNEVEN = ("reduce_scatter", "all_gather", "all_to_all", "gather", "scatter")


@pytest.mark.parametrize("algorithm", cases(UNEVEN, even=False))
def test_uneven_blocks_agree_with_numpy(algorithm):
    for ranks in (1, 2, 3, 6):
        check(algorithm, ranks, range(4), root=ranks // 2, even=False, ranks_per_node=2)


def wandering(seed):
    """A right but wasteful all-reduce: chunks roam, linger in staging and are used late."""

    def program(p):
        chance, r, n = random.Random(seed), p.rank, p.ranks
        p.split(2)
        held = {part: [(0, p.input[part])] for part in range(2)}
        work = [(part, shift) for part in range(2) for shift in range(1, n)] * 2
        chance.shuffle(work)
        for part, shift in work:
            start, x = chance.choice(held[part])
            held[part].append((shift, p.send(x, to=(r + shift - start) % n)))
        for part in range(2):
            total = p.reduce(*dict(held[part]).values())
            p.output[part] = p.send(total, to=(r + chance.randrange(n)) % n)
            p.send(p.input[part], to=(r + 1) % n)

    return Algorithm("all_reduce", "wandering", program)


@pytest.mark.parametrize("seed", range(12))
def test_any_right_program_compiles_to_a_right_plan(seed):
    check(wandering(seed), 2 + seed % 4, range(4))


def test_an_input_is_saved_if_its_output_is_written_before_its_last_use():
    @algorithm("all_gather")
    def detour(p):
        r, n = p.rank, p.ranks
        p.output[r] = p.send(p.send(p.input[0], to=(r + 1) % n), to=(r - 1) % n)
        for k in range(1, n):
            p.output[(r - k) % n] = p.send(p.input[0], to=(r + k) % n)

    check(detour, 3, range(6))


def test_a_ring_needs_few_slots_and_no_copy_before_it_reduces():
    plan = Planner(5, 40).plan("reduce_scatter", 1 << 20, algorithm="ring")
    assert plan.scratch <= 4
    assert Kind.COPY not in plan.entries["kind"]
    assert Planner(5, 40).plan("all_gather", 1 << 20, algorithm="ring").scratch == 0


def test_every_kind_of_dependency_has_its_use():
    plans = [Planner(0, 3).plan("all_reduce", 8, algorithm=name) for name in ("one_shot", "ring")]
    plans.append(Planner(0, 3).plan("barrier", 0))
    assert {after for plan in plans for after in plan.entries["after"]} == set(After)


def test_a_plan_prints():
    assert str(Planner(0, 2).plan("all_reduce", 8)).splitlines() == [
        "all_reduce by one_shot, rank 0 of 2: parts 1, scratch slots 0",
        "subgraph 0",
        "    0  write   input[0] to rank 1",
        "    1  set                                         after 0",
        "subgraph 1",
        "    2  wait    staging[2] from rank 1",
        "    3  wait    for 1                               fence",
        "    4  reduce  output[0] = input[0] + staging[2]   after 2, fence",
        "    5  set     room for rank 1",
    ]
    assert "signal to rank 1" in str(Planner(0, 2).plan("barrier", 0))
    assert len(str(Planner(0, 1).plan("barrier", 0)).splitlines()) == 1


@pytest.mark.parametrize("collective", COLLECTIVES)
def test_ranks_share_a_digest_that_tells_plans_apart(collective):
    planners = [Planner(rank, 4) for rank in (0, 3)]
    calls = [
        {"algorithm": name, "root": root}
        for name in algorithms_for(collective, 4)
        for root in range(2 if collective in ROOTED else 1)
        if name != "hierarchical"  # with one rank to a node, it is another of them
    ]
    first, last = ([one.plan(collective, 8, **call).digest for call in calls] for one in planners)
    assert first == last
    assert len(set(first)) == len(calls)


def test_plans_are_cached_and_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(planner, "CACHED_PLANS", 2)
    one = Planner(0, 3)
    plan = one.plan("broadcast", 8)
    assert one.plan("broadcast", 16) is plan
    assert one.plan("broadcast", 1 << 30, algorithm=plan.algorithm) is plan
    one.plan("broadcast", 8, root=1)
    one.plan("broadcast", 8, root=2)
    again = one.plan("broadcast", 8)
    assert again is not plan
    assert np.array_equal(again.entries, plan.entries)


@pytest.mark.parametrize(
    ("collective", "options", "message"),
    [
        ("allreduce", {}, "no collective 'allreduce': choose from all_reduce"),
        ("gather", {"algorithm": "ring"}, "no algorithm 'ring' for gather: choose from direct"),
        ("all_to_all", {"algorithm": "bruck", "even": False}, "uneven blocks: choose from direct$"),
        ("reduce", {"root": 3}, "root must be a rank from 0 to 2, not 3"),
        ("reduce", {"algorithm": wandering(0)}, "wandering is for all_reduce, not reduce"),
        ("reduce", {"algorithm": print}, "must be a name or an Algorithm"),
    ],
)
def test_a_bad_call_is_refused(collective, options, message):
    with pytest.raises(ConfigError, match=message):
        Planner(0, 3).plan(collective, 8, **options)
