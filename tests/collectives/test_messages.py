"""Sends and receives, on virtual time."""

import numpy as np
import pytest

import plait
from tests.collectives.groups import SLICE, group_of, on_all

LOSSY = {"kind": "loss", "plane": 0, "rate": "2%"}


@pytest.mark.parametrize("protocol", ["mrc", "metaroce"])
@pytest.mark.parametrize("receiver_first", [False, True])
def test_messages_match_by_tag_and_then_in_order(protocol, receiver_first):
    dice = np.random.default_rng(1)
    sent = [
        (n % 3 - 1, dice.random(size)) for n, size in enumerate([0, 1, 2048, 2049, 700_000] * 2)
    ]
    with group_of(2, protocol=protocol, faults=LOSSY) as (network, (a, b)):
        order = sorted(range(len(sent)), key=lambda n: -sent[n][0])
        received = {n: np.empty_like(sent[n][1]) for n in order}
        steps = [
            lambda: [a.send(array, 1, tag) for tag, array in sent],
            lambda: [b.recv(received[n], 0, sent[n][0]) for n in order],
        ]
        works = steps[receiver_first]()
        network.run_for(1)
        assert not any(work.done() for work in works)
        assert {work.wait(1) for work in works + steps[not receiver_first]()} == {None, 0}
    for n, array in received.items():
        np.testing.assert_array_equal(array, sent[n][1])


def test_a_receive_from_anyone_names_the_sender():
    with group_of(4) as (_, group):
        for communicator in group[1:]:
            communicator.send(np.full(30_000, communicator.rank), 0, tag=7)
        array, senders = np.empty(30_000, int), set()
        for _ in range(3):
            senders.add(sender := group[0].recv(array, tag=7).wait(1))
            assert (array == sender).all()
        assert senders == {1, 2, 3}


def test_a_message_that_nobody_has_asked_for_holds_up_no_collective():
    with group_of(2) as (_, group):
        sending = group[0].send(np.ones(4 << 20), 1)
        assert on_all(group, lambda c: c.all_reduce(np.ones(3)))[1].tolist() == [2, 2, 2]
        assert not sending.done()


@pytest.mark.parametrize(
    ("array", "words"), [(np.ones(4), "4 float64"), (np.ones(3, int), "3 int")]
)
def test_a_wrong_size_or_type_is_an_error_at_both_ends(array, words):
    with group_of(2) as (_, (a, b)):
        for work in (a.send(np.ones(3), 1, tag=-5), b.recv(array, 0, tag=-5)):
            text = f"rank 0 sent 3 float64 with tag -5, and rank 1 expected {words}"
            with pytest.raises(plait.CollectiveMismatchError, match=text):
                work.wait(1)


@pytest.mark.parametrize("dtype", ["M8[s]", ">f8", "u1"])
def test_types_that_travel_as_bytes_must_agree_too(dtype):
    with group_of(2) as (_, (a, b)):
        sent, received = np.arange(3, dtype="c8"), np.empty(3, "c8")
        a.send(sent, 1)
        b.recv(received).wait(1)
        assert (received == sent).all()
        for work in (a.send(sent, 1), b.recv(received.view(dtype))):
            with pytest.raises(plait.CollectiveMismatchError, match="sent 24 bytes of a special"):
                work.wait(1)


@pytest.mark.usefixtures("short_slices")
def test_a_receiver_may_leave_at_once_though_its_own_send_has_filled_the_lane():
    with group_of(2) as (_, (a, b)):
        long = np.ones(8 * SLICE - 64, np.uint8)  # with its offer, all that the lane holds
        works = a.send(np.ones(3), 1), a.recv(np.empty_like(long))
        b.send(long, 0).wait(1)
        b.recv(np.empty(3)).wait(1)
        b.close()
        assert [work.wait(1) for work in works] == [None, 1]


def test_ranks_as_coroutines():
    async def relay(communicator):
        rank, token = communicator.rank, np.zeros(1)
        if rank:
            await communicator.recv(token, rank - 1)
        if rank < 3:
            await communicator.send(token + 1, rank + 1)
        return (await communicator.all_reduce(token))[0]

    with group_of(4) as (network, group):
        assert network.run(*map(relay, group)) == [6] * 4


@pytest.mark.slow
def test_sends_that_nobody_asks_for_are_not_kept_without_limit():
    with group_of(2) as (_, (a, b)):
        nothing, waiting = np.empty(0), b.recv(np.empty(1), 0, tag=1)
        for _ in range(2**16 + 1):
            a.send(nothing, 1)
        with pytest.raises(plait.CollectiveError, match="rank 0 is too many sends ahead"):
            waiting.wait(5)
