"""Published designs, from general rules. docs/performance.md names the sources."""

import pytest

from plait.planning import plan

DGX = {"nics_per_node": 8, "nic_speed": "400G", "leaf_ports": 64, "rails": 8}
OPTICAL = {"racks": {"copper_reach": 0, "aoc_reach": 0}}


def counts(summary):
    return (*summary["switches"].values(), *summary["links"].values())


@pytest.mark.parametrize(
    ("nodes", "leaves", "spines", "node_and_ufm_cables", "uplinks"),
    [
        (31, 8, 4, 252, 256),
        (63, 16, 8, 508, 512),
        (95, 24, 16, 764, 768),
        (127, 32, 16, 1020, 1024),
    ],
)
def test_superpod_h100(nodes, leaves, spines, node_and_ufm_cables, uplinks):
    host_links = node_and_ufm_cables - 4  # the fabric manager's are not in a plan
    expected = (leaves, spines, 0, host_links, uplinks, 0)
    assert counts(plan(nodes=nodes, **DGX).summary()) == expected
    assert (
        counts(
            plan(
                {"nodes": nodes, "transport": "infiniband", "rails": 8, "nic_speed": "400G"}
            ).summary()
        )
        == expected
    )


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        (64, (16, 8, 0, 512, 512, 0)),
        (128, (32, 16, 0, 1024, 1024, 0)),
        (256, (64, 32, 0, 2048, 2048, 0)),
        (512, (128, 128, 64, 4096, 4096, 4096)),
        (1024, (256, 256, 128, 8192, 8192, 8192)),
        (2048, (512, 512, 256, 16384, 16384, 16384)),
    ],
)
def test_superpod_b200(nodes, expected):
    assert counts(plan(nodes=nodes, **DGX).summary()) == expected


@pytest.mark.parametrize(
    ("nodes", "spine_ports", "expected"),
    [(64, 32, (32, 16, 1)), (128, 64, (64, 16, 1)), (256, 288, (128, 8, 2))],
)
def test_apstra(nodes, spine_ports, expected):
    summary = plan(nodes=nodes, **DGX | {"leaf_ports": 32, "spine_ports": spine_ports}).summary()
    assert (*counts(summary)[:2], summary["links_per_pair"]) == expected


@pytest.mark.parametrize(
    ("uplink", "ratio", "tbps"), [("200G", 2, 12.8), ("400G", 1, 25.6), ("800G", 0.5, 51.2)]
)
def test_junipers_validated_design_is_evaluated(uplink, ratio, tbps):
    given = {"leaves": 16, "spines": 4, "links_per_pair": 1, "uplink_speed": uplink}
    made = plan(nodes=8, **DGX | {"leaf_ports": 128}, **given)
    summary, hardware = made.summary(), made.hardware
    assert (counts(summary), summary["oversubscription"]) == ((16, 4, 0, 64, 64, 0), ratio)
    assert made.fabric.rate_bps[hardware.lower[hardware.links_of(1)]].sum() == tbps * 1e12


@pytest.mark.parametrize(
    ("gpus", "planes", "switches", "hops", "loss", "modules_per_gpu"),
    [(65_536, 1, (2048, 2048, 1024), 5, 1 / 32, 6), (131_072, 8, (4096, 2048, 0), 3, 1 / 256, 4)],
)
def test_mrc(gpus, planes, switches, hops, loss, modules_per_gpu):
    keys = {
        "nics_per_node": 8,
        "nic_speed": "800G",
        "leaf": "Arista 7060X6-64PE-B",
        "transport": "mrc",
    }
    summary = plan({"gpus": gpus, "planes": planes, **keys, **OPTICAL}).summary()
    assert (counts(summary)[:3], summary["hops"], summary["oversubscription"]) == (
        switches,
        hops,
        1,
    )
    assert {each["part"]: each["share"] for each in summary["failures"]}["leaf-spine link"] == loss
    modules = [line for line in summary["bill"] if line["category"] == "module"]
    assert all(line["part"].startswith("800G") for line in modules)
    assert summary["modules"] == modules_per_gpu * gpus
    assert any("breakout to 4 x 100G" in line["part"] for line in summary["bill"]) == (planes == 8)


def test_alibaba_hpn():
    keys = {"planes": 2, "uplink_speed": "400G", "reserved_ports": 8, "oversubscription": "1.067:1"}
    summary = plan(gpus=15_360, **DGX | {"leaf_ports": 256}, **keys).summary()
    assert counts(summary) == (240, 120, 0, 30_720, 14_400, 0)
    assert summary["oversubscription"] == pytest.approx(1.067, abs=5e-4)


def test_meta_24k():
    keys = {"nics_per_leaf": 16, "leaves_per_pod": 192, "core_oversubscription": "7:1"}
    made = plan(
        gpus=24_576, nics_per_node=8, nic_speed="400G", leaf_ports=64, spine_ports=288, **keys
    )
    summary = made.summary()
    assert (summary["switches"]["leaf"], summary["tiers"], made.hall.servers_per_rack) == (
        1536,
        3,
        2,
    )
    assert made.capacity.ratios == (1, 192 / 28)  # the nearest whole number of uplinks within 7:1


def test_the_small_example():
    summary = plan(
        nodes=32, nics_per_node=4, nic_speed="400G", leaf_ports=64, spine_ports=32
    ).summary()
    assert (counts(summary), summary["links_per_pair"]) == ((4, 4, 0, 128, 128, 0), 8)
    assert (summary["gpus"], summary["bisection_gbps"]) == (256, 64 * 400)
    assert summary["warnings"] == [
        "PCIe is not stated: a 400G NIC needs a slot of Gen5 x16 or better"
    ]


def test_a_count_that_does_not_divide_is_still_cabled_evenly():
    """By ports alone it would be 65 leaves, 33 spines and 1.94 links a pair."""
    summary = plan(gpus=4160, nics_per_node=8, nic_speed="400G", leaf_ports=128).summary()
    assert (*counts(summary)[:2], summary["links_per_pair"]) == (65, 64, 1)
