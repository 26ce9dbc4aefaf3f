"""Completion, windows, loss detection and retries at the sending end."""

from itertools import pairwise

import pytest

from plait import _core
from plait._core import Status
from plait.profiles import MICROSECOND, MILLISECOND, SECOND, Profile
from tests.protocol.packets import Op, Packet, Reason, only, psns, writes
from tests.protocol.script import PMTU, RTT, Script, T, write

RESENDS = [reason for reason in Reason if reason != Reason.UNEXP_EVENT]
WIDE = {"link_gbps": 4000}  # a congestion window that is never the limit


def spaced(script, count, gap):
    """Sends `count` small messages, `gap` apart, with no timer firing in between."""
    packets = []
    for _ in range(count):
        packets += script.post(4)
        script.driver.now += gap
    return packets


def test_writes_complete_in_order_and_only_after_the_transport_ack():
    script = Script()
    for packet in reversed(script.post(2 * PMTU) + script.post(4) + script.post(4)):
        script.sack(packet)
    assert script.host.completions == []
    script.ack(103, 2)
    assert script.host.completions == [(0, Status.ok), (1, Status.ok)]
    script.ack(101, 1)
    script.ack(103, 2)
    assert len(script.host.completions) == 2
    script.ack(103, 3)
    assert script.host.completions[2:] == [(2, Status.ok)]


def test_a_transport_ack_proves_arrival():
    script = Script()
    script.post(2 * PMTU)
    script.ack(101, 1)
    assert script.host.completions == [(0, Status.ok)]
    assert script.wait(SECOND) == []


def test_an_ack_completes_nothing_that_it_does_not_cover():
    script = Script()
    script.post(2 * PMTU)
    script.ack(100, 1)
    assert script.host.completions == []


def test_a_lost_transport_ack_is_asked_for_by_probe_and_then_by_a_duplicate():
    script = Script()
    script.sack(script.post(4)[0])
    packets = script.wait(T)
    assert packets[0]["opcode vendor_info"] == (Op.PROBE, 1)
    assert [p["psn rtx ar time"] for p in writes(packets)] == [(100, 1, 1, RTT + T)]


def test_cack_trigger_and_bitmap_are_merged():
    script = Script(Profile.spec(**WIDE))
    packets = script.post(8 * PMTU)
    script.sack(packets[7], cack_psn=101, ack_psn_offset=6, sack_offset=2, bitmap=0b101)
    assert psns(script.wait(T)) == [102, 104, 106]


def test_an_entropy_echoed_in_the_low_half_is_understood():
    script = Script()
    (packet,) = script.post(4)
    script.sack(packet, entropy=packet.ev, m=1)
    assert script.stats.planes[0].skipped == 1


def test_no_psn_goes_beyond_the_peers_window():
    script = Script(Profile.spec(**WIDE), peer=Profile.spec(mpr=1))
    packets = script.post(200 * PMTU)
    assert psns(packets) == list(range(100, 228))
    assert [p.psn for p in packets if p.ar] == [227]
    assert script.sack(packets[1]) == []
    assert psns(script.sack(packets[0])) == [228, 229]


def test_a_new_mpr_is_adopted_only_from_a_sack_that_advances_cack():
    script = Script(Profile.spec(**WIDE), peer=Profile.spec(mpr=1))
    packets = script.post(400 * PMTU)
    assert script.sack(packets[5], mpr=2) == []
    assert psns(script.sack(packets[0], mpr=2)) == list(range(228, 357))


def test_mpr_is_ignored_unless_both_ends_are_dynamic():
    script = Script(Profile.spec(**WIDE), peer=Profile.spec(mpr=1, dynamic_mpr=False))
    assert psns(script.sack(script.post(400 * PMTU)[0], mpr=2)) == [228]


def test_after_a_shrink_even_retransmissions_wait_for_the_edge():
    script = Script(Profile.spec(**WIDE), peer=Profile.spec(mpr=2))
    packets = script.post(200 * PMTU)
    script.sack(packets[0], mpr=1)
    assert script.nack(packets[129], Reason.NO_BITMAP) == []
    assert psns(script.sack(packets[1], mpr=1)) == [229]


def test_immediates_in_flight_stay_within_the_peers_limit():
    script = Script(peer=Profile.spec(max_immediates=2))
    assert [len(script.post(4, immediate=n)) for n in range(3)] == [1, 1, 0]
    assert psns(script.ack(100, 1)) == [102]


@pytest.mark.parametrize("reason", RESENDS)
def test_a_nack_causes_one_retransmission_on_another_ev(reason):
    script = Script(entropies=2)
    packet = script.post(bytes(range(256)) * 12)[1]
    (again,) = script.nack(packet, reason)
    assert again["psn address payload"] == packet["psn address payload"]
    assert again.rtx
    assert again.ev != packet.ev
    assert script.nack(packet, reason) == []


def test_a_reserved_nack_reason_is_ignored():
    script = Script()
    assert script.nack(script.post(4)[0], 0x03) == []
    assert script.host.failures == []


def test_a_queued_retransmission_is_dropped_if_the_packet_turns_up():
    script = Script()
    packets = script.post(2 * PMTU)
    script.driver.now = T
    script.driver.expire()
    assert psns(script.sack(packets[1])) == [100]


def test_reordering_is_not_loss():
    script = Script()
    for packet in reversed(spaced(script, 100, 100)):
        assert script.sack(packet) == []


def test_a_packet_is_lost_once_a_much_later_one_has_arrived():
    script = Script()
    packets = spaced(script, 4, RTT)
    assert [psns(script.sack(packet)) for packet in packets[1:]] == [[], [], [100]]
    assert script.stats.timeouts == 0


def test_a_slow_plane_is_not_loss():
    script = Script(planes=2)
    for packet in spaced(script, 10, RTT)[1::2]:
        assert packet.plane == 1
        assert script.sack(packet) == []


def test_a_false_alarm_widens_the_allowance_for_reordering():
    script = Script()
    late, *_, later = packets = spaced(script, 4, RTT)
    script.arrive(*packets[1:])
    assert psns(script.sack(later)) == [100]
    script.sack(late)

    late, *_, later = packets = spaced(script, 4, RTT)
    script.arrive(*packets[1:])
    assert psns(script.sack(later)) == []


@pytest.mark.parametrize(("profile", "resends"), [(Profile.spec, 1), (Profile.host, 3)])
def test_fast_detection_resends_a_packet_once_unless_the_profile_allows_more(profile, resends):
    script = Script(profile())
    resent = []
    script.post(4)
    for _ in range(3):
        script.driver.now += 60 * MICROSECOND
        resent += psns(script.sack(script.post(4)[0]))
    assert resent == [100] * resends


def test_a_tail_probe_finds_lost_last_packets_long_before_the_timeout():
    script = Script()
    packets = script.post(4 * PMTU)
    script.arrive(*packets[:2])
    (probe,) = script.wait(3 * RTT)
    assert probe["opcode qp psn"] == (Op.PROBE, script.peer_qp, 0)
    assert probe["spdcid dpdcid"] == (script.qp, script.peer_qp)
    assert psns(script.sack(probe)) == [102, 103]


def test_a_lost_sack_causes_no_retransmission():
    script = Script()
    script.arrive(*script.post(4 * PMTU))
    assert script.sack(script.wait(3 * RTT)[0]) == []
    script.ack(103, 1)
    assert script.wait(SECOND) == []


@pytest.mark.parametrize(
    ("linear", "exponential", "waits"),
    [(0, 0, [1]), (2, 0, [1, 1, 1]), (0, 2, [1, 2, 4]), (2, 3, [1, 1, 1, 2, 4, 8])],
)
def test_retries_are_linear_then_exponential_and_then_run_out(linear, exponential, waits):
    script = Script(Profile.spec(linear_retries=linear, exponential_retries=exponential))
    packets = writes(script.post(4) + script.wait(sum(waits) * T - 1))
    assert [(b.time - a.time) / T for a, b in pairwise(packets)] == waits[:-1]
    assert [p.rtx for p in packets] == [0] + [1] * (linear + exponential)
    assert script.host.completions == []
    script.wait(1)
    assert script.host.completions == [(0, Status.retries_exceeded)]


def test_25_exponential_retries_mean_for_ever_and_the_wait_has_a_ceiling():
    profile = Profile.spec(rtt_us=1e6, timeout_exponent=22, linear_retries=0)
    script, ceiling = Script(profile, give_up_after=_core.NEVER), 1024 << 24
    packets = writes(script.post(4) + script.wait(300 * ceiling))
    assert [(b.time - a.time) / ceiling for a, b in pairwise(packets)] == [0.25, 0.5] + [1] * 299


def test_a_nack_counts_as_a_retry_and_restarts_the_timer_at_plain_t():
    script = Script(Profile.spec(linear_retries=0, exponential_retries=3))
    script.post(4)
    (second,) = writes(script.wait(T))
    script.nack(second, Reason.NO_RESOURCE)
    (fourth,) = writes(script.wait(T))
    assert script.nack(fourth, Reason.NO_RESOURCE) == []
    assert script.host.failures == [Status.retries_exceeded]


def test_timestamps_count_ticks_of_128_ns():
    script = Script(Profile.spec(timestamps=True))
    script.wait(128 * 0x12345)
    assert script.post(4)[0]["ts timestamp tsr ftype"] == (1, 0x2345, 0, 1)


@pytest.mark.parametrize("profile", [Profile.spec, Profile.host])
@pytest.mark.parametrize("rtts", [[RTT, RTT], [RTT, 0]], ids=["healthy", "one plane dead"])
def test_an_idle_connection_sends_nothing_and_has_no_deadline(profile, rtts):
    script = Script(profile(), planes=2, rtts=rtts)
    assert (script.pull(), script.driver.deadline) == ([], _core.NEVER)
    script.send(write(1000))
    script.sack(script.post(4)[0])
    script.ack(100, 1)
    assert len(only(Op.PROBE, script.wait(500 * MILLISECOND))) == rtts.count(0)
    assert script.driver.deadline == _core.NEVER


def test_progress_puts_the_deadline_back():
    script = Script(give_up_after=MILLISECOND)
    for packet in script.post(5 * PMTU):
        script.wait(MILLISECOND - 1)
        script.sack(packet)
    script.send(Packet(Op.ACK, psn=104, msn=1, syndrome=0x1F))
    assert script.host.completions == [(0, Status.ok)]
