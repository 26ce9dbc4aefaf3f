from pathlib import Path

import numpy as np
import pytest

from plait import ConfigError
from plait.fabric import read_hpcc_topology, read_topo
from plait.fabric.routing import forwarding, longest_path

DATA = Path(__file__).parents[1] / "data" / "htsim"

MIXED = """\
# Three pods, with slower bundled links to the core.
nodes 24
TIERS 3
Podsize 8

Tier 0
Downlink_speed_Gbps 400
Radix_Down 4
Radix_Up 2
Oversubscribed 2
Downlink_Latency_ns 100
Switch_Latency_ns 7
Queue_Down 5000

Tier 1
Downlink_speed_Gbps 400
Radix_Down 2
Radix_Up 4
Downlink_Latency_ns 200

Tier 2
\tDownlink_speed_Gbps  200  # half the rate
Radix_Down 6
Bundle 2
Switch_Latency_ns 9
Downlink_Latency_ns 300"""

HPCC = """\
5 2 4
0 3
0 1 100Gbps 0.001ms 0
4 3 25Gbps 1000ns 0.01
0 3 400Gbps 2us 1e-3
2 0 100Gbps 0.001ms 0.000000
0 9 100Gbps 0.001ms 0

Anything may follow the links.
"""


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "f").write_text(text)
        return tmp_path / "f"

    return write


@pytest.mark.parametrize(
    ("name", "nodes", "rtt_ns"),
    [("t2_128.topo", [128, 16, 8], 9348), ("t3_128.topo", [128, 32, 32, 16], 14023)],
)
def test_the_base_rtt_is_the_one_that_htsim_prints(name, nodes, rtt_ns):
    fabric = read_topo(DATA / name)
    path = longest_path(fabric, forwarding(fabric))
    assert np.bincount(fabric.tier).tolist() == nodes
    assert round((2 * path.delay_ps[0] + (4150 + 64) * path.ps_per_byte[0]) / 1000) == rtt_ns


def test_a_topo_is_wired_tier_by_tier_as_htsim_wires_it(file):
    fabric = read_topo(file(MIXED))
    ports = fabric.ports_of(fabric.node("spine3"))
    assert [fabric.node_name(node) for node in fabric.neighbour[ports]] == [
        *("leaf2", "leaf3", "core1", "core1", "core3", "core3")
    ]
    assert fabric.rate_bps[ports].tolist() == [400e9] * 2 + [200e9] * 4
    assert fabric.delay_ps[ports].tolist() == [200_000] * 2 + [300_000] * 4
    assert longest_path(fabric, forwarding(fabric)).delay_ps.tolist() == [(1200 + 23) * 1000]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (MIXED, "# nothing", "1: the file is empty"),
        ("Radix_Up 2", "RadixUp 2", "9: unknown key 'RadixUp'; did you mean 'Radix_Up'?"),
        ("Radix_Up 2", "Radix_Up", "9: expected Radix_Up and one number"),
        ("Radix_Up 2", "Radix_Up 2.5", "9: Radix_Up must be a whole number"),
        ("Radix_Up 2", "Radix_Down 4", "9: Radix_Down was already set on line 8"),
        ("Tier 2", "Tier 1", "21: tier 1 already began on line 15"),
        ("Radix_Up 2", "", "6: tier 0 has no Radix_Up"),
        ("Tier 0", "", "7: Downlink_speed_Gbps must come after"),
        ("Podsize 8", "", "2: the header has no Podsize"),
        ("Podsize 8", "Podsize 16", "4: Podsize is 16, but 24 nodes do not make whole pods"),
        ("nodes 24", "nodes 32", "23: Radix_Down is 6, but 4 pods with Bundle 2 need 8"),
        ("TIERS 3", "TIERS 2", "21: there is no tier 2"),
        ("TIERS 3", "TIERS 4", "3: Tiers is 4"),
        (MIXED[MIXED.index("Tier 2") :], "", "3: Tiers is 3, but there is no 'Tier 2'"),
        ("Oversubscribed 2", "", "6: Oversubscribed is 1, but a switch of tier 0 has 1600 Gb/s"),
        ("Radix_Up 4", "Radix_Up 3", "18: Radix_Up is 3, but it must be a multiple of Bundle 2"),
        ("Queue_Down 5000", "Bundle 2", "13: Bundle is 2, but a host has only one link"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_topo_names_the_line(file, old, new, message):
    path = file(MIXED.replace(old, new))
    with pytest.raises(ConfigError) as error:
        read_topo(path)
    assert str(error.value).startswith(f"{path}:{message}")


@pytest.mark.parametrize("text", [HPCC, HPCC.replace("0 3\n", "3\n0\n")], ids=["row", "column"])
def test_hpcc_ids_and_losses_map_onto_the_fabric(file, text):
    fabric, hosts, loss = read_hpcc_topology(file(text))
    assert hosts == {1: 0, 2: 1, 4: 2}
    assert fabric.rate_bps[:3].tolist() == [100e9, 100e9, 25e9]
    assert sorted(fabric.delay_ps) == [1_000_000] * 6 + [2_000_000] * 2
    assert {fabric.port_name(port): loss[port] for port in np.flatnonzero(loss)} == {
        "host2->switch3": 0.01,
        "switch3->host2": 0.01,
        "switch0->switch3": 0.001,
        "switch3->switch0": 0.001,
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("5 2 4", "5 2", "1: expected the counts"),
        ("5 2 4", "5 3 4", "1: this counts 3 switches, but the file lists 2"),
        ("5 2 4", "5 1 4", "1: this counts 1 switches, but the file lists 2"),
        ("5 2 4", "5 2 3", "1: this counts 5 nodes and 3 links, but none reaches node 2"),
        ("5 2 4", "2000000 2 4", "1: this counts 2000000 nodes"),
        ("5 2 4", "5 2 5", "7: a node must be a whole number from 0 to 4, not '9'"),
        (HPCC[HPCC.index("2 0 1") :], "", "1: this counts 4 links, but the file has 3"),
        ("0 3\n", "3 3\n", "2: switch 3 is listed twice"),
        ("25Gbps", "25GBps", "4: '25GBps' is ambiguous"),
        ("1000ns", "1000", "4: '1000' needs a unit"),
        (" 0.01", " 2", "4: the error rate must be"),
        (" 0.01", "", "4: expected a link"),
        ("4 3 ", "4 1 ", "4: 4 and 1 are both hosts"),
        ("0 3 400", "1 3 400", "1: host 1 has 2 links"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_hpcc_topology_names_the_line(file, old, new, message):
    path = file(HPCC.replace(old, new))
    with pytest.raises(ConfigError) as error:
        read_hpcc_topology(path)
    assert str(error.value).startswith(f"{path}:{message}")
