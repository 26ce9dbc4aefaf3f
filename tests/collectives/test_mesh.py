"""A rank that does not keep to the rules of a group's connections. On virtual time."""

import pytest

import plait
from plait import _core
from plait.collectives import mesh
from plait.collectives.group import Group
from plait.sim import Network
from plait.transport.connection import MAX_UNREAD
from tests.collectives.groups import group_of


@pytest.mark.parametrize("message", [{"protocol": 1}, {"ranks": "two"}, {"verify": 3}])
def test_a_rank_whose_greeting_cannot_be_read_is_named(message):
    with Network({"hosts": 2}) as network:
        station = network.endpoint(0)._station
        end = mesh._StoreEnd(None, "rank 0", "rank 1", 1, station)
        rounds = Group(station, 0, 2, None, "none").connect({1: end})
        next(rounds)
        with pytest.raises(plait.MismatchError, match="rank 1 is no plait"):
            rounds.send({1: message})


def test_a_rank_cannot_pile_up_immediates_that_nobody_takes():
    with group_of(2) as (network, group):
        connection = group[1]._group.mesh.connections[0]
        for _ in range(MAX_UNREAD + 1):
            connection._station.driver.post(connection._qp, _core.Buffer(b""), 0, 0, 0, 0, 0, None)
        network.run_for(0.1)
        assert "too many immediates" in str(group[0]._group.mesh.connections[1]._failure)
        with pytest.raises(plait.RankLostError):
            group[0].barrier().wait(1)
