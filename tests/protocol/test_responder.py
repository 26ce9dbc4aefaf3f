"""Placement, completion order, SACKs, NACKs and flow control at the receiving end."""

import itertools
import random
from dataclasses import replace

import pytest

from plait import _core
from plait.profiles import Profile
from tests.protocol.host import Host
from tests.protocol.packets import Op, Packet, Reason, Syndrome, nominal_size, only
from tests.protocol.script import PMTU, RTT, Script, message, write

DATA = random.Random(1).randbytes(3 * PMTU + 5)


def sacks(script, packet, **envelope):
    return only(Op.SACK, script.send(packet, **envelope))


def trimmed(script, packet, keep=20, traffic_class=_core.TrafficClass.trimmed):
    datagram = script.datagram(packet, traffic_class=traffic_class, source_port=0xD00D)
    datagram.untrimmed_length, datagram.data = 8 + len(datagram.data), datagram.data[:keep]
    return datagram


def test_packets_land_at_once_in_any_order_and_the_last_to_come_draws_the_ack():
    for packets in itertools.permutations(message(100, DATA, address=9)):
        script, acks = Script(), []
        for packet in packets:
            acks.append([p["syndrome psn msn"] for p in only(Op.ACK, script.send(packet))])
            assert script.memory[packet.address :].startswith(packet.payload)
        assert acks == [[], [], [], [(Syndrome.ACK, 103, 1)]]
        assert script.memory == (bytes(9) + DATA).ljust(len(script.memory), b"\0")


def test_an_immediate_waits_for_every_earlier_packet():
    script = Script()
    script.send(write(102, immediate=22, rqmsn=2))
    script.send(write(101, immediate=11, rqmsn=1))
    assert script.host.immediates == []
    (ack,) = only(Op.ACK, script.send(write(100)))
    assert script.host.immediates == [11, 22]
    assert ack["qp psn msn"] == (script.peer_qp, 102, 3)


@pytest.mark.parametrize("psn", [100, 102])
def test_a_duplicate_is_acknowledged_again_but_neither_placed_nor_counted(psn):
    script = Script()
    (first,) = sacks(script, write(psn, b"once", ar=1, immediate=1, rqmsn=1))
    replies = script.send(write(psn, b"more", immediate=1, rqmsn=1))
    assert [p.opcode for p in replies] == [Op.SACK] + [Op.ACK] * (psn == 100)
    assert replies[0]["cack_psn rcvd_bytes"] == first["cack_psn rcvd_bytes"]
    assert script.memory.startswith(b"once")
    assert script.host.immediates == [1] * (psn == 100)
    assert script.stats.duplicates == 1


def test_a_duplicate_from_long_ago_reports_no_new_psn():
    (sack,) = sacks(Script(), write(100 - (1 << 16) + 5))
    assert sack.cack_psn == 99
    assert sack.ack_psn_offset < 0


def test_a_sack_describes_its_trigger_and_the_window():
    script = Script(planes=2)
    packets = [write(100, bytes(1000)), write(103, bytes(3)), write(105, rtx=1)]
    *_, (sack,) = (sacks(script, p, port=1, source_port=0xABCD) for p in packets)
    assert sack["qp psn rtx plane"] == (script.peer_qp, 100, 1, 1)
    assert sack["spdcid dpdcid entropy"] == (script.peer_qp, script.qp, 0xABCD_0000)
    assert sack["cack_psn ack_psn_offset ooo_count m pr cc_type"] == (100, 5, 2, 0, 0, 0)
    assert sack.reported == [103, 105]
    assert sack.rcvd_bytes == -(-sum(map(nominal_size, packets)) // 256)


@pytest.mark.parametrize(("size", "every"), [(4096, 5), (1024, 17), (1, 17)])
def test_a_sack_comes_when_the_bytes_pass_the_threshold(size, every):
    script = Script(pmtu=4096)
    drew = [n for n in range(1, 3 * every + 1) if sacks(script, write(99 + n, bytes(size)))]
    assert drew == [every, 2 * every, 3 * every]


@pytest.mark.parametrize(("flags", "ecn"), [({"ar": 1}, False), ({"rtx": 1}, False), ({}, True)])
def test_a_request_a_retransmission_or_a_mark_draws_a_sack_and_clears_the_count(flags, ecn):
    script = Script()
    assert not any(sacks(script, write(psn)) for psn in range(100, 110))
    (sack,) = sacks(script, write(110, **flags), congested=ecn)
    assert sack["m rtx"] == (ecn, "rtx" in flags)
    assert not any(sacks(script, write(psn)) for psn in range(111, 127))


def test_a_request_that_overtook_others_is_answered_again_once_they_are_in():
    script = Script()
    trace = [write(102, ar=1), write(100), write(101), write(103)]
    assert [[s.cack_psn for s in sacks(script, p)] for p in trace] == [[99], [], [102], []]


@pytest.mark.parametrize("seed", range(5))
def test_the_bitmap_starts_where_the_standard_says(seed):
    script, dice = Script(), random.Random(seed)
    cack = highest = lowest_unsacked = 99
    arrived = set()
    for psn in sorted(range(100, 700), key=lambda psn: psn + dice.expovariate(1 / 60)):
        arrived.add(psn)
        highest, moved = max(highest, psn), psn == cack + 1
        while cack + 1 in arrived:
            cack += 1
        replies = sacks(script, write(psn, ar=dice.random() < 0.2))
        if not replies:
            lowest_unsacked = max(lowest_unsacked, cack) if moved else min(lowest_unsacked, psn)
            continue
        base = lowest_unsacked if lowest_unsacked + 64 < highest else highest - 64
        base = max(base, cack)  # bits below cack_psn would say nothing
        lowest_unsacked = base + 64
        assert replies[0]["cack_psn sack_offset"] == (cack, base - cack)
        assert replies[0].reported == sorted(p for p in arrived if cack < p and 0 <= p - base < 64)


def test_the_window_ends_128_times_mpr_above_cack():
    script = Script(Profile.spec(mpr=2))
    (nack,) = script.send(write(100 + 256, rtx=1), source_port=0xABCD)
    assert nack["opcode reason psn nack_psn rtx"] == (Op.NACK, Reason.PSN_OOR_WINDOW, 356, 356, 1)
    assert nack["spdcid dpdcid entropy cc_type"] == (script.peer_qp, script.qp, 0xABCD_0000, 2)
    assert not any(script.memory)
    assert script.send(write(100 + 255)) == []
    assert script.memory.startswith(b"data")


@pytest.mark.parametrize(
    ("traffic_class", "reason"),
    [
        (_core.TrafficClass.trimmed, Reason.TRIMMED),
        (_core.TrafficClass.trimmed_last_hop, Reason.TRIMMED_LASTHOP),
    ],
)
@pytest.mark.parametrize(("keep", "echo"), [(12, 0), (20, 77), (100, 77)])
def test_a_trimmed_packet_draws_a_nack_and_does_not_count(traffic_class, reason, keep, echo):
    script = Script()
    packet = write(100, DATA[:PMTU], ar=1, ts=1, ftype=1, timestamp=77)
    (nack,) = script.deliver(trimmed(script, packet, keep, traffic_class))
    assert nack["reason nack_psn entropy timestamp"] == (reason, 100, 0xD00D_0000, echo)
    assert nack.datagram.untrimmed_length == nominal_size(packet) - 40
    assert not any(script.memory)
    assert sacks(script, Packet(Op.PROBE))[0]["cack_psn ooo_count rcvd_bytes"] == (99, 0, 0)


def test_trim_nacks_can_be_off():
    script = Script(Profile.spec(trim_nacks=False))
    assert script.deliver(trimmed(script, write(100, DATA[:PMTU], ar=1), keep=100)) == []
    assert script.stats.packets_received == 0


def test_a_probe_draws_a_full_sack_with_its_id():
    script = Script()
    script.send(write(100))
    script.send(write(102))
    (sack,) = script.send(Packet(Op.PROBE, probe_id=0xBEEF), source_port=0xABCD)
    assert sack["pr psn cack_psn entropy reported"] == (1, 0, 100, 0xABCD_0000, [102])
    assert sack.ack_psn_offset % (1 << 16) == 0xBEEF


def test_a_probe_may_ask_for_the_whole_window_and_the_transport_ack():
    script, held = Script(), [102, 163, 164, 300, 356]
    for psn in (100, *held):
        script.send(write(psn))
    *replies, ack = script.send(Packet(Op.PROBE, vendor_info=1))
    assert sorted({psn for sack in replies for psn in sack.reported}) == held
    assert ack["opcode psn msn"] == (Op.ACK, 100, 1)


@pytest.mark.parametrize(("ours", "theirs"), [(True, True), (True, False), (False, True)])
def test_mpr_is_advertised_only_if_both_ends_are_dynamic(ours, theirs):
    script = Script(Profile.spec(dynamic_mpr=ours), peer=Profile.spec(dynamic_mpr=theirs))
    assert sacks(script, write(100, ar=1))[0].mpr == (32 if ours and theirs else 0)


def test_the_window_shrinks_as_connections_share_the_budget():
    profile = Profile.spec(mpr=4)
    script = Script(replace(profile, _policy=replace(profile._policy, mpr_budget=4)))
    assert sacks(script, write(400, ar=1))[0].mpr == 4
    script.host.connect(Host(3, profile), rtts=[RTT])
    assert sacks(script, write(399, ar=1))[0].mpr == 2  # the bitmap reaches this far already
    assert script.send(write(401))[0]["opcode reason"] == (Op.NACK, Reason.NO_BITMAP)


@pytest.mark.parametrize(
    ("enabled", "expected"),
    [(True, [(32, 0), (32, 0), (0, 1), (0, 0)]), (False, [(0, 0)] * 4)],
)
def test_a_backlog_penalises_the_sender_until_it_is_worked_off(enabled, expected):
    script = Script()
    script.driver.set_flow_control(script.qp, enabled)
    script.driver.report_backlog(3 * PMTU)
    replies = [sacks(script, write(psn, bytes(PMTU), ar=1))[0] for psn in range(100, 104)]
    assert [sack["penalty restore"] for sack in replies] == expected


@pytest.mark.parametrize("request_", [write(100, ar=1), Packet(Op.PROBE), Packet(Op.REQUEST, qp=2)])
@pytest.mark.parametrize(
    ("service_time", "stamp", "expected"),
    [
        (False, {}, 0),
        (False, {"timestamp": 1000}, 1000),
        (True, {}, 10),
        (True, {"timestamp": 1000}, 1010),
        (True, {"timestamp": 0xFFFF}, 9),
        (True, {"timestamp": 1000, "tsr": 1}, 1000),
    ],
)
def test_a_reply_echoes_the_timestamp_plus_any_service_time(
    request_, service_time, stamp, expected
):
    script = Script(Profile.spec(service_time=service_time))
    if stamp:
        stamp = stamp | {"ftype": 1, "ts": request_.opcode == Op.ONLY}
    script.driver.receive(script.datagram(Packet(**vars(request_) | stamp)))
    script.driver.now += 10 * 128
    assert script.pull()[0].timestamp == expected


def test_a_probe_that_holds_no_time_has_none_echoed():
    assert Script().send(Packet(Op.PROBE, timestamp=1000, ftype=0))[0].timestamp == 0
