"""NSCC, rule by rule against its closed forms, and then under incast."""

import pytest
from pytest import approx  # noqa: PT013

from plait._core import Status
from plait.profiles import MICROSECOND, MILLISECOND, Profile
from tests.protocol.network import Network, Plane
from tests.protocol.packets import TICK, Reason, psns, writes
from tests.protocol.script import RTT, Script, T

MTU = 4096  # nominal, so that rcvd_bytes has nothing to round
PAYLOAD = MTU - 84
GAMMA, DELAY_WEIGHT = 0.8, 0.0125


class Sender(Script):
    """A script, with the parameters that NSCC derives from its fabric."""

    def __init__(self, link_gbps=100, trimmable=False, **options):
        profile = Profile.spec(link_gbps=link_gbps, trimmable=trimmable, **options)
        self.payload = PAYLOAD - 4 * profile.timestamps
        super().__init__(profile, pmtu=self.payload)
        bdp = RTT * link_gbps / 8
        self.max_window = 1.5 * bdp
        self.target = 0.75 * RTT if trimmable else RTT
        a, b = bdp / 150_000, self.target / (12 * MICROSECOND)
        self.alpha = 4 * a * b * MTU / self.target
        self.fi, self.fi_scale, self.eta = 5 * a * MTU, 0.25 * a, 0.15 * a * MTU

    @property
    def window(self):
        return self.stats.planes[0].window

    def packets(self, count):
        return self.post(count * self.payload)

    def round(self, count, delay=0, **fields):
        """Sends `count` packets, which one SACK answers. Returns the window's growth."""
        before, packets = self.window, self.packets(count)
        assert len(packets) == count
        self.arrive(*packets)
        self.sack(packets[-1], RTT + round(delay), **fields)
        return self.window - before

    def narrowed(self):
        """Takes the window to 21 packets, with none in flight and no credit."""
        first, *rest = self.packets(21)
        self.sack(first, penalty=1, rcvd_bytes=0)
        self.arrive(*rest)
        self.sack(rest[-1], m=1)
        assert self.window == 21 * MTU
        return self


FABRICS = pytest.mark.parametrize("fabric", [(100, False), (400, True)], ids=str)


@FABRICS
def test_the_first_window_is_one_and_a_half_bdps_and_its_last_packets_ask_for_a_sack(fabric):
    sender = Sender(*fabric)
    packets = sender.packets(300)
    assert sender.window == sender.max_window
    assert len(packets) == -(-sender.max_window // MTU)
    assert [p.ar for p in packets] == [0] * (len(packets) - 2) + [1, 1]


def test_every_packet_asks_while_the_window_is_below_the_sack_threshold():
    assert {p.ar for p in Sender(sack_threshold=1 << 20).packets(10)} == {1}


def test_a_sack_frees_the_advance_in_rcvd_bytes_and_a_stale_one_frees_nothing():
    sender = Sender()
    packets = sender.packets(300)
    sender.arrive(*packets[:5])
    assert len(sender.sack(packets[4])) == 5
    assert sender.sack(packets[1], cack_psn=101, ack_psn_offset=0, rcvd_bytes=2 * MTU // 256) == []
    assert len(sender.sack(packets[5])) == 1
    assert sender.window == sender.max_window


def test_the_largest_window_follows_the_smallest_rtt():
    sender = Sender()
    sender.round(1, -RTT / 3)
    assert sender.window == approx(sender.max_window * 2 / 3, abs=1)


@FABRICS
def test_below_the_target_the_increase_is_proportional(fabric):
    sender = Sender(*fabric).narrowed()
    credit = sender.alpha * 10 * MTU * (sender.target - 4000)
    assert sender.round(10, 4000) == approx(credit / (21 * MTU) + sender.eta, abs=1)


@FABRICS
def test_from_the_target_up_the_increase_is_fair(fabric):
    sender = Sender(*fabric).narrowed()
    credit = sender.fi * 10 * MTU
    assert sender.round(10, sender.target) == approx(credit / (21 * MTU) + sender.eta, abs=1)


@FABRICS
def test_a_mark_without_delay_earns_no_credit_and_no_cut(fabric):
    sender = Sender(*fabric).narrowed()
    assert sender.round(10, sender.target - 1, m=1) == approx(sender.eta, abs=1)


def test_within_a_period_credit_is_paid_after_eight_packets_and_without_eta():
    sender = Sender().narrowed()
    first, *rest = sender.packets(12)
    sender.sack(first, 2 * RTT)
    windows = [sender.window]
    for packet in rest:
        sender.sack(packet)
        windows.append(sender.window)
    paid = windows[0] + sender.fi * 9 * MTU / windows[0]
    assert windows == approx([windows[0]] * 9 + [paid] * 3, abs=1)


@FABRICS
def test_fast_increase_starts_after_a_window_without_delay_and_ends_with_delay(fabric):
    sender = Sender(*fabric).narrowed()
    fast = approx(sender.fi_scale * 21 * MTU + sender.eta, abs=1)
    assert [sender.round(21) == fast for _ in range(3)] == [False, True, True]
    sender.round(1, 2 * MICROSECOND)
    assert sender.round(21) != fast


@pytest.mark.parametrize("delay", [700_000, 1_000_000, 1_500_000, 9_000_000])
def test_a_mark_with_delay_cuts_by_the_mean_delay_once_in_a_round_trip(delay):
    sender = Sender(trimmable=True).narrowed()
    first, second = sender.packets(2)
    sender.sack(first, RTT + delay, m=1)
    mean = DELAY_WEIGHT * delay
    factor = min(1, max(1 - GAMMA * (mean - sender.target) / mean, 0.5))
    assert sender.window == approx(21 * MTU * factor + sender.eta, abs=1)
    if factor < 1:
        sender.sack(second, m=1)
        assert sender.window == approx(21 * MTU * factor + sender.eta, abs=1)


def test_a_long_delay_without_a_mark_does_not_raise_the_mean():
    sender = Sender(trimmable=True).narrowed()
    sender.round(1, 9 * MILLISECOND)
    assert sender.round(1, 2 * sender.target, m=1) == approx(sender.eta, abs=1)


def test_each_timeout_takes_a_packet_off_the_window_down_to_one():
    sender = Sender()
    sender.packets(3)
    assert psns(sender.wait(T)) == [100, 101, 102]
    assert sender.window == sender.max_window - 3 * MTU
    sender.packets(100)
    sender.wait(20 * T)
    assert sender.window == MTU


def test_an_inferred_loss_takes_a_packet_off_the_window():
    sender = Sender().narrowed()
    sender.packets(1)
    sender.driver.now += 3 * RTT
    assert sender.round(1, m=1) == approx(sender.eta - MTU, abs=1)


def test_a_port_that_goes_down_says_nothing_about_congestion():
    script = Script(planes=2)
    script.post(20 * 1024)
    script.driver.set_port(1, False)
    assert len(writes(script.pull())) == 10
    assert script.stats.planes[0].window == 225_000


@pytest.mark.parametrize(
    ("reason", "cut"), [(Reason.TRIMMED, 1), (Reason.TRIMMED_LASTHOP, 1), (Reason.NO_RESOURCE, 0)]
)
def test_any_nack_frees_its_bytes_and_a_trim_also_cuts_the_window(reason, cut):
    sender = Sender(trimmable=True)
    assert len(sender.nack(sender.packets(300)[0], reason)) == 1 - cut
    assert sender.window == sender.max_window - cut * MTU


def test_quick_adapt_drops_to_what_an_epoch_with_trims_delivered_and_then_ignores_trims():
    sender = Sender(trimmable=True)
    packets = sender.packets(50)
    sender.sack(packets[0])  # begins the first whole epoch
    sender.arrive(*packets[:4])
    sender.sack(packets[3])
    sender.driver.now += 2 * RTT
    for packet in packets[4:-1]:
        sender.nack(packet, Reason.TRIMMED)
        assert sender.window == 3 * MTU


@pytest.mark.parametrize(
    ("trimmable", "count", "targets", "adapts"),
    [(False, 6, 4.1, True), (False, 7, 4.1, False), (False, 6, 3.9, False), (True, 6, 9, False)],
)
def test_quick_adapt_on_delay_needs_four_targets_and_a_poor_epoch(
    trimmable, count, targets, adapts
):
    sender = Sender(trimmable=trimmable)
    sender.round(1)
    sender.round(count, targets * sender.target)
    assert sender.window == (count * MTU if adapts else sender.max_window)


def test_a_trim_arms_quick_adapt_for_its_own_epoch_only():
    sender = Sender(trimmable=True)
    sender.round(1)
    packets = sender.packets(30)
    (again,) = sender.nack(packets[0], Reason.TRIMMED)
    sender.arrive(*packets[1:])
    sender.sack(again, 2 * RTT)
    assert sender.round(1, RTT) >= 0  # an epoch in which there was little to send


def test_a_penalty_cuts_by_its_share_of_the_bytes_and_restore_gives_the_window_back():
    sender = Sender()
    flight = sender.packets(300)
    sender.sack(flight[0], penalty=64)
    assert sender.window == (len(flight) - 1) * MTU - MTU // 2
    sender.arrive(*flight[:4])
    sender.sack(flight[3], penalty=127)
    assert sender.window == (len(flight) - 4) * MTU - 3 * MTU * 127 // 128
    sender.sack(flight[4], restore=1)
    assert sender.window == sender.max_window


def test_a_packet_resent_once_gives_an_rtt_only_if_the_reply_has_rtx():
    for rtx, share in ((0, 1), (1, 0.5)):
        sender = Sender()
        (again,) = sender.nack(sender.packets(1)[0], Reason.NO_RESOURCE)
        sender.sack(again, RTT // 2, rtx=rtx)
        assert sender.window == sender.max_window * share


def test_a_packet_resent_twice_gives_no_rtt():
    script = Script(entropies=1)
    script.post(4)
    second, _ = writes(script.wait(2 * T))
    before = script.stats.planes[0].window
    script.driver.now += 100  # the answer to the second copy comes just after the third has left
    script.sack(second)
    assert script.stats.planes[0].window == before


def test_an_echoed_timestamp_gives_an_rtt_whichever_copy_it_was_in():
    sender = Sender(timestamps=True)
    (first,) = sender.packets(1)
    sender.nack(first, Reason.NO_RESOURCE)
    sender.sack(first, 50 * TICK, timestamp=first.timestamp)
    assert sender.window == sender.max_window * 50 * TICK / RTT


@pytest.mark.parametrize("timestamps", [False, True])
def test_service_time_is_taken_out_of_the_rtt(timestamps):
    sender = Sender(timestamps=timestamps, service_time=True)
    sender.wait(0xFFF0 * TICK)  # the timestamp wraps meanwhile
    (packet,) = sender.packets(1)
    sender.sack(packet, 80 * TICK, timestamp=30 + (packet.timestamp if timestamps else 0))
    assert sender.window == sender.max_window * 50 * TICK / RTT


def test_incast_fills_the_link_fairly_and_keeps_the_queue_short():
    plane = Plane(delay=5700, queue_bytes=750_000, mark_above=75_000)
    network = Network([plane], [Profile.spec()] * 8)
    sink, *senders = network.hosts
    sink.register(8 << 20)
    data = bytes(8 << 20)
    for sender in senders:
        network.connect(sender, sink)
        sender.write(sink, data)

    def received():
        return [sink.stats(sender).packets_received for sender in senders]

    network.run(MILLISECOND)
    before, overflowed = received(), network.overflowed(plane)
    network.run(2 * MILLISECOND)
    shares = [after - count for after, count in zip(received(), before, strict=True)]
    assert sum(shares) * 4096 * 8 / (2 * MILLISECOND) > 92  # Gb/s
    assert sum(shares) ** 2 / (7 * sum(share**2 for share in shares)) > 0.9  # Jain's index
    assert network.overflowed(plane) == overflowed
    assert network.queued_bytes(plane, sink) * 8 / 100 < 2 * RTT  # at 100 bits a nanosecond
    assert network.run(10 * MILLISECOND, lambda: all(s.completions for s in senders))
    assert {status for s in senders for _, status in s.completions} == {Status.ok}
