import numpy as np
import pytest

from plait import ConfigError
from plait.fabric import clos, from_links, limits
from plait.fabric.graph import CORE, LEAF, SPINE
from plait.fabric.routing import forwarding, longest_path
from tests.fabric.graphs import ALL, dual_homed


def switches(fabric):
    return tuple(int((fabric.tier == tier).sum()) for tier in (LEAF, SPINE, CORE))


def neighbours(fabric, name):
    return [fabric.node_name(n) for n in fabric.neighbour[fabric.ports_of(fabric.node(name))]]


@pytest.mark.parametrize("fabric", ALL.values(), ids=ALL)
def test_ports_pair_up_into_symmetric_links(fabric):
    assert (fabric.peer[fabric.peer] == np.arange(fabric.ports)).all()
    assert (fabric.owner != fabric.neighbour).all()
    for values in (fabric.rate_bps, fabric.delay_ps, fabric.port_plane):
        assert (values == values[fabric.peer]).all()
    planes = list(range(fabric.planes)) + [-1] * (fabric.hosts_per_server > 1)
    for host in range(fabric.hosts):
        assert fabric.port_plane[fabric.ports_of(host)].tolist() == planes


@pytest.mark.parametrize("fabric", ALL.values(), ids=ALL)
def test_names_are_unique_and_lead_back(fabric):
    assert [fabric.node(fabric.node_name(n)) for n in range(fabric.nodes)] == [*range(fabric.nodes)]
    assert len({fabric.port_name(port) for port in range(fabric.ports)}) == fabric.ports


@pytest.mark.parametrize("k", [4, 6, 16])
def test_the_defaults_give_textbook_fat_trees(k):
    two, three = clos(hosts=k**2 // 2), clos(hosts=k**3 // 4, tiers=3)
    assert switches(two) == (k, k // 2, 0)
    assert switches(three) == (k**2 // 2, k**2 // 2, k**2 // 4)
    for fabric in (two, three):
        assert set(np.diff(fabric.first_port)[fabric.hosts :]) == {k}


@pytest.mark.parametrize(
    ("shape", "counts", "links"),
    [
        ({"hosts": 96, "leaf_ports": 16, "oversubscription": 3}, (8, 4, 0), 96 + 32),
        ({"hosts": 16, "hosts_per_leaf": 8, "oversubscription": 3}, (2, 3, 0), 16 + 6),
        ({"hosts": 16, "hosts_per_leaf": 8, "oversubscription": 4 / 3}, (2, 6, 0), 16 + 12),
        ({"hosts": 64, "leaf_ports": 20, "fabric_bps": 400e9}, (4, 4, 0), 64 + 16),
        ({"hosts": 32, "leaf_ports": 16, "parallel_links": 4}, (4, 2, 0), 32 + 32),
        ({"hosts": 32, "leaf_ports": 8, "planes": 16}, (128, 64, 0), 16 * 64),
        ({"hosts": 33, "leaf_ports": 8}, (9, 12, 16), 33 + 36 + 48),
        ({"hosts": 64, "leaf_ports": 8, "spine_ports": 16}, (16, 4, 0), 128),
        ({"hosts": 192, "leaf_ports": 8, "core_oversubscription": 3}, (48, 32, 8), 384 + 64),
        ({"hosts": 4, "leaf_ports": 8}, (1, 0, 0), 4),
        ({"hosts": 32, "leaf_ports": 8, "hosts_per_server": 4, "rails": "only"}, (8, 16, 0), 96),
    ],
)
def test_counts_follow_the_closed_form(shape, counts, links):
    fabric = clos(**shape)
    assert (switches(fabric), fabric.ports // 2) == (counts, links)


def test_a_nic_is_split_across_the_planes():
    fabric = clos(hosts=8, planes=4, nic_bps=800e9, hosts_per_server=2, scale_up_bps=7e12)
    assert fabric.rate_bps[fabric.ports_of(3)].tolist() == [200e9] * 4 + [7e12]
    assert neighbours(fabric, "host3") == [
        "p0.leaf1",
        "p1.leaf1",
        "p2.leaf1",
        "p3.leaf1",
        "scaleup1",
    ]


def test_a_rail_has_leaves_of_its_own():
    assert neighbours(ALL["rails"], "leaf1") == ["host1", "host5", "spine0", "spine1"]
    assert neighbours(ALL["rails"], "leaf5") == ["host9", "spine0", "spine1"]


@pytest.mark.slow
def test_the_largest_published_fabric():
    fabric = clos(hosts=131072, planes=8, nic_bps=800e9, leaf_ports=512, spine_ports=512)
    table = forwarding(fabric)
    assert switches(fabric) == (8 * 512, 8 * 256, 0)
    assert len(table.group_ports) == 2 * 8 * 512 * 256  # each port between switches, once
    assert longest_path(fabric, table).hops.tolist() == [4]


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ({"hosts": 0}, "hosts must be a whole number"),
        ({"hosts": 8.5}, "hosts must be a whole number"),
        ({"planes": 17}, "planes .* 1 to 16"),
        ({"nic_bps": float("nan")}, "nic_bps"),
        ({"oversubscription": 0}, "oversubscription"),
        ({"delay_ps": -1}, "delay_ps"),
        ({"leaf_ports": 8, "tiers": 2}, "16 leaves need 16 ports .* spine_ports is 8"),
        ({"leaf_ports": 4}, "at most 16 hosts"),
        ({"leaf_ports": 8, "hosts_per_leaf": 6}, "6 down and 6 up, but leaf_ports is 8"),
        ({"leaf_ports": 8, "leaves_per_pod": 5}, "5 down and 5 up, but spine_ports is 8"),
        ({"leaf_ports": 8, "tiers": 1}, "leaf_ports is 8"),
        ({"leaves_per_pod": 2, "tiers": 2}, "needs three tiers"),
        ({"rails": "only"}, "hosts_per_server"),
        ({"rails": "all"}, "'optimised'"),
        ({"hosts_per_server": 5}, "whole servers"),
        ({"hosts": 2 * 10**9}, "hosts must be a whole number from 1 to 4,194,304"),
        ({"hosts": 4 * 10**6, "planes": 16}, "links are over the limit of 67,108,864"),
        ({"hosts": 4 * 10**6, "planes": 2, "hosts_per_leaf": 1}, "switches are over the limit"),
    ],
)
def test_an_impossible_shape_names_the_limit(shape, cause):
    with pytest.raises(ConfigError, match=cause):
        clos(**{"hosts": 64} | shape)


def test_a_table_too_large_for_memory_is_refused(monkeypatch):
    fabric = clos(hosts=20_000, hosts_per_leaf=1)
    monkeypatch.setattr(limits, "available_memory", lambda: 2**30)
    with pytest.raises(ConfigError, match=r"400,020,000 entries needs about 3\.7\d* GiB"):
        forwarding(fabric)


def test_selecting_by_name():
    fabric = ALL["parallel"]
    ports = fabric.ports_between(fabric.node("p0.leaf1"), fabric.node("spine0"))
    assert [fabric.port_name(port) for port in ports] == ["leaf1->spine0#0", "leaf1->spine0#1"]
    assert fabric.port_name(3) == "host3->leaf0"
    assert fabric.node("P0.Leaf1") == fabric.node("LEAF1") == fabric.node("leaf1")


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("p1.spnie2", "did you mean 'p1.spine2'"),
        ("hots3", "did you mean 'host3'"),
        ("leaf2", r"did you mean 'p\d.leaf2'"),
        ("host14", "from 'host0' to 'host13'"),
    ],
)
def test_an_unknown_name_gets_a_hint(name, hint):
    with pytest.raises(ConfigError, match=hint):
        ALL["two tiers"].node(name)


def test_links_keep_their_order_and_names():
    fabric = from_links(
        [("b", "x", 1, 10), ("y", "a", 2, 20), ("x", "top", 3, 30), ("top", "y", 4, 40),
         ("z", "b", 5, 50), ("a", "z", 6, 60)],
        hosts=["a", "b"],
    )  # fmt: skip
    assert neighbours(fabric, "a") == ["y", "z"]
    assert fabric.rate_bps[:4].tolist() == [2, 6, 1, 5]
    assert fabric.delay_ps[:4].tolist() == [20, 60, 10, 50]
    assert fabric.tier.tolist() == [0, 0, 1, 1, 2, 1]
    assert fabric.plane.tolist() == [-1, -1, 0, 0, 0, 1]
    assert dual_homed().plane.max() == 0


@pytest.mark.parametrize(
    ("extra", "nodes", "cause"),
    [
        ([(0, 1, 1, 0)], {}, "link 2: 0 and 1 are both hosts"),
        ([("tor", "tor", 1, 0)], {}, "link 2: both ends"),
        ([("tor", "up", 0, 0)], {}, "link 2: the rate"),
        ([("tor", "up", 1)], {}, "link 2: .* is not two ends"),
        ([("tor", "spin", 1, 0)], {"switches": ["tor", "spine"]}, "did you mean 'spine'"),
        ([(1, "up", 1, 0)], {}, "host 1 has 2 links and host 0 has 1"),
        ([("far", "away", 1, 0)], {}, "no host can reach switch 'far'"),
        ([], {"hosts": [0, 1, "c"]}, "host 'c' has no link"),
        ([], {"hosts": [0, 1, 0]}, "both called 0"),
        ([], {"hosts": 10**9}, "need a link each"),
    ],
)
def test_a_bad_list_of_links_is_refused(extra, nodes, cause):
    with pytest.raises(ConfigError, match=cause):
        from_links([(0, "tor", 1, 0), (1, "tor", 1, 0), *extra], **{"hosts": 2} | nodes)
