"""`verified` must be able to be false."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import plait
from plait.perf.initiator import initiate
from plait.perf.job import Job
from plait.perf.pattern import Walk
from plait.perf.responder import respond


def measure(p, job):
    with ThreadPoolExecutor(1) as pool:
        theirs = pool.submit(respond, p.b, p.to_a)
        ours = initiate(p.a, p.to_b, job, seconds=0.05)
    return ours, theirs.result()


def tamper(monkeypatch, connection, change):
    """Changes the data of the connection's first write, as a fault beyond the CRC's reach would."""
    write = plait.Connection.write

    def tampered(self, data, *arguments, immediate):
        if self is connection and immediate == 0 and len(data):
            data = change(bytearray(data))
        return write(self, data, *arguments, immediate=immediate)

    monkeypatch.setattr(plait.Connection, "write", tampered)


def flip(index):
    def change(data):
        data[index] ^= 1
        return data

    return change


@pytest.mark.parametrize("test", ["write", "latency"])
@pytest.mark.parametrize("size", [1, 9, 4097, 100_000])
def test_an_honest_run_is_verified(pair, test, size):
    ours, theirs = measure(pair(planes=2), Job(test, size, loss=0.02))
    assert ours["verified"]
    assert theirs["verified"]
    assert ours["messages"] == theirs["messages"] > 0


@pytest.mark.parametrize("change", [flip(0), flip(4096), flip(8192), lambda data: data[:8192]])
def test_a_wrong_or_missing_packet_is_caught_as_it_arrives(pair, monkeypatch, change):
    p = pair()
    monkeypatch.setattr(Walk, "holds_all", lambda *_: True)
    tamper(monkeypatch, p.to_b, change)
    ours, theirs = measure(p, Job("write", 8195))
    assert not ours["verified"]
    assert not theirs["verified"]


def test_a_wrong_echo_is_caught(pair, monkeypatch):
    p = pair()
    tamper(monkeypatch, p.to_a, flip(0))
    assert not measure(p, Job("latency", 8))[0]["verified"]


def test_a_wrong_byte_between_stamps_is_caught_at_the_end(pair, monkeypatch):
    p = pair()
    tamper(monkeypatch, p.to_b, flip(20))
    assert not measure(p, Job("write", 32))[0]["verified"]


def test_the_previous_message_in_a_slot_does_not_pass_for_the_next():
    walk = Walk(16 << 20, 4096, filled=True)
    for message in range(walk.slots):
        walk.stamp(message)
    assert walk.holds(0)
    assert walk.holds_all(walk.slots)
    assert not walk.holds(walk.slots)
    assert not walk.holds_all(walk.slots + 1)
    assert not walk.holds_all(walk.slots - 1)
