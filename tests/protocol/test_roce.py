"""RoCEv2's wire format and reliability, packet by packet."""

import random
import struct

import pytest
from scapy.contrib.roce import AETH, BTH, cnp
from scapy.layers.inet import IP, UDP

from plait import _core
from plait._core import Status, TrafficClass
from plait.errors import ConfigError
from plait.profiles import MICROSECOND
from plait.sim.roce import Nic
from tests.protocol import packets
from tests.protocol.host import KEY
from tests.protocol.roce_pair import (
    ACK,
    FIRST,
    LAST,
    LAST_IMMEDIATE,
    MIDDLE,
    NOT_READY,
    ONLY,
    ONLY_IMMEDIATE,
    PMTU,
    POSITIVE,
    SEQUENCE_ERROR,
    TIMEOUT,
    Pair,
    answers,
    bth,
    psns,
    untimed,
)
from tests.protocol.script import Script

DATA = random.Random(1).randbytes(8 * PMTU)
DONE = [(None, Status.ok)]
QP_A, QP_B = 0x1002, 0x2001


def by_scapy(datagram, layers):
    """The UDP payload that Scapy makes of `layers` on this datagram's way, iCRC included."""
    source, destination = (f"10.0.0.{node}" for node in (datagram.source, datagram.destination))
    ip = IP(src=source, dst=destination, id=0, flags="DF")
    return bytes(ip / UDP(sport=datagram.source_port, dport=4791) / layers)[28:]


def request(layers):
    datagram = _core.Datagram()
    datagram.source, datagram.destination, datagram.source_port = 1, 2, 50000
    datagram.data = by_scapy(datagram, layers)
    return datagram


def reth(size, address=0, key=KEY):
    return struct.pack(">QII", address, key, size)


def test_writes_acks_and_cnps_are_byte_for_byte_what_scapy_builds():
    pair, data = Pair(), DATA[: 2 * PMTU + 5]
    pair.post_receives(2)
    sent = pair.post(data, address=64, immediate=0x01020304)
    sent += pair.post(b"four") + pair.post(b"", immediate=7)
    expected = [
        BTH(opcode=FIRST, psn=100) / (reth(len(data), 64) + data[:PMTU]),
        BTH(opcode=MIDDLE, psn=101) / data[PMTU:-5],
        BTH(opcode=LAST_IMMEDIATE, psn=102, ackreq=1, padcount=3)
        / (b"\1\2\3\4" + data[-5:] + bytes(3)),
        BTH(opcode=ONLY, psn=103, ackreq=1) / (reth(4) + b"four"),
        BTH(opcode=ONLY_IMMEDIATE, psn=104, ackreq=1) / (reth(0) + b"\0\0\0\7"),
    ]
    for datagram, layers in zip(sent, expected, strict=True):
        layers.dqpn = QP_B
        assert datagram.data == by_scapy(datagram, layers)
        assert datagram.traffic_class == TrafficClass.no_trim

    sent[0].congested = True
    replies = pair.b.take(sent)
    acks = [
        BTH(opcode=ACK, dqpn=QP_A, psn=101 + msn) / AETH(syndrome=POSITIVE, msn=msn)
        for msn in (1, 2, 3)
    ]
    for datagram, layers in zip(replies, [cnp(QP_A), *acks], strict=True):
        assert datagram.data == by_scapy(datagram, layers)
        assert datagram.traffic_class == TrafficClass.control
    assert pair.memory[64 : 64 + len(data)] == data
    assert pair.b.immediates == [0x01020304, 7]


@pytest.mark.parametrize("opcode", [FIRST, ONLY, ACK, 0x81])
def test_an_mrc_engine_refuses_roce(opcode):
    script = Script()
    replies = script.send(packets.Packet(opcode, reth(4) + b"four", psn=100))
    assert replies[-1].syndrome == packets.Syndrome.INVALID_REQUEST
    assert not any(script.memory)


def test_a_roce_engine_drops_mrc():
    pair = Pair()
    assert not pair.b.take([request(BTH(opcode=0xCA, dqpn=QP_B, psn=100) / bytes(20))])
    assert pair.b.driver.drops().malformed == 1


def test_a_queue_pair_keeps_to_one_plane_and_one_source_port():
    pair = Pair(planes=4)
    sent = pair.post(DATA)
    assert {(d.port, d.source_port) for d in sent} == {(QP_A % 4, sent[0].source_port)}
    assert {d.port for d in pair.b.take(sent)} == {QP_A % 4}
    assert [plane.bytes for plane in pair.stats.planes] == [0, 0, len(DATA), 0]


@pytest.mark.parametrize(
    ("interval", "acked"), [(1, range(100, 108)), (3, [102, 105, 107]), (64, [107])]
)
def test_acks_are_coalesced(interval, acked):
    pair = Pair(ack_interval=interval)
    assert answers(pair.b.take(pair.post(DATA))) == [(POSITIVE, psn) for psn in acked]


@pytest.mark.parametrize("first", [100, packets.PSNS - 2, packets.PSNS - 5])
def test_each_gap_draws_one_nak_and_the_sender_goes_back_to_it(first):
    pair = Pair(first_psn=first)
    numbers = [(first + i) % packets.PSNS for i in range(8)]
    sent = pair.post(DATA)
    assert psns(sent) == numbers

    nak = pair.b.take(sent[:2] + sent[3:])
    assert answers(nak) == [(SEQUENCE_ERROR, numbers[2])]
    assert not any(pair.memory[2 * PMTU :])
    again = pair.a.take(nak)
    assert [d.data for d in again] == [d.data for d in sent[2:]]

    replies = pair.b.take(again[:3] + again[4:])
    assert answers(replies) == [(POSITIVE, numbers[3]), (SEQUENCE_ERROR, numbers[5])]
    pair.exchange(pair.a.take(replies))
    assert pair.a.completions == DONE
    assert pair.memory[: len(DATA)] == DATA
    stats = pair.stats
    assert (stats.planes[0].packets, stats.planes[0].retransmits) == (17, 9)
    assert (stats.nacks, stats.timeouts) == (2, 0)


@pytest.mark.parametrize(
    ("lost_packet", "lost_reply", "resent_from"),
    [(7, None, 104), (None, 1, 104), (1, 0, 100)],
    ids=["last packet", "last ACK", "NAK"],
)
def test_the_timer_repairs_what_draws_no_answer(lost_packet, lost_reply, resent_from):
    pair = Pair()
    pair.post_receives(2)
    sent = pair.post(DATA, immediate=9)
    replies = pair.b.take(d for i, d in enumerate(sent) if i != lost_packet)
    assert not pair.a.take(d for i, d in enumerate(replies) if i != lost_reply)
    assert not pair.a.wait(TIMEOUT - 1)
    assert not pair.a.completions

    again = untimed(pair.a.wait(1))
    assert psns(again) == list(range(resent_from, 108))
    pair.exchange(again)
    assert (pair.a.completions, pair.b.immediates) == (DONE, [9])
    assert pair.memory[: len(DATA)] == DATA
    assert not pair.a.wait(10 * TIMEOUT)


def test_a_late_ack_spares_the_packets_that_were_about_to_be_resent():
    pair = Pair()
    acks = pair.b.take(pair.post(DATA) + pair.post(DATA))
    pair.a.wait(TIMEOUT, paused=True)
    assert psns(pair.a.take(acks[:3])) == [112, 113, 114, 115]
    assert pair.a.completions == DONE


def test_a_stale_nak_is_ignored():
    pair = Pair()
    sent = pair.post(DATA)
    nak = pair.b.take(sent[1:2])
    assert not pair.a.take(pair.b.take(sent[:4]) + nak)


def test_retries_run_out_only_without_progress():
    pair = Pair(retries=2)
    sent = pair.post(DATA) + pair.post(DATA)
    assert len(pair.a.wait(2 * TIMEOUT)) == 2 * 16
    pair.a.take(pair.b.take(sent[:4]))
    assert len(pair.a.wait(3 * TIMEOUT - 1)) == 2 * 12
    assert not pair.a.failures
    assert not pair.a.wait(1)
    assert pair.a.failures == [Status.retries_exceeded]
    assert pair.a.completions == [(None, Status.retries_exceeded)] * 2


def test_a_connection_that_is_never_served_gives_up():
    pair = Pair(give_up_after=20 * TIMEOUT)
    pair.a.driver.set_port(0, False)
    assert not pair.post(DATA)
    assert not pair.a.wait(20 * TIMEOUT - 1)
    assert not pair.a.failures
    pair.a.wait(1)
    assert pair.a.failures == [Status.peer_silent]


def test_a_port_that_comes_back_is_used():
    pair = Pair()
    pair.a.driver.set_port(0, False)
    assert not pair.post(DATA)
    pair.a.driver.set_port(0, True)
    assert len(pair.a.pull()) == 8


@pytest.mark.parametrize("before_pause", [2, 5])
def test_a_pause_is_not_taken_for_loss(before_pause):
    pair = Pair()
    pair.a.write(pair.b, DATA)
    sent = pair.a.driver.pull_data(0, before_pause)
    pair.a.wait(50 * TIMEOUT, paused=True)
    sent += pair.a.pull()
    assert psns(sent) == list(range(100, 108))
    assert not pair.a.wait(TIMEOUT - 1)
    assert psns(untimed(pair.a.wait(1))) == psns(sent)  # the timer did start again


def test_an_immediate_waits_for_a_receive():
    pair = Pair()
    nak = pair.b.take(pair.post(b"one", immediate=1) + pair.post(b"two"))
    assert answers(nak) == [(NOT_READY, 100)]
    assert not pair.a.take(nak)
    assert not pair.a.wait(640 * MICROSECOND - 1)
    pair.post_receives(1)
    pair.exchange(untimed(pair.a.wait(1)))
    assert (pair.a.completions, pair.b.immediates) == (DONE * 2, [1])


@pytest.mark.parametrize("fault", [{"key": KEY + 1}, {"address": (1 << 20) - len(DATA) + 1}])
def test_a_write_outside_the_region_fails_alone_even_if_its_nak_is_lost(fault):
    pair = Pair()
    pair.b.take(pair.post(b"\0") + pair.post(DATA, **fault) + pair.post(b"late"))
    pair.exchange(untimed(pair.a.wait(TIMEOUT)))
    statuses = [status for _, status in pair.a.completions]
    assert statuses == [Status.ok, Status.remote_access, Status.flushed]
    assert pair.b.failures == [Status.peer_access]
    assert not any(pair.memory)


@pytest.mark.parametrize(
    ("opcode", "body"),
    [
        (MIDDLE, bytes(PMTU)),
        (LAST, b""),
        (ONLY, reth(4) + bytes(8)),
        (ONLY, reth(2 * PMTU) + bytes(PMTU)),
        (FIRST, reth(PMTU) + bytes(PMTU)),
        (0x04, b"send"),
    ],
    ids=["no first", "empty last", "too long", "too short", "first of one", "SEND"],
)
def test_a_request_that_breaks_the_rules_is_refused(opcode, body):
    pair = Pair()
    replies = pair.b.take([request(BTH(opcode=opcode, dqpn=QP_B, psn=100) / body)])
    assert answers(replies) == [(packets.Syndrome.INVALID_REQUEST, 100)]
    assert pair.b.failures == [Status.peer_invalid_request]


@pytest.mark.parametrize("seed", range(5))
def test_messages_survive_loss_duplication_and_reordering_both_ways(seed):
    rng = random.Random(seed)
    pair = Pair(first_psn=packets.PSNS - 20, retries=255)

    def mangle(datagrams):
        copies = [(i, d) for i, d in enumerate(datagrams) for _ in range(rng.choice((0, 1, 1, 2)))]
        return [d for _, d in sorted(copies, key=lambda copy: copy[0] + 1.5 * rng.random())]

    pair.post_receives(12)
    expected, flight = b"", []
    for number in range(12):
        data = rng.randbytes(rng.randrange(5 * PMTU))
        flight += pair.post(data, address=len(expected), immediate=number, token=number)
        expected += data
    while flight:
        replies = mangle(pair.b.take(mangle(flight)))
        flight = pair.a.take(replies) or untimed(pair.a.wait(TIMEOUT))
    assert pair.a.completions == [(number, Status.ok) for number in range(12)]
    assert pair.b.immediates == list(range(12))
    assert pair.memory[: len(expected)] == expected


def test_an_ack_for_what_was_never_sent_completes_nothing():
    pair, other = Pair(), Pair()
    pair.a.write(pair.b, DATA)
    assert bth(pair.a.driver.pull_data(0, 1)[0]).psn == 100
    pair.a.take(other.b.take(other.post(DATA)))
    assert not pair.a.completions


@pytest.mark.parametrize(
    "wrong",
    [
        {"dcqcn": "timely"},
        {"g": 1.5},
        {"g": float("nan")},
        {"timeout_ns": 0},
        {"timeout_ns": 1.5},
        {"retries": None},
        {"ack_interval": True},
        {"min_rate_bps": "1G"},
        {"clamp_target": 1},
    ],
    ids=str,
)
def test_a_nic_names_the_setting_that_is_wrong(wrong):
    with pytest.raises(ConfigError, match=f"^{next(iter(wrong))} must be"):
        Nic(**wrong)
