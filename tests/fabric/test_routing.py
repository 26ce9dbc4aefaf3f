from itertools import product

import numpy as np
import pytest

from plait import ConfigError
from plait.fabric import clos, from_links, routing, tables
from plait.fabric.routing import forwarding, longest_path, path_costs, route
from tests.fabric.graphs import ALL


@pytest.fixture(params=product(ALL, [0, 0.25]), ids=str)
def case(request, monkeypatch):
    """A fabric, and which of its ports are down."""
    name, share = request.param
    monkeypatch.setattr(tables, "_BATCH", 64)
    monkeypatch.setattr(routing, "_BATCH", 16)
    return ALL[name], np.random.default_rng(1).random(ALL[name].ports) < share


def search(fabric, down, target):
    """Each switch's hops to the target, by a plain breadth-first search."""
    distance, queue = {target: 0}, [target]
    for node in queue:
        for port in fabric.peer[fabric.ports_of(node)]:
            sender = fabric.owner[port]
            if sender >= fabric.hosts and not down[port] and sender not in distance:
                distance[sender] = distance[node] + 1
                queue.append(sender)
    return distance


def test_groups_are_exactly_the_ports_on_shortest_paths(case):
    fabric, down = case
    table = forwarding(fabric, down)
    edges = sorted(set(fabric.neighbour[fabric.owner < fabric.hosts]))
    assert sorted(table.edge[edges]) == list(range(len(edges)))
    assert (table.edge == forwarding(fabric).edge).all()
    for edge in edges:
        distance = search(fabric, down, edge)
        for switch in range(fabric.hosts, fabric.nodes):
            nearer = distance.get(switch, 0) - 1
            assert table.group(switch, table.edge[edge]).tolist() == [
                port
                for port in fabric.ports_of(switch)
                if not down[port] and distance.get(fabric.neighbour[port]) == nearer
            ]


def test_costs_add_up_along_each_route(case):
    fabric, down = case
    table = forwarding(fabric, down)
    pairs = list(product(range(fabric.hosts), repeat=2))
    costs = path_costs(fabric, table, *np.transpose(pairs))
    for index, pair in enumerate(pairs):
        if not costs.reachable[index]:
            assert costs.hops[index] == 0
            with pytest.raises(ConfigError, match="no path"):
                route(fabric, table, *pair, 0, 0)
            continue
        ports = route(fabric, table, *pair, 0, 0)
        assert [pair[0], *fabric.neighbour[ports]] == [*fabric.owner[ports], pair[1]]
        per_byte = 8e12 / fabric.rate_bps[ports]
        latency = fabric.latency_ps[fabric.owner[ports]].sum()
        assert costs.hops[index] == len(ports)
        assert costs.delay_ps[index] == fabric.delay_ps[ports].sum() + latency
        assert costs.ps_per_byte[index] == pytest.approx(per_byte.sum())
        assert costs.slowest_ps_per_byte[index] == per_byte.max(initial=0)


def test_the_longest_path_is_the_worst_of_all_pairs(case):
    fabric, down = case
    table = forwarding(fabric, down)
    hosts = np.arange(fabric.hosts)
    costs, longest = path_costs(fabric, table, hosts[:, None], hosts), longest_path(fabric, table)
    worst = max(zip(costs.delay_ps, costs.ps_per_byte, strict=True))
    assert (*longest.delay_ps, *longest.ps_per_byte) == pytest.approx(worst)


def names(fabric, *arguments):
    ports = route(fabric, forwarding(fabric), *arguments)
    return " ".join(fabric.node_name(node) for node in fabric.neighbour[ports])


def test_the_selector_counts_through_every_path_lowest_tier_first():
    fabric = clos(hosts=16, tiers=3)
    paths = [names(fabric, 0, 15, 0, selector) for selector in range(5)]
    assert paths[1] == "leaf0 spine1 core1 spine7 leaf7 host15"
    assert paths[2] == "leaf0 spine0 core2 spine6 leaf7 host15"
    assert len(set(paths)) == 4
    assert paths[4] == paths[0]


def test_rail_only_routes_cross_over_in_the_last_server():
    fabric = ALL["rail-only"]
    assert names(fabric, 0, 14, 1, 1) == "p1.leaf0 p1.spine1 p1.leaf2 host12 scaleup4 host14"
    assert names(fabric, 0, 3, 1, 0) == "p1.leaf0 host3"
    assert names(fabric, 0, 2, 1, 0) == "scaleup0 host2"


def test_a_path_may_be_longer_than_a_byte_counts():
    chain = [(switch, switch + 1, 1e9, 1) for switch in range(2, 300)]
    fabric = from_links([(0, 2, 1e9, 1), (1, 300, 1e9, 1), *chain], hosts=2)
    assert longest_path(fabric, forwarding(fabric)).hops.tolist() == [300]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((0, 8, 0), "no host 8"), ((-1, 0, 0), "no host -1"), ((0, 1, 1), "no plane 1")],
)
def test_a_route_outside_the_fabric_is_refused(arguments, cause):
    with pytest.raises(ConfigError, match=cause):
        names(ALL["parallel"], *arguments, 0)
