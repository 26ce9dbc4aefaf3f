"""Without the token, a caller gets a random challenge and a refusal, from every listener."""

import contextlib
import ipaddress
import logging
import os
import select
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psutil
import pytest

import plait
from plait.perf.initiator import initiate
from plait.perf.job import Job
from plait.transport import messages
from plait.transport.channels import TcpChannel
from plait.transport.reception import MAX_STRANGERS
from tests.files.conftest import Ends
from tests.files.support import build, started
from tests.support import eventually, noise

REFUSAL = {"refused": "the token is wrong; both ends need the same PLAIT_TOKEN", "mismatch": True}


class Victim(NamedTuple):
    process: psutil.Process
    be_served: Callable[[], object]
    """As an honest peer. True if that went well."""


@pytest.fixture
def listen(endpoint, port):
    victim = endpoint(timeout=600)
    victim.register(bytearray(8), "weights")
    victim.listen(port)
    return Victim(psutil.Process(), lambda: endpoint().connect(port).region("weights").size == 8)


@pytest.fixture
def rendezvous(port, protocol, launcher):
    def join(rank):
        with plait.join(port, rank, 2, protocol=protocol, timeout=60) as world:
            return world.barrier().wait(20) or True

    launcher(PLAIT_TOKEN="ours")
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(join, 0)
        yield Victim(psutil.Process(), lambda: join(1) and first.result())


@pytest.fixture
def command(port, protocol):

    with contextlib.ExitStack() as stack:

        def start(*words):
            flags = "--listen", port, "--protocol", protocol, "--timeout", 600
            running = started(*words, *flags, env=os.environ | {"PLAIT_TOKEN": "ours"})
            return psutil.Process(stack.enter_context(running).pid)

        yield start


@pytest.fixture
def recv(command, endpoint, port, tmp_path):
    ends, source = Ends(None, endpoint(), f"127.0.0.1:{port}"), build(tmp_path / "x", b"data")
    return Victim(command("recv", tmp_path / "home"), lambda: ends.send(source).committed)


@pytest.fixture
def perf(command, endpoint, port):
    def measure():
        near = endpoint()
        return initiate(near, near.connect(port), Job("latency", 8), 0.01)["verified"]

    return Victim(command("perf", "latency"), measure)


@contextlib.contextmanager
def calling(port):
    with contextlib.closing(TcpChannel("the victim", 60)) as channel:
        channel.dial([ipaddress.ip_address("127.0.0.1")], port)
        yield channel


def all_that_comes(channel):
    heard = []
    with contextlib.suppress(plait.SetupError):
        while True:
            heard.append(channel._receive())
    return heard


def overhear(port):
    """What an honest caller says and hears while it shows the token."""
    with calling(port) as channel:
        said, heard, send, receive = [], [], channel.send, channel.receive
        channel.send = lambda message: said.append(message) or send(message)
        channel.receive = lambda: heard.append(receive()) or heard[-1]
        channel.authenticate("ours", listening=False)
    return said, heard


def hung_up_on(sock):
    """Passes over the challenge."""
    with contextlib.suppress(BlockingIOError):
        while sock.recv(4096, socket.MSG_DONTWAIT):
            pass
        return True
    return False


@pytest.fixture
def crowd(port):
    """Opens connections that say no more than this, from a host of their own."""
    with contextlib.ExitStack() as stack:

        def call(count, words=b""):
            for _ in range(count):
                sock = socket.create_connection(("127.0.0.1", port), None, ("127.0.0.9", 0))
                stack.enter_context(sock).sendall(words)
                yield sock

        yield lambda *arguments: list(call(*arguments))


@pytest.mark.parametrize("listener", ["listen", "rendezvous", "recv", "perf"])
@pytest.mark.usefixtures("protocol")
def test_strangers_get_nothing_and_hold_up_nobody(request, listener, port, crowd):
    victim = request.getfixturevalue(listener)
    (challenge, proof), (their_challenge, their_proof) = overhear(port)
    tricks = {
        "replay": [challenge, proof],
        "reflect": [their_challenge, their_proof],
        "empty": [challenge, {"proof": ""}],
        "not ASCII": [{"challenge": "\ud800"}, {"proof": "é" * 64}],
        "skip the challenge": [{"protocol": "mrc", "rank": 1, "ranks": 2}],
        "skip the proof": [challenge, {"kind": "lookup", "name": "weights"}],
    }
    challenges = {their_challenge["challenge"]}
    for trick, words in tricks.items():
        with calling(port) as channel:
            for message in words:
                channel.send(message)
            first, *rest = all_that_comes(channel)
        assert (list(first), rest) == (["challenge"], [REFUSAL] * ("skip" not in trick)), trick
        challenges.add(first["challenge"])
    assert len(challenges) == 1 + len(tricks)

    threads, room = victim.process.num_threads(), MAX_STRANGERS + 2  # a rendezvous expects two
    callers = crowd(room) + crowd(room, messages.frame({"challenge": "x" * 60_000})[:-1])
    eventually(lambda: sum(map(hung_up_on, callers)) >= room)
    eventually(lambda: victim.process.num_threads() <= threads + room)
    assert victim.be_served()


@pytest.mark.parametrize("protocol", ["mrc"])
def test_a_crowd_displaces_only_its_own_and_cannot_fill_the_log(endpoint, port, crowd, caplog):
    endpoint(timeout=600).listen(port)
    with calling(port) as slow:
        callers = crowd(2 * MAX_STRANGERS)
        eventually(lambda: sum(map(hung_up_on, callers)) > MAX_STRANGERS)
        slow.authenticate("ours", listening=False)
        assert sum(record.levelno == logging.WARNING for record in caplog.records) == 100


@pytest.mark.parametrize("protocol", ["mrc"])
def test_an_honest_caller_that_is_displaced_calls_again(endpoint, port):
    """As some are when a whole cluster calls at once."""
    reception = endpoint(timeout=600).listen(port)._reception
    with contextlib.ExitStack() as stack:
        first, *_ = [stack.enter_context(calling(port)) for _ in range(MAX_STRANGERS + 1)]
        hang_up = select.poll()
        hang_up.register(first._socket, select.POLLRDHUP)
        assert hang_up.poll(20_000)
        first.authenticate("ours", listening=False)
        eventually(lambda: reception.admitted == 1)


@pytest.mark.parametrize("protocol", ["mrc"])
def test_a_stranger_that_drips_bytes_has_one_deadline(endpoint, port, crowd):
    endpoint(timeout=0.1).listen(port)
    [dripping] = crowd(1, b"\1\0\xff\xff")
    with pytest.raises(ConnectionError):
        eventually(lambda: not dripping.send(b" "))


@pytest.mark.parametrize("protocol", ["mrc"])
def test_a_listener_outlives_a_want_of_threads(endpoint, port, crowd, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    endpoint().listen(port)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        [unlucky] = crowd(1)
        eventually(lambda: hung_up_on(unlucky))
    assert endpoint().connect(port).pmtu


def test_a_listener_without_the_token_learns_nothing_of_its_caller(endpoint):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        attempt = pool.submit(endpoint().connect, server.getsockname())
        with contextlib.closing(TcpChannel("the caller", 20, server.accept()[0])) as channel:
            channel.send({"challenge": "0"})
            channel.send({"proof": "0" * 64})
            assert [list(message) for message in all_that_comes(channel)] == [
                ["challenge"],
                ["proof"],
                list(REFUSAL),
            ]
        assert isinstance(attempt.exception(), plait.MismatchError)


def test_a_strangers_packets_are_neither_placed_nor_answered(endpoint):
    """They are a real peer's, with the right queue pair, sequence number and key."""
    peer, victim, memory = endpoint(), endpoint(), bytearray(8)
    region = plait.RemoteRegion(victim.register(memory).key, 8)
    [theirs], [ours] = peer._station.attachments, victim._station.attachments
    victim.attach("127.0.0.1", qp=8, peer_qp=9, udp_port=theirs.port, source_ports=theirs.sources)
    with socket.socket(type=socket.SOCK_DGRAM) as stranger:
        stranger.bind(("127.0.0.9", 0))
        stranger.settimeout(20)
        misled = peer.attach("127.0.0.9", qp=9, peer_qp=8, udp_port=stranger.getsockname()[1])
        misled.write(noise(8), region)
        while noise(8) not in (packet := stranger.recv(9000)):
            pass
        peer.close(0)
        while select.select([stranger], [], [], 0)[0]:
            stranger.recv(9000)
        stranger.sendto(packet, ("127.0.0.1", ours.port))
        eventually(lambda: victim.stats().foreign)
        assert not select.select([stranger], [], [], 0)[0]
    assert (memory, victim.stats().planes[0].packets_sent) == (bytes(8), 0)
