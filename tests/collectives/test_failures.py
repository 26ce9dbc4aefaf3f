"""Ranks that disagree, die, leave or lag, and calls that cannot work. On virtual time."""

import weakref

import numpy as np
import pytest

import plait
from plait.collectives.costs import Costs
from plait.collectives.planner import Planner
from tests.collectives.groups import PROTOCOLS, group_of, on_all


def ones(count=8, dtype="f4"):
    return np.ones(count, dtype)


def errors_of(works, kind):
    texts = []
    for work in works:
        with pytest.raises(kind) as caught:
            work.wait(30)
        texts.append(str(caught.value))
    return texts


MISMATCHES = {
    "size": (lambda c: c.all_reduce(ones()), lambda c: c.all_reduce(ones(9)), "of 9 float32"),
    "no size": (lambda c: c.all_reduce(ones()), lambda c: c.all_reduce(ones(0)), "of 0 float32"),
    "algorithm by size": (
        lambda c: c.all_reduce(ones()),
        lambda c: c.all_reduce(ones(1 << 20)),
        "1,048,576 float32",
    ),
    "shorter than the place made for it": (
        lambda c: c.all_gather(ones(60_000), algorithm="direct"),
        lambda c: c.all_gather(ones(20_000), algorithm="direct"),
        "100,000 float32",
    ),
    "type": (lambda c: c.all_gather(ones()), lambda c: c.all_gather(ones(8, "i4")), "int32"),
    "moved type": (
        lambda c: c.broadcast(ones(8, "c8"), 0),
        lambda c: c.broadcast(ones(8, "M8[D]"), 0),
        "different types",
    ),
    "op": (lambda c: c.reduce(ones(), 0), lambda c: c.reduce(ones(), 0, "max"), "(max)"),
    "factor": (
        lambda c: c.all_reduce(ones(), "premul_sum", factor=2),
        lambda c: c.all_reduce(ones(), "premul_sum", factor=3),
        "factors",
    ),
    "root": (lambda c: c.broadcast(ones(), 0), lambda c: c.broadcast(ones(), 1), "with root 1"),
    "nobody sends": (lambda c: c.broadcast(ones(), 3), lambda c: c.broadcast(ones(), 0), "root 3"),
    "collective": (lambda c: c.gather(ones(), 0), lambda c: c.barrier(), "barrier"),
    "splits": (
        lambda c: c.all_to_all(ones(5)),
        lambda c: c.all_to_all(ones(6), splits=[2, 1, 1, 1, 1], out_splits=[1] * 5),
        "rank 3 sent 2 float32, and rank 0 expected 1 float32",
    ),
}


@PROTOCOLS
@pytest.mark.parametrize("case", MISMATCHES)
def test_a_mismatch_is_an_error_on_every_rank(case, protocol):
    usual, odd, words = MISMATCHES[case]
    with group_of(5, protocol=protocol) as (network, group):
        on_all(group, lambda c: c.barrier())
        works = [(odd if c.rank == 3 else usual)(c) for c in group]
        for text in errors_of(works, plait.CollectiveMismatchError):
            assert "in collective 2, " in text
            assert "rank 3" in text.partition(": ")[2]
            assert words in text
        assert network.now < 1
        with pytest.raises(plait.CollectiveMismatchError):
            group[0].barrier()


def test_ranks_whose_costs_give_different_plans_say_so():
    with group_of(6) as (_, group):
        for rank in range(6):
            group[rank]._group.planner = Planner(rank, 6, Costs(ranks_per_node=2 + rank // 3))
        works = [c.all_to_all(ones(6), algorithm="hierarchical") for c in group]
        assert all("or costs" in text for text in errors_of(works, plait.CollectiveMismatchError))


@PROTOCOLS
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_dead_rank_is_named_on_every_other(protocol, when):
    with group_of(6, protocol=protocol, timeout=2) as (network, group):
        network.inject({"kind": "black_hole", "nic": 4, "at": "50us" if when == "during" else 0})
        callers = [c for c in group if when == "during" or c.rank != 4]
        works = {c.rank: c.all_reduce(ones(1 << 20), algorithm="ring") for c in callers}
        works.pop(4, None)
        for rank, text in zip(works, errors_of(works.values(), plait.RankLostError), strict=True):
            call = "all_reduce (sum) of 1,048,576 float32"
            assert text == f"{call} failed on rank {rank}: rank 4 stopped answering"
        assert network.now < 2.5


@PROTOCOLS
def test_a_rank_that_was_given_up_learns_so_when_it_is_back(protocol):
    with group_of(3, protocol=protocol, timeout=1) as (network, group):
        network.inject({"kind": "black_hole", "nic": 0, "duration": "2s"})
        errors_of([group[1].recv(ones(), 0)], plait.RankLostError)
        network.run_for(2)
        [text] = errors_of([group[0].recv(ones(), 2)], plait.RankLostError)
        assert "rank 0 stopped answering" in text


@PROTOCOLS
def test_a_slow_rank_is_waited_for_and_named_by_a_timeout(protocol):
    with group_of(3, protocol=protocol, timeout=1) as (_, group):
        early = [
            communicator.all_reduce(ones(), algorithm="one_shot") for communicator in group[:2]
        ]
        with pytest.raises(plait.WaitTimeoutError, match=r"which is waiting for rank 2$"):
            early[0].wait(30)
        late = group[2].all_reduce(ones(), algorithm="one_shot")
        assert [work.wait(1)[0] for work in (*early, late)] == [3, 3, 3]


@PROTOCOLS
@pytest.mark.parametrize("seed", range(8))
def test_a_rank_may_leave_as_soon_as_its_own_call_is_done(protocol, seed):
    lossy = {"kind": "loss", "nic": "0-3", "rate": "15%"}
    with group_of(4, protocol=protocol, seed=seed, faults=lossy) as (network, group):
        works = [c.all_gather(ones([8, 50_000][seed % 2]) * c.rank) for c in group]
        for rank, work in enumerate(works):
            assert work.wait(5)[:, 0].tolist() == [0, 1, 2, 3]
            network.endpoint(rank).close(0) if seed % 4 < 2 else group[rank].close()


@PROTOCOLS
def test_a_rank_that_leaves_while_it_is_needed_is_named_at_once(protocol):
    with group_of(3, protocol=protocol) as (network, group):
        works = [group[0].barrier(), group[2].recv(ones(), 1)]
        group[1].close()
        for text in errors_of(works, plait.RankLostError):
            assert text.endswith("rank 1 has left the group")
        assert network.now < 0.01
        with pytest.raises(plait.ClosedError):
            group[1].barrier()


def test_an_abort_reaches_every_rank_and_spares_other_groups():
    with group_of(3) as (network, group):
        other = network.communicators([2, 0])
        works = [group[0].barrier(), group[1].barrier()]
        group[1].abort()
        assert all("rank 1 aborted" in text for text in errors_of(works, plait.CollectiveError))
        assert on_all(other, lambda c: c.all_reduce(ones()))[0][0] == 2


@PROTOCOLS
def test_arrays_stay_pinned_until_the_engine_lets_go(protocol):
    with group_of(2, protocol=protocol, timeout=1) as (network, group):
        network.inject({"kind": "black_hole", "nic": 1})
        array = ones(1 << 20)
        group[0].all_reduce(array, out=np.empty_like(array))
        watch, array = weakref.ref(array), None
        group[0].abort()
        network.run_for(0.5)
        assert watch() is not None
        network.run_for(1)
        assert watch() is None


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda c: c.all_reduce(ones()[::2]), "not contiguous"),
        (lambda c: c.all_reduce(b"1234"), "read-only"),
        (lambda c: c.all_reduce(np.array([None])), "does not apply"),
        (lambda c: c.all_gather(np.array([None])), "Python objects"),
        (lambda c: c.all_reduce(ones(), "mean"), "unknown op 'mean'"),
        (lambda c: c.all_reduce(ones(), factor=2), "factor"),
        (lambda c: c.all_reduce(ones(), out=ones(7)), "32 bytes of input for 28"),
        (lambda c: c.all_reduce(ones(), out=ones(8, "i4")), "one type"),
        (lambda c: c.all_reduce((a := ones())[:4], out=a[2:6]), "overlap"),
        (lambda c: c.all_reduce(ones(), algorithm="magic"), "no algorithm 'magic'"),
        (lambda c: c.all_to_all(a := ones(), a), "overlap"),
        (lambda c: c.all_to_all(ones(), splits=[1, 2]), "do not add up"),
        (lambda c: c.all_gather(ones(), list(ones((3, 8)))), "needs 2 parts"),
        (lambda c: c.reduce_scatter(ones(7)), "7 elements"),
        (lambda c: c.broadcast(ones(), 2), "from 0 to 1"),
        (lambda c: c.scatter(None, 0, ones()), "needs an input"),
        (lambda c: c.send(ones(), 0), "another rank"),
        (lambda c: c.recv([1.0], 1), "give an array"),
        (lambda c: c.recv(np.float32(0), 1), "give an array"),
        (lambda c: c.all_gather(5, [0, 0]), "give an array"),
        (lambda c: c.all_gather(ones(), [ones()] * 2), "parts of the output overlap"),
        (lambda c: c.reduce_scatter([a := ones(), a], out=a), "overlap"),
        (lambda c: c.all_reduce(ones(), ones()), "op must be a name"),
        (lambda c: c.all_reduce(ones(8, "c8"), None), "op must be a name"),
    ],
)
def test_a_call_that_cannot_work_is_refused_and_does_no_harm(call, words):
    with group_of(2) as (_, group):
        with pytest.raises(plait.ConfigError, match=words):
            call(group[0])
        assert on_all(group, lambda c: c.all_reduce(ones()))[0][0] == 2
