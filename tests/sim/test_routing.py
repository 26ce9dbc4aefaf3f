"""Which links packets take."""

import numpy as np
import pytest

from plait.fabric.builders import clos
from plait.fabric.graph import LEAF, SCALE_UP, SPINE
from plait.fabric.routing import forwarding, route
from tests.sim.build import US, fault, flows, permutation, simulate, times, total

ROCE = {"protocol": "roce", "roce": {"dcqcn": "off", "timeout_ns": 100_000}}
ROUTINGS = ["ecmp", "adaptive", "flowlet", "structured", "srv6"]


def uplinks(fabric, host=0):
    ports = fabric.ports_of(fabric.neighbour[fabric.first_port[host]])
    return ports[fabric.tier[fabric.neighbour[ports]] == SPINE]


def data_ports(outcome):
    return set(np.flatnonzero(outcome.ports["bytes"] >= 4096).tolist())


@pytest.mark.parametrize("routing", ROUTINGS)
@pytest.mark.parametrize(
    "shape",
    [
        {"tiers": 3, "oversubscription": 2},
        {"parallel_links": 2, "hosts_per_leaf": 8},
        {"planes": 4, "hosts_per_server": 4, "rails": "optimised"},
        {"planes": 2, "hosts_per_server": 4, "rails": "only"},
    ],
    ids=str,
)
def test_every_routing_delivers_on_every_shape(routing, shape):
    traffic = flows(permutation(64), 200_000)
    outcome = simulate(clos(hosts=64, **shape), traffic, switching={"routing": routing})
    assert (len(times(outcome)), total(outcome, "drops")) == (64, 0)


@pytest.mark.parametrize(
    "shape", [{"tiers": 3}, {"hosts_per_server": 4, "rails": "only", "hosts_per_leaf": 4}], ids=str
)
def test_a_packet_follows_one_of_the_fabrics_source_routes(shape):
    fabric = clos(hosts=64, **shape)
    table = forwarding(fabric)
    planned = {frozenset(route(fabric, table, 1, 62, 0, selector)) for selector in range(256)}
    taken = {
        frozenset(
            data_ports(
                simulate(fabric, flows([(1, 62)], 4096), switching={"routing": "srv6"}, seed=seed)
            )
        )
        for seed in range(40)
    }
    assert taken <= planned
    assert len(taken) > len(planned) / 2


def test_rail_only_traffic_changes_rail_through_the_scale_up_link():
    fabric = clos(hosts=16, hosts_per_server=4, rails="only")

    def tiers_crossed(source, destination):
        outcome = simulate(fabric, flows([(source, destination)], 1_000_000))
        assert times(outcome)[0] < 100
        return set(fabric.tier[fabric.owner[list(data_ports(outcome))]].tolist()) & {LEAF, SCALE_UP}

    assert tiers_crossed(0, 4) == {LEAF}
    assert tiers_crossed(0, 5) == {LEAF, SCALE_UP}
    assert tiers_crossed(0, 1) == {SCALE_UP}


def test_source_routes_load_the_uplinks_evenly_and_hashing_does_not():
    fabric = clos(hosts=32, hosts_per_leaf=16)

    def unevenness(routing):
        outcome = simulate(fabric, flows([(0, 31)], 4096 * 1024), switching={"routing": routing})
        return np.ptp(outcome.ports["packets"][uplinks(fabric)])

    assert unevenness("srv6") == unevenness("structured") == 0
    assert unevenness("ecmp") >= 16


@pytest.mark.parametrize(("routing", "used"), [("ecmp", 1), ("flowlet", 1), ("adaptive", 8)])
def test_only_adaptive_routing_spreads_one_steady_queue_pair(routing, used):
    fabric = clos(hosts=16, hosts_per_leaf=8)
    outcome = simulate(
        fabric, flows([(0, 15)], 4096 * 200), transport=ROCE, switching={"routing": routing}
    )
    assert len(data_ports(outcome) & set(uplinks(fabric).tolist())) == used


def test_a_flowlet_moves_only_after_a_gap():
    fabric = clos(hosts=16, hosts_per_leaf=8)
    traffic = flows([(0, 15)] * 20, 8192, start=np.arange(20) * 50 * US, connection=[0] * 20)

    def used(gap):
        switching = {"routing": "flowlet", "flowlet_gap": gap}
        outcome = simulate(fabric, traffic, transport=ROCE, switching=switching)
        return len(data_ports(outcome) & set(uplinks(fabric).tolist()))

    assert used(100 * US) == 1
    assert used(20 * US) >= 5


def test_flowlets_avoid_the_collisions_of_hashing():
    fabric = clos(hosts=32, hosts_per_leaf=16)
    traffic = flows([(n, n + 16) for n in range(16)], 2_000_000)
    hashed, adaptive = (
        times(simulate(fabric, traffic, transport=ROCE, switching={"routing": routing})).max()
        for routing in ("ecmp", "flowlet")
    )
    assert adaptive < 180 < 320 < hashed


def cut_far_downlinks(fabric, keep=0):
    """All but one spine lose their link to the last leaf, which the first leaf cannot see."""
    ports = np.delete(uplinks(fabric, fabric.hosts - 1), keep)
    return fault("down", [ports, fabric.peer[ports]])


@pytest.mark.parametrize("delay", [500 * US, 3000 * US])
def test_hashed_routing_reconverges_after_its_delay(delay):
    fabric = clos(hosts=16, hosts_per_leaf=8)
    traffic = flows([(n, 15 - n) for n in range(8)], 10_000)
    transport = ROCE | {"roce": {"timeout_ns": 500_000}}
    outcome = simulate(
        fabric,
        traffic,
        transport=transport,
        switching={"reconverge_after": delay},
        faults=[cut_far_downlinks(fabric)],
    )
    assert delay < times(outcome).max() * US < delay + 600 * US


@pytest.mark.parametrize("routing", ["srv6", "structured"])
def test_source_routes_never_reconverge_so_the_transport_must_find_the_way(routing):
    fabric = clos(hosts=8, hosts_per_leaf=4)
    options = {
        "switching": {"routing": routing, "reconverge_after": 0},
        "faults": [cut_far_downlinks(fabric)],
    }
    outcome = simulate(fabric, flows([(0, 7)], 20_000_000), **options)
    assert outcome.retransmits == 192  # one packet for each dead EV, which is then left alone
    assert not outcome.stuck

    options["switching"]["routing"] = "ecmp"
    assert total(simulate(fabric, flows([(0, 7)], 20_000_000), **options), "drops") == 0
