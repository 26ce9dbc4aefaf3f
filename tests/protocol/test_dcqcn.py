"""DCQCN's rates, read from the gaps between packets and compared with closed forms."""

import pytest

from plait.profiles import MICROSECOND, SECOND
from plait.sim.roce import Nic
from tests.protocol.roce_pair import CNP, PMTU, Pair, bth

G = 1 / 256
WIRE_BITS = 8 * (40 + 8 + 12 + PMTU + 4)  # of a middle packet
US = MICROSECOND


def marked(pair):
    (datagram,) = pair.post(b"")
    datagram.congested = True
    return datagram


class Sender:
    """A connection that has a long message to send, and receives CNPs when the test says."""

    def __init__(self, dcqcn, **nic):
        source = Pair()
        self._cnp = source.b.take([marked(source)])[0]
        pair = Pair(dcqcn=dcqcn, timeout_ns=SECOND, **nic)
        pair.a.write(pair.b, bytes(4 << 20))
        self.driver = pair.a.driver
        self.driver.pull_data(0, 1)

    def cnp(self, *times):
        for time in times:
            self.driver.now = time
            self.driver.receive(self._cnp)

    def send(self):
        """Sends one packet as soon as the pace allows, and returns when."""
        while not self.driver.pull_data(0, 1):
            self.driver.now = max(self.driver.now, self.driver.deadline)
            self.driver.expire()
        return self.driver.now

    def gbps(self, time, packets=20):
        """Infinite if nothing but the port would hold it back."""
        assert time >= self.driver.now
        self.driver.now = time
        times = [self.send() for _ in range(packets + 1)]
        return packets * WIRE_BITS / (times[-1] - times[0]) if times[-1] > time else float("inf")


def near(gbps):
    return pytest.approx(gbps, rel=1e-3)


@pytest.mark.parametrize("preset", ["hpcc", "paper"])
def test_a_flow_starts_unpaced_and_with_no_timer_but_that_for_loss(preset):
    sender = Sender(preset)
    assert len(sender.driver.pull_data(0, 1000)) == 1000
    assert sender.driver.deadline == SECOND


@pytest.mark.parametrize("cuts", [1, 2, 4])
def test_cnps_in_a_row_each_halve_the_rate(cuts):
    sender = Sender("paper")
    sender.cnp(*(US * (1000 + 50 * i) for i in range(cuts)))
    assert sender.gbps(sender.driver.now) == near(100 / 2**cuts)


def test_the_rate_has_a_floor():
    sender = Sender("paper", min_rate_bps=20e9)
    sender.cnp(0, 1, 2, 3)
    assert sender.gbps(3) == near(20)


def test_fast_recovery_halves_the_gap_and_then_the_target_rises_by_steps():
    sender = Sender("paper", additive_step_bps=1e9)
    sender.cnp(0, 0)
    for step in range(6):
        assert sender.gbps(step * 55 * US) == near(50 - 25 / 2**step)
    # With the byte counter still at zero no step is hyper, and the rate trails by one.
    for step in (1, 2, 10, 30):
        expected = 50 + step - 1 + (1 - 25 / 32) / 2**step
        assert sender.gbps((5 + step) * 55 * US) == near(expected)


def test_hyper_steps_begin_when_both_counters_have_passed_fast_recovery():
    sender = Sender("paper", increase_bytes=200 * WIRE_BITS // 8, hyper_step_bps=10e9)
    sender.cnp(0, 0)
    for _ in range(6 * 200):
        sender.send()
    # The timer ticked at most twice meanwhile, so the bytes made most of this recovery.
    assert sender.gbps(sender.driver.now + US) == pytest.approx(50, abs=0.2)
    assert sender.gbps(5 * 55 * US) == pytest.approx(50, abs=0.3)
    assert sender.gbps(6 * 55 * US) == pytest.approx(55, abs=0.3)
    assert sender.gbps(7 * 55 * US) == pytest.approx(62.5, abs=0.3)


@pytest.mark.parametrize(("preset", "period"), [("paper", 55 * US), ("hpcc", US)])
def test_alpha_decays_in_quiet_periods_and_a_cnp_raises_it(preset, period):
    sender = Sender(preset, increase_interval_ns=period, cut_interval_ns=0)
    sender.cnp(0)
    sender.cnp(200 * period, 200 * period)
    alpha = (1 - G) ** 200
    expected = 100 * (1 - alpha / 2) * (1 - ((1 - G) * alpha + G) / 2)
    assert sender.gbps(200 * period, packets=6) == pytest.approx(expected, rel=1.5e-3)


def test_hpcc_puts_off_a_cut_that_comes_too_soon_and_keeps_the_first_target():
    sender = Sender("hpcc", hyper_step_bps=5e9)
    sender.cnp(0, 100, 200, 300)
    assert sender.gbps(300) == near(50)
    rate = 50 * (1 - (1 - G) ** 3 / 2)
    assert sender.gbps(5 * US) == near(rate)
    assert sender.gbps(290 * US) == near(rate)
    assert sender.gbps(304 * US) == near((rate + 100) / 2)


def test_hpcc_takes_one_fast_step_one_additive_and_then_hyper_steps():
    sender = Sender("hpcc", clamp_target=True, g=0, additive_step_bps=1e9, hyper_step_bps=8e9)
    sender.cnp(0, 4 * US)
    rates = [sender.gbps((4 + 300 * step) * US) for step in range(4)]
    assert rates == near([25, 37.5, (37.5 + 51) / 2, (44.25 + 59) / 2])


def test_a_flow_that_has_recovered_is_unpaced_again():
    sender = Sender("hpcc")
    sender.cnp(0)
    assert sender.gbps(10_000 * US) == float("inf")


def test_without_dcqcn_marks_and_cnps_do_nothing():
    sender = Sender("off")
    sender.cnp(0)
    assert sender.gbps(0) == float("inf")
    pair = Pair(dcqcn="off")
    assert CNP not in [bth(reply).opcode for reply in pair.b.take([marked(pair)])]


@pytest.mark.parametrize(
    ("nic", "expected"),
    [
        ({"dcqcn": "paper"}, [0, 50, 200]),
        ({"dcqcn": "paper", "cnp_delay_ns": 15 * US}, [15, 65, 215]),
        ({"dcqcn": "hpcc", "cnp_delay_ns": 15 * US}, [15, 25, 35, 215]),
    ],
)
def test_cnps_keep_their_interval_and_delay(nic, expected):
    pair, sent = Pair(**nic), []
    for gap in (10, 10, 180, 500):
        sent += [(pair.b.driver.now, reply) for reply in pair.b.take([marked(pair)])]
        sent += pair.b.wait(gap * US)
    assert [time / US for time, reply in sent if bth(reply).opcode == CNP] == expected


def test_only_the_hpcc_preset_scales_with_the_link():
    def values(preset, bps):
        nic = Nic(dcqcn=preset)
        dcqcn = nic.settings(planes=1, link_bps=bps, rtt_ns=US, give_up_after_ns=SECOND).dcqcn
        switch = nic.switch_defaults(bps)
        return switch.ecn_min, switch.ecn_max, dcqcn.additive_step * 8e3, dcqcn.hyper_step * 8e3

    assert values("hpcc", 400e9) == near((1.6e6, 6.4e6, 80, 800))
    assert values("paper", 400e9) == near((5e3, 200e3, 40, 200))
