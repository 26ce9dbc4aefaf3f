import socket
from functools import partial

import numpy as np
import psutil
import pytest

import plait
from plait.collectives.launchers import Place
from plait.collectives.rendezvous import rendezvous
from tests.support import BOTH_PROTOCOLS, eventually, together

pytestmark = pytest.mark.usefixtures("launcher")


def total(port, rank, ranks, **options):
    with plait.join(port, rank, ranks, **{"timeout": 20} | options) as world:
        return world.all_reduce(np.array([rank + 1])).wait(20).item()


def attend(port, rank, ranks, work=lambda store: "met", token=None, timeout=20):
    with rendezvous(Place("127.0.0.1", port, rank, ranks), token, timeout) as store:
        return work(store)


def wait_for_ever(store):
    eventually(lambda: store.get("never set"))


@BOTH_PROTOCOLS
def test_ranks_join_twice_at_one_address_and_leave_no_socket(port, protocol):
    def twice(rank):
        return [total(port, rank, 3, protocol=protocol) for _ in range(2)]

    before = psutil.Process().num_fds()
    assert together(*(partial(twice, rank) for rank in (2, 1, 0))) == [[6, 6]] * 3
    eventually(lambda: psutil.Process().num_fds() <= before)


def test_one_rank_needs_no_address():
    assert total(None, 0, 1) == 1


def test_any_bytes_pass_through_the_store(port):
    def swap(rank, store):
        store.set(f"from {rank}", bytes(range(rank, 256)))
        eventually(lambda: store.get(f"from {1 - rank}"))
        return store.get(f"from {1 - rank}"), store.get("unset")

    results = together(*(partial(attend, port, rank, 2, partial(swap, rank)) for rank in (0, 1)))
    assert results == [(bytes(range(1, 256)), None), (bytes(range(256)), None)]


@pytest.mark.parametrize("timeouts", [(1, 20), (20, 1)])
def test_ranks_that_never_come_are_named_to_all(port, timeouts):
    calls = (partial(attend, port, r, 4, timeout=t) for r, t in zip((0, 2), timeouts, strict=True))
    for error in together(*calls):
        assert isinstance(error, plait.SetupError)
        assert f"ranks 1 and 3 did not come to 127.0.0.1:{port} within 1 s" in str(error)


def test_an_absent_rank_0_is_named(port):
    with pytest.raises(plait.SetupError, match=f"cannot reach rank 0 at 127.0.0.1:{port}"):
        plait.join(port, 1, 2, timeout=0.1)


@pytest.mark.parametrize("culprit", [0, 2])
def test_one_ranks_bad_plane_fails_the_others_with_its_cause(port, culprit):
    planes = {culprit: "nowhere0"}
    errors = together(*(partial(total, port, r, 3, planes=planes.get(r)) for r in range(3)))
    assert isinstance(errors.pop(culprit), plait.ConfigError)
    for error in errors:
        assert str(error).startswith(f"rank {culprit} failed: no interface or address 'nowhere0'")


def test_a_rank_that_leaves_is_named(port):
    works = wait_for_ever, lambda store: 1 / 0, wait_for_ever
    first, _, last = together(*(partial(attend, port, r, 3, w) for r, w in enumerate(works)))
    assert str(first) == str(last) == "rank 1 hung up during set-up"


@pytest.mark.parametrize(
    ("places", "cause"),
    [
        ([(0, 3), (1, 3), (1, 3)], "two processes have rank 1"),
        ([(0, 2), (1, 3)], "rank 1 expects 3 ranks, and rank 0 expects 2"),
    ],
)
def test_ranks_that_disagree_are_all_told(port, places, cause):
    for error in together(*(partial(attend, port, *place) for place in places)):
        assert cause in str(error)


def test_strangers_neither_join_nor_delay_the_job(port):
    def rank_1():
        with pytest.raises(plait.MismatchError, match="the token is wrong"):
            attend(port, 1, 2, token="other")
        with (
            socket.create_connection(("127.0.0.1", port)),
            socket.create_connection(("127.0.0.1", port)) as browser,
        ):
            browser.sendall(b"GET / HTTP/1.1\r\n\r\n")
            return attend(port, 1, 2, token="ours")

    assert together(partial(attend, port, 0, 2, token="ours"), rank_1) == ["met", "met"]


def test_a_busy_port_is_named():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        pytest.raises(plait.ConfigError, match="the port is in use"),
    ):
        plait.join(server.getsockname(), 0, 2)


@pytest.mark.parametrize("options", [{"protocol": "tcp"}, {"timeout": -1}])
def test_bad_arguments_do_not_wait_for_the_others(port, options):
    with pytest.raises(plait.ConfigError, match=next(iter(options))):
        plait.join(port, 0, 2, **options)
