"""A rank cannot make another's executor hold memory without bound. On virtual time."""

import numpy as np
import pytest

import plait
from plait import _core
from plait.collectives import mesh
from tests.collectives.groups import group_of
from tests.trust.rogues import post

RECEIPT, REQUEST = 1, 3  # the purposes of an immediate, in core/engine/executor/mesh.cpp
BYTE = np.zeros(1, np.uint8)
GARBLED = "rank 0 could not follow what rank 1 did"


@pytest.fixture
def ranks(monkeypatch):
    """On MRC, whose first window lets a deaf rogue say enough."""
    monkeypatch.setattr(mesh, "_LONGEST_SLICE", mesh._SHORTEST_SLICE)
    with group_of(2) as (network, (victim, rogue)):
        yield network, victim, rogue


def forge(network, rogue, purpose, value):
    """Says it about the lane of sends, which follows those of collectives."""
    links = rogue._group.mesh
    immediate = purpose << 29 | links.geometry.lanes << 24 | value
    post(links.connections[0], b"", links.peers[0].peer_key, immediate=immediate)
    network.run_for(1e-5)


def go_deaf(rogue):
    always = {"start": 0, "end": 10**10, "source": None, "planes": 0b11, "share": 1}
    rogue._group._station.driver.add_mishap(_core.Mishap.lose, **always, longest_delay=1, seed=0)


def test_sends_that_nobody_asks_for_are_few(ranks):
    network, victim, rogue = ranks
    waiting = victim.recv(BYTE.copy(), tag=1)
    for _ in range(65_536):
        rogue.send(BYTE, 0)
    network.run_for(0.1)
    assert not waiting.done()
    rogue.send(BYTE, 0)
    with pytest.raises(plait.CollectiveError, match="rank 1 is too many sends ahead"):
        waiting.wait(1)


def test_a_message_is_repeated_only_three_times(ranks):
    network, victim, rogue = ranks
    sending = victim.send(BYTE, 1)
    go_deaf(rogue)
    for _ in range(3):
        forge(network, rogue, REQUEST, 0)
    assert not sending.done()
    forge(network, rogue, REQUEST, 0)
    with pytest.raises(plait.CollectiveError, match=GARBLED):
        sending.wait(1)
    assert victim.stats().resent == {1: 3}


def test_a_rank_cannot_give_room_for_writes_that_it_never_acknowledges(ranks):
    network, victim, rogue = ranks
    geometry = victim._group.mesh.geometry
    most, room = 2 * geometry.size // 64, 2000  # a short message takes one unit of 64 bytes
    go_deaf(rogue)
    sending = [victim.send(BYTE, 1) for _ in range(most + 1)]
    for _ in range(most // room):
        assert not sending[0].done()
        forge(network, rogue, RECEIPT, room << 6)
    with pytest.raises(plait.CollectiveError, match=GARBLED):
        sending[0].wait(1)
