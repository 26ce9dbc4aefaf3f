"""The socket driver, against a peer played by plain sockets."""

import ipaddress
import socket
import struct
import time

import psutil
import pytest

import plait
from plait.transport.sockets import Attachment
from tests.support import eventually, noise

UDP_SEGMENT = 103


@pytest.fixture
def raw():
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.bind(("127.0.0.1", 0))
        yield sock


def aim(raw, target, *, known):
    raw.connect(("127.0.0.1", target.stats().planes[0].udp_port))
    if known:
        port = raw.getsockname()[1]
        target._station.reserve((Attachment(ipaddress.ip_address("127.0.0.1"), port, port, 1),))


def test_datagrams_from_strangers_are_counted_and_dropped(pair, raw):
    p = pair()
    memory, region = p.target(2)
    aim(raw, p.b, known=False)
    for size in (0, 5, 100, 60_000):
        raw.send(noise(size))
    p.to_b.write(b"ok", region).wait()
    assert (p.b.stats().foreign, memory) == (4, b"ok")


def test_short_and_corrupt_datagrams_are_counted_and_dropped(endpoint, raw):
    target = endpoint()
    aim(raw, target, known=True)
    write_only = struct.pack("!BBHII", 0xCA, 0, 0xFFFF, 300, 0) + bytes(24)
    for datagram in (b"", write_only[:11], write_only[:30], write_only):
        raw.send(datagram)
    eventually(lambda: target.stats().planes[0].packets_received == 4)
    assert (target.stats().malformed, target.stats().corrupt) == (3, 1)


def test_packets_for_a_connection_that_is_gone_are_counted_as_stale(pair):
    p = pair()
    memory, region = p.target(1)
    p.a.connect(p.b.listen().address)  # keeps a known to b
    p.to_a._release()
    p.to_b.write(b"x", region)
    eventually(lambda: p.b.stats().stale > 0)
    assert memory == b"\0"


def test_the_same_packets_are_lost_however_they_were_batched(endpoint, raw):
    def drops(batch, offload, seed=5):
        target, history = endpoint(faults=plait.Faults(loss=0.3, seed=seed), offload=offload), []
        aim(raw, target, known=False)
        raw.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 100)
        for sent in range(30, 301, 30):
            for _ in range(30 // batch):
                raw.send(bytes(100 * batch))
            eventually(lambda sent=sent: target.stats().planes[0].packets_received == sent)
            history.append(target.stats().planes[0].injected_drops)
        return history

    assert drops(1, True) == drops(30, True) == drops(15, False) != drops(1, True, seed=6)
    assert 60 < drops(1, True)[-1] < 120


def test_an_overflowing_socket_is_counted(endpoint, raw):
    target = endpoint(socket_buffer=16 << 10)
    aim(raw, target, known=False)
    raw.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 1000)

    def flood():
        for _ in range(100):
            raw.send(bytes(60_000))
        return target.stats().planes[0].overflows

    eventually(flood)
    assert target.stats().foreign > 0


def test_an_idle_endpoint_is_never_scheduled(pair):
    p = pair(planes=4)
    _, region = p.target(1 << 20)
    p.to_b.write(noise(1 << 20), region).wait()

    def wake_ups():
        tasks = [psutil.Process(thread.id) for thread in psutil.Process().threads()]
        ours = [task for task in tasks if task.name() == "plait-progress"]
        assert len(ours) == 2
        return [(task.num_ctx_switches(), task.status()) for task in ours]

    def slept_through():
        before = wake_ups()
        time.sleep(0.5)
        return before == wake_ups() and all(state == psutil.STATUS_SLEEPING for _, state in before)

    eventually(slept_through)
