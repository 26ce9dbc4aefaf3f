"""What ends a connection, and which write takes the blame."""

import pytest

from plait import _core
from plait._core import Status
from plait.profiles import MILLISECOND, SECOND, Profile
from tests.protocol.host import KEY
from tests.protocol.network import Network, Plane
from tests.protocol.packets import Op, Packet, Reason, Syndrome, only
from tests.protocol.script import PMTU, Script, message, write

SIZE = 1 << 16  # of the script's region
FULL = b"x" * PMTU


def outcome(replies):
    (ack,) = only(Op.ACK, replies)
    return ack["syndrome msn"]


@pytest.mark.parametrize(
    "packet",
    [
        *(Packet(opcode, bytes(28), psn=100) for opcode in (0xC4, 0xCC, 0xD3, 0xDF, 0x0A)),
        write(100, FULL + b"x"),
        write(100, length=5),
        write(100, opcode=Op.FIRST, length=2 * PMTU),
        write(100, FULL, opcode=Op.FIRST),
        write(100, opcode=Op.MIDDLE, length=3 * PMTU),
        write(100, b"", opcode=Op.LAST, length=2 * PMTU),
    ],
)
def test_an_unknown_opcode_or_a_wrong_length_is_an_invalid_request(packet):
    script = Script()
    assert outcome(script.send(packet)) == (Syndrome.INVALID_REQUEST, 0)
    assert script.host.failures == [Status.peer_invalid_request]
    assert not any(script.memory)


@pytest.mark.parametrize(
    "packets",
    [
        [write(100, key=KEY + 1)],
        [write(100, address=SIZE - 3)],
        [write(100, address=2**64 - 2)],
        message(100, FULL * 3, key=KEY + 1)[::-1],
        message(100, FULL * 3, address=SIZE - 2 * PMTU),
        message(100, FULL * 2, address=SIZE - PMTU)[::-1],
        message(100, FULL * 2, address=-PMTU)[::-1],
    ],
)
def test_a_bad_key_or_range_writes_nothing(packets):
    script = Script()
    replies = [reply for packet in packets for reply in script.send(packet)]
    assert only(Op.ACK, replies)[0]["syndrome msn"] == (Syndrome.REMOTE_ACCESS, 0)
    assert script.host.failures == [Status.peer_access]
    assert not any(script.memory)


def test_a_write_may_end_at_the_last_byte_and_an_empty_one_needs_no_key():
    script = Script()
    assert outcome(script.send(write(100, address=SIZE - 4))) == (Syndrome.ACK, 1)
    assert outcome(script.send(write(101, b"", key=0))) == (Syndrome.ACK, 2)
    assert script.memory.endswith(b"data")


def test_a_key_works_only_for_its_connection_and_until_it_is_revoked():
    script = Script()
    script.host.register(4, key=7, only_qp=script.qp + 1)
    assert outcome(script.send(write(100, key=7))) == (Syndrome.REMOTE_ACCESS, 0)

    script = Script()
    script.host.register(4, key=7, only_qp=script.qp)
    assert outcome(script.send(write(100, key=7))) == (Syndrome.ACK, 1)
    script.driver.remove_region(7)
    assert outcome(script.send(write(101, key=7))) == (Syndrome.REMOTE_ACCESS, 1)


def test_a_nak_waits_for_earlier_messages_and_is_repeated_on_request():
    script = Script()
    assert script.send(write(101, key=0)) == []
    assert script.send(write(102, b"late", address=4, immediate=1, rqmsn=1)) == []
    for packet in (write(100), write(101, key=0, rtx=1), Packet(Op.PROBE)):
        assert outcome(script.send(packet)) == (Syndrome.REMOTE_ACCESS, 1)
    assert script.memory.rstrip(b"\0") == b"data"
    assert (script.host.immediates, script.host.failures) == ([], [Status.peer_access])


def test_too_many_immediates_in_flight_are_an_invalid_request():
    script = Script(Profile.spec(max_immediates=2))
    for n in (1, 2, 3):
        script.send(write(100 + n, immediate=n, rqmsn=n))
    assert outcome(script.send(write(100))) == (Syndrome.INVALID_REQUEST, 3)
    assert script.host.immediates == [1, 2]


def test_an_immediate_with_no_receive_posted_is_an_operational_error():
    script = Script(receives=1)
    assert outcome(script.send(write(100, immediate=1, rqmsn=1))) == (Syndrome.ACK, 1)
    assert outcome(script.send(write(101, immediate=2, rqmsn=2))) == (Syndrome.REMOTE_OPERATION, 1)
    assert (script.host.immediates, script.host.failures) == ([1], [Status.peer_overrun])


@pytest.mark.parametrize(
    ("syndrome", "status"),
    [
        (Syndrome.INVALID_REQUEST, Status.invalid_request),
        (Syndrome.REMOTE_ACCESS, Status.remote_access),
        (Syndrome.REMOTE_OPERATION, Status.remote_operation),
    ],
)
def test_a_nak_fails_one_write_even_after_its_sack_and_flushes_the_rest(syndrome, status):
    script = Script()
    for packet in script.post(4) + script.post(4) + script.post(4):
        script.sack(packet)
    script.ack(102, 1, syndrome)
    assert script.post(4) + script.wait(SECOND) == []
    assert script.host.completions == list(enumerate([Status.ok, status, *[Status.flushed] * 2]))
    assert script.host.failures == [status]


@pytest.mark.parametrize("syndrome", [0x20, 0x60])
def test_rnr_and_sequence_naks_do_not_exist(syndrome):
    script = Script()
    script.post(4)
    script.ack(100, 1, syndrome)
    assert (script.host.completions, script.drops) == ([], {"stale": 1})


def test_an_unexpected_event_nack_ends_the_connection():
    script = Script()
    assert script.nack(script.post(4)[0], Reason.UNEXP_EVENT) == []
    assert script.host.completions == [(0, Status.remote_operation)]


def test_a_connection_that_failed_locally_answers_with_unexpected_event():
    script = Script()
    script.driver.fail(script.qp, Status.closed)
    assert script.send(write(100))[0]["opcode reason"] == (Op.NACK, Reason.UNEXP_EVENT)
    assert not any(script.memory)


def test_disconnecting_reports_every_write_and_leaves_nothing_behind():
    script = Script(planes=2)
    script.post(4)
    script.host.write(script.peer, b"unsent", token=1)
    script.driver.disconnect(script.qp)
    assert script.pull() == []
    assert script.host.completions == [(0, Status.closed), (1, Status.closed)]
    assert script.driver.deadline == _core.NEVER


@pytest.mark.parametrize("profile", [Profile.spec, Profile.host])
@pytest.mark.parametrize("rtts", [[12_000, 12_000], [0, 0]], ids=["was up", "never up"])
def test_a_silent_peer_fails_every_write_at_the_deadline(profile, rtts):
    script = Script(profile(), planes=2, rtts=rtts, give_up_after=50 * MILLISECOND)
    script.wait(SECOND)  # idle time does not count
    script.post(3 * PMTU)
    script.post(4)
    script.wait(50 * MILLISECOND - 1)
    assert script.host.completions == []
    script.wait(1)
    assert script.host.completions == [(0, Status.peer_silent), (1, Status.peer_silent)]
    assert script.host.failures == [Status.peer_silent]
    assert script.wait(SECOND) == []


@pytest.mark.parametrize("profile", [Profile.spec, Profile.host])
@pytest.mark.parametrize("seed", range(10))
def test_exactly_the_faulty_write_fails_however_much_is_lost(profile, seed):
    planes = [Plane(loss=0.2, delay=delay) for delay in (2000, 9000)]
    network = Network(planes, [profile()] * 2, seed=seed)
    a, b = network.hosts
    network.connect(a, b)
    b.register(SIZE)
    for token in range(6):
        a.write(b, FULL * 9, key=KEY + (token == 3), immediate=token, token=token)
    assert network.run(10 * SECOND, lambda: a.failures)
    statuses = [Status.ok] * 3 + [Status.remote_access] + [Status.flushed] * 2
    assert a.completions == list(enumerate(statuses))
    assert b.immediates == [0, 1, 2]
