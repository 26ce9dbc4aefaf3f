"""SIGSTOP and SIGCONT. Sleeps here are the stops themselves, and only their least length counts."""

import contextlib
import signal
import time

import psutil
import pytest

import plait
from tests.lifecycle.programs import finish, program
from tests.support import BOTH_PROTOCOLS, eventually, noise

pytestmark = BOTH_PROTOCOLS
SIZE, TIMEOUT = 1 << 20, 2


@contextlib.contextmanager
def stopped(child):
    child.send_signal(signal.SIGSTOP)
    eventually(lambda: psutil.Process(child.pid).status() == psutil.STATUS_STOPPED)
    yield
    child.send_signal(signal.SIGCONT)


def check_writes(protocol, port, timeout):
    """Connects again when it has lost its peer."""
    endpoint, memory = plait.Endpoint(protocol=protocol, timeout=timeout), bytearray(SIZE)
    endpoint.register(memory, "memory")
    while True:
        try:
            seed = endpoint.connect(port, 60).next_immediate().wait(60)
        except plait.PeerLostError:
            print("lost")
        else:
            return print(memory == noise(SIZE, seed))


def test_a_stop_within_the_timeout_costs_only_time(endpoint, protocol):
    listener = endpoint(timeout=60).listen()
    with program(check_writes, protocol, listener.address[1], 60) as child:
        peer = listener.accept(60)
        region = peer.region("memory")
        with stopped(child):
            write = peer.write(noise(SIZE, 5), region, immediate=5)
            with pytest.raises(plait.WaitTimeoutError):
                write.wait(0.3)
        write.wait(60)
        assert finish(child) == (0, "True\n", "")


def test_after_a_longer_stop_both_ends_know_and_can_connect_again(endpoint, protocol):
    listener = endpoint(timeout=TIMEOUT).listen()
    with program(check_writes, protocol, listener.address[1], TIMEOUT) as child:
        peer = listener.accept(60)
        region = peer.region("memory")
        with stopped(child), pytest.raises(plait.PeerLostError, match=peer.peer):
            peer.write(noise(SIZE), region).wait(60)
        listener.accept(60).write(noise(SIZE, 6), region, immediate=6)
        assert finish(child) == (0, "lost\nTrue\n", "")


def write_across_a_stop(protocol):
    a, b = (plait.Endpoint(protocol=protocol, timeout=TIMEOUT) for _ in range(2))
    b.register(memory := bytearray(SIZE), "memory")
    peer = a.connect(b.listen().address)
    region = peer.region("memory")
    b.inject(plait.Faults(cut=[0]))  # so that no acknowledgment is waiting when it wakes
    write = peer.write(data := noise(SIZE), region)
    signal.raise_signal(signal.SIGSTOP)
    b.inject(plait.Faults())
    write.wait(60)
    print(memory == data)


def test_a_process_does_not_blame_its_peer_for_its_own_stop(protocol):
    """As when a whole job is suspended."""
    with program(write_across_a_stop, protocol) as child:
        eventually(lambda: psutil.Process(child.pid).status() == psutil.STATUS_STOPPED, 60)
        with stopped(child):
            time.sleep(TIMEOUT)
        assert finish(child) == (0, "True\n", "")
