"""Queues, classes, ECN, trimming and PFC."""

import numpy as np
import pytest

from plait.fabric import clos, from_links
from plait.sim.diagnosis import find_cycle
from plait.sim.model import TrafficClass
from tests.sim.build import MS, US, flows, simulate, times, total

PFC_ONLY = {"protocol": "roce", "roce": {"dcqcn": "off"}}
LOSSY = (TrafficClass(lossless=False),)


def incast(senders, size=1_000_000, **details):
    return flows([(n + 1, 0) for n in range(senders)], size, **details)


def to_host(fabric, host):
    return fabric.peer[fabric.first_port[host]]


def test_with_trimming_an_incast_loses_nothing_and_resends_exactly_what_was_trimmed():
    outcome = simulate(clos(hosts=33, tiers=1), incast(32))
    assert total(outcome, "drops") == 0
    assert outcome.retransmits == total(outcome, "trims") > 500
    assert 1 < times(outcome).max() / (32 * 80 * 4218 / 4096) < 1.1  # of the time on the wire


def test_without_trimming_the_queue_drops_at_its_limit():
    fabric = clos(hosts=17, tiers=1)
    outcome = simulate(fabric, incast(16), switching={"trimming": False, "queue": 50_000})
    assert (total(outcome, "trims"), len(times(outcome))) == (0, 16)
    assert outcome.ports["drops"][to_host(fabric, 0)] == total(outcome, "drops") > 100
    assert 50_000 - 4218 < outcome.ports["deepest_queue"].max() <= 50_000


@pytest.mark.parametrize("alpha", [0.25, 1, 4])
@pytest.mark.parametrize("hot_ports", [1, 3])
def test_dynamic_thresholds_share_the_buffer_as_the_closed_form_says(alpha, hot_ports):
    fabric, buffer = clos(hosts=12, tiers=1), 1_000_000
    traffic = flows([(3 + n, n % hot_ports) for n in range(3 * hot_ports)], 50_000_000)
    switching = {"classes": LOSSY, "shared_buffer": buffer, "alpha": alpha}
    outcome = simulate(fabric, traffic, transport=PFC_ONLY, switching=switching, until=60 * US)
    deepest = outcome.ports["deepest_queue"][[to_host(fabric, n) for n in range(hot_ports)]]
    assert deepest == pytest.approx(
        alpha * buffer / (1 + alpha * hot_ports), abs=(2 + alpha) * 4218
    )


def two_classes(first, second, **options):
    """Two line-rate senders into one port. Returns their times, in units of one alone."""
    classes = (TrafficClass(name="a", **first), TrafficClass(name="b", **second))
    traffic = incast(2, 20_000_000, traffic_class=[0, 1])
    outcome = simulate(
        clos(hosts=3, tiers=1),
        traffic,
        transport=PFC_ONLY,
        switching={"classes": classes},
        **options,
    )
    assert total(outcome, "drops") == 0
    return times(outcome) * US / outcome.ideal


def test_a_strict_class_is_not_slowed_or_paused_by_a_lower_one():
    assert two_classes({"priority": 0}, {"priority": 5}) == pytest.approx([2, 1], rel=0.005)


@pytest.mark.parametrize("weight", [1, 3, 9])
def test_classes_of_one_priority_share_by_weight(weight):
    assert two_classes({"weight": weight}, {}) == pytest.approx([1 + 1 / weight, 2], rel=0.01)


def test_a_nic_goes_on_sending_one_class_while_another_is_paused():
    classes = (TrafficClass(name="hot"), TrafficClass(name="cold"))
    pairs = [(n, 0) for n in range(1, 9)] + [(1, 9)]

    def bystander(its_class):
        traffic = flows(pairs, 10_000_000, traffic_class=[0] * 8 + [its_class])
        switching = {"classes": classes, "pause_above": 50_000}
        outcome = simulate(
            clos(hosts=10, tiers=1), traffic, transport=PFC_ONLY, switching=switching
        )
        return times(outcome)[-1] * US / outcome.ideal[-1]

    assert bystander(1) == pytest.approx(8 / 7, rel=0.05)
    assert bystander(0) == pytest.approx(8, rel=0.05)


@pytest.mark.parametrize(
    ("ramp", "share"), [((0, 1), 1), ((10**7, 10**7), 0), ((0, 4_000_000), 0.5 * 0.25)]
)
def test_ecn_marks_along_its_ramp(ramp, share):
    # Two senders at line rate: the queue rises evenly to one flow's size, and falls again.
    fabric = clos(hosts=3, tiers=1)
    switching = {
        "ecn_min": ramp[0],
        "ecn_max": ramp[1],
        "ecn_probability": 0.25,
        "pause_above": 10**8,
    }
    outcome = simulate(fabric, incast(2, 3_900_000), transport=PFC_ONLY, switching=switching)
    assert total(outcome, "ecn_marks") / outcome.data_packets == pytest.approx(share, abs=0.025)


@pytest.mark.parametrize("off", ["ecn", "ecn_last_hop"])
def test_ecn_can_be_turned_off(off):
    fabric = clos(hosts=9, tiers=1)
    assert total(simulate(fabric, incast(8)), "ecn_marks") > 0
    assert total(simulate(fabric, incast(8), switching={off: False}), "ecn_marks") == 0


@pytest.mark.parametrize(
    "transport", [PFC_ONLY, {"protocol": "roce"}, {"protocol": "mrc"}], ids=str
)
@pytest.mark.parametrize(
    ("shape", "switching"),
    [
        ({"hosts": 512, "tiers": 1}, {"shared_buffer": 500_000}),
        ({"hosts": 256, "tiers": 3}, {"pause_above": 10_000}),
        ({"hosts": 64, "nic_bps": 800e9, "delay_ps": 20 * US}, {"pause_above": 1}),
        ({"hosts": 64, "fabric_bps": 400e9, "switch_latency_ps": 2 * US}, {"pause_above": 20_000}),
    ],
    ids=["wide", "deep", "long", "mixed"],
)
def test_a_lossless_class_drops_nothing_at_any_fan_in(transport, shape, switching):
    fabric = clos(**shape)
    size = 40_000_000 // fabric.hosts * (4 if "delay_ps" in shape else 1)
    switching = switching | {"classes": (TrafficClass(lossless=True),)}
    outcome = simulate(
        fabric, incast(fabric.hosts - 1, size), transport=transport, switching=switching
    )
    assert total(outcome, "pauses") > 0
    assert (total(outcome, "drops"), total(outcome, "trims"), outcome.stuck) == (0, 0, {})


def test_headroom_that_is_too_small_for_the_link_drops():
    switching = {"pause_above": 20_000, "headroom": 15_000}  # a round trip holds 25,000
    outcome = simulate(clos(hosts=9, tiers=1), incast(8), transport=PFC_ONLY, switching=switching)
    assert total(outcome, "drops") > 0


def test_a_pfc_deadlock_is_reported_with_its_cycle():
    switches = [f"s{n}" for n in range(5)]
    links = [(n, switches[n], 100e9, US) for n in range(5)]
    links += [(switches[n], switches[(n + 1) % 5], 100e9, US) for n in range(5)]
    fabric = from_links(links, hosts=5)
    outcome = simulate(
        fabric,
        flows([(n, (n + 2) % 5) for n in range(5)], 50_000_000),
        transport=PFC_ONLY | {"give_up_after": 20 * MS},
        switching={"pause_above": 30_000, "routing": "ecmp"},
    )
    assert set(outcome.stuck.values()) == {"PFC is deadlocked"}
    cycle = np.array(outcome.deadlock)
    assert sorted(fabric.node_name(n) for n in fabric.owner[cycle]) == switches
    assert (fabric.neighbour[cycle] == fabric.owner[np.roll(cycle, -1)]).all()


def test_a_cycle_is_found_without_its_tails():
    assert find_cycle([(0, 1), (1, 2), (1, 5), (5, 6), (6, 7), (7, 5), (7, 9)]) == (5, 6, 7)
    assert find_cycle([(0, 1), (0, 2), (1, 3), (2, 3)]) == ()
