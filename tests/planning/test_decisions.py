"""Defaults, refusals, growth and the bill, by example."""

import pytest

import plait
from plait.planning import plan


def summary(**keys):
    return plan(keys).summary()


def line(found, part):
    return next(each for each in found["bill"] if each["part"] == part)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"gpus": 4096}, (8, 400, "rail-optimised", 1)),
        ({"gpus": 4096, "nic_speed": "800G"}, (4, 800, "rail-optimised", 1)),
        ({"gpus": 512}, (4, 400, "rail-optimised", 1)),
        ({"gpus": 64}, (4, 400, "top-of-rack", 1)),
        ({"gpus": 256}, (4, 400, "top-of-rack", 1)),
        ({"gpus": 4096, "nic": "ConnectX-8", "planes": 2}, (4, 800, "rail-optimised", 1)),
        ({"gpus": 4096, "nic": "ConnectX-7", "pcie": "gen4"}, (8, 200, "rail-optimised", 1)),
        ({"gpus": 4096, "planes": 8}, (4, 800, "rail-optimised", 1)),
        ({"gpus": 2048, "workload": "Fine tuning"}, (4, 400, "top-of-rack", 2)),
        ({"gpus": 2048, "workload": "inference"}, (2, 200, "top-of-rack", 2)),
        ({"gpus": 4096, "pcie": "gen4"}, (8, 200, "rail-optimised", 1)),
    ],
)
def test_defaults_follow_the_workload(keys, expected):
    found = summary(**keys)
    assert (
        tuple(found[k] for k in ("nics_per_node", "nic_gbps", "layout", "oversubscription"))
        == expected
    )


@pytest.mark.parametrize(
    ("keys", "limit", "cure"),
    [
        (
            {"nic_speed": "400G", "pcie": "Gen4 x16"},
            "252 Gb/s",
            "nic_speed 200G .*or pcie Gen5 x16",
        ),
        (
            {"nic_speed": "800G", "pcie": "PCIe 5.0"},
            "504 Gb/s",
            "nic_speed 400G .*or pcie Gen6 x16",
        ),
        (
            {"nic_speed": "800G", "nics_per_node": 8, "pcie": "Gen4", "gpus_in_18_months": 131072},
            "252 Gb/s",
            "or pcie Gen6 x16 and",
        ),
        ({"nic_speed": "400G", "pcie": "Gen6 x8"}, "run at Gen5 x8", "pcie Gen5 x16"),
        ({"planes": 3}, "133.333G a link", "planes 4"),
        ({"rails": 3, "nics_per_node": 8}, "among 3 rails", "rails 4 .*or rails left out"),
        ({"spines": 1000}, "1,000 up", "spines 64"),
        ({"leaf_ports": 64, "spine_ports": 1}, "a spine needs 1 port", "has spine_ports 4 "),
        (
            {"leaf_ports": 16, "gpus_in_18_months": 4096},
            "gpus_in_18_months: three tiers",
            "has gpus_in_18_months 1024 ",
        ),
        ({"racks": {"servers": 7}}, "cannot hold 7 servers", "servers 6"),
        ({"racks": {"units": 4}}, "a device of 8U", "units 8"),
        ({"nic": "ConnectX-8", "nic_speed": "800G"}, "2 x 400G", "planes 2"),
        ({"leaf": "SN5610"}, "only 64 x 800G", "leaf SN5600"),
        ({"leaf": "QM9700"}, "is InfiniBand", "leaf SN5600"),
        (
            {"leaf_ports": 8},
            "reach 128 NICs",
            r"nodes 32 \(256 GPUs in 3 tiers\); or planes 2 and leaf_ports 16",
        ),
        ({"leaf_ports": 64, "nics_per_leaf": 40}, "needs 80 cages", "nics_per_leaf 32"),
        ({"leaf_ports": 64, "leaves": 6}, "among 4 rails", "leaves 8"),
        ({"checkpoint": {"size": "100TB", "time": "10s"}}, "80 Tb/s", "70 s"),
    ],
)
def test_an_impossible_request_gives_the_limit_and_the_nearest_design(keys, limit, cure):
    with pytest.raises(plait.ConfigError, match=f"{limit}.*nearest design that works.*{cure}"):
        summary(gpus=512, **keys)


def test_a_nic_of_a_speed_that_no_port_has_is_blamed():
    part = {"name": "Odd", "kind": "nic", "ethernet": "56G", "source": "x", "date": "2026-01"}
    with pytest.raises(plait.ConfigError, match=r"nic: no port runs at 56G.*nic left out"):
        summary(gpus=64, nic="Odd", parts=[part])


def test_a_size_that_no_memory_holds_is_refused_by_arithmetic():
    with pytest.raises(plait.ConfigError, match=r"a plan holds at most.*works has nodes"):
        summary(gpus=4_000_000, nics_per_node=8, planes=8)


@pytest.mark.parametrize(
    ("keys", "switches"),
    [
        # The fullest leaf has 85 down and 43 up, and so 43 spines.
        ({"nodes": 128, "rails": 8, "leaf_ports": 128, "oversubscription": "2:1"}, (16, 5, 0)),
        # A ratio that divides the ports is kept, though 45 down and 15 up would save spines.
        ({"nodes": 100, "leaf_ports": 64, "oversubscription": "3:1"}, (17, 8, 0)),
        # Two servers on a leaf, while that takes no third tier; then 18 NICs.
        ({"nodes": 72, "leaf_ports": 36}, (36, 16, 0)),
        ({"nodes": 81, "leaf_ports": 36}, (36, 18, 0)),
    ],
)
def test_a_leaf_is_filled_so_as_to_waste_no_switches(keys, switches):
    found = summary(nics_per_node=8, layout=None if "rails" in keys else "tor", **keys)
    assert tuple(found["switches"].values()) == switches


def test_given_counts_of_three_tiers_are_evaluated_where_two_would_reach():
    found = summary(gpus=2048, leaf_ports=64, leaves=64, spines=64, cores=32)
    assert (found["tiers"], found["oversubscription"]) == (3, 1)
    assert found["switches"] == {"leaf": 64, "spine": 64, "core": 32}


def test_a_lone_spine_is_warned_of():
    found = summary(gpus=256, transport="mrc", leaf="SN4700", spine="SN5600")
    assert any("only one spine" in warning for warning in found["warnings"])


def test_a_models_cap_on_logical_ports_holds():
    keys = {"gpus": 8192, "nics_per_node": 8, "nic_speed": "800G", "planes": 8}
    leaves = [
        summary(**keys, leaf=model)["switches"]["leaf"] for model in ("SN5640", "SN5600", "DS5000")
    ]
    assert leaves == [256, 512, 512]


def test_rail_only_needs_no_spines_while_a_rail_fits_a_leaf():
    found = summary(nodes=64, nics_per_node=8, layout="rail-only", leaf_ports=64)
    assert (found["switches"], found["hops"]) == ({"leaf": 8, "spine": 0, "core": 0}, 1)


def test_growth_buys_each_tier_when_it_has_something_to_join():
    found = summary(
        nodes=4, growth=[2048, 4096, "8,192"], nics_per_node=8, leaf_ports=64, layout="tor"
    )
    assert [tuple(stage["switches"].values()) for stage in found["stages"]] == [
        (1, 0, 0),
        (64, 64, 128),
        (128, 128, 128),
        (256, 256, 128),
    ]
    assert found["switches"] == found["stages"][0]["switches"]
    adds = {each["category"]: each["quantity"] for each in found["stages"][2]["adds"]}
    assert (adds["leaf"], adds["nic"], "core" in adds) == (64, 2048, False)


def test_a_rack_has_copper_to_its_own_leaf_and_optics_beyond():
    made = plan({"nodes": 256, "nics_per_node": 8, "leaf_ports": 64, "layout": "tor"})
    of_servers = made.hardware.link_tier == 0
    assert set(made.cabling.medium[of_servers]) == {0}
    assert made.cabling.metres[of_servers].max() == 3
    far = made.cabling.metres > 3
    assert far.sum() > 2000
    assert set(made.cabling.medium[far]) == {1}


def test_a_twin_port_module_serves_two_links():
    found = summary(nodes=128, transport="infiniband", racks={"copper_reach": 0, "aoc_reach": 0})
    assert found["cabling"] | {"racks": 0, "longest_m": 0} == {
        "links": 2048,
        "logical_ports": 4096,
        "cages": 1024 + 48 * 32,
        "modules": 1024 + 48 * 32,
        "cables": 0,
        "fibre_cables": 2048,
        "fibres": 2048 * 8,
        "racks": 0,
        "longest_m": 0,
    }
    assert line(found, "400G SR module")["quantity"] == 1024


def test_lanes_of_200g_take_single_mode_modules_of_their_own():
    found = summary(gpus=1024, transport="infiniband", nic_speed="800G")
    assert found["cabling"]["cables"] == 0
    at_a_nic = line(found, "800G DR module of 200G lanes")
    assert (at_a_nic["quantity"], at_a_nic["watts_each"]) == (512, None)


def test_dense_racks_are_warned_of_until_they_hold_fewer_switches():
    assert any("dense" in warning for warning in summary(gpus=8192)["warnings"])
    spread = summary(gpus=8192, racks={"switches": 8})
    assert not any("dense" in warning for warning in spread["warnings"])


def test_a_total_of_which_nothing_is_known_is_not_zero():
    found = plan(nodes=64, nics_per_node=8, nic_speed="400G", leaf_ports=64, rails=8).summary()
    assert (found["cost"]["low_usd"], found["cost"]["high_usd_per_gpu"]) == (None, None)


def test_an_entry_may_name_the_maker():
    quote = {"name": "NVIDIA SN5600", "price": 50_000, "source": "our quote", "date": "2026-11"}
    assert line(summary(gpus=64, parts=quote), "SN5600")["high_usd_each"] == 50_000


def test_an_unknown_marks_its_total_until_a_catalogue_gives_it(tmp_path):
    keys = {"nodes": 2, "nics_per_node": 4, "leaf": "SN4700", "spares": "10%"}
    before = summary(**keys)
    assert before["cost"]["unknown"] == ["SN4700", "400G copper, 3 m"]
    assert (before["cost"]["complete"], before["cost"]["low_usd"]) == (False, 9 * 1599)
    assert (before["power"]["unknown"], line(before, "SN4700")["low_usd_each"]) == (
        ["ConnectX-7"],
        None,
    )

    quote = "source: our quote, date: 2026-11-30"
    (tmp_path / "quotes.yaml").write_text(
        f"parts:\n- {{name: sn4700, price: '$20,000', {quote}}}\n"
        f"- {{name: 400G copper, price: [90, 110], {quote}}}\n"
        f"- {{name: ConnectX-7, watts: 25, {quote}}}\n"
    )
    after = summary(**keys, catalogue=str(tmp_path / "quotes.yaml"))
    assert (after["cost"]["complete"], after["power"]["complete"]) == (True, True)
    assert after["cost"]["high_usd"] == 2 * 20_000 + 9 * 1750 + 9 * 110
    assert after["power"]["watts_per_gpu"] == pytest.approx((630 + 8 * 25 + 16 * 0.1) / 16)
    sources = line(after, "SN4700")["sources"]
    assert sources["price"] == {"source": "our quote", "date": "2026-11-30"}
    assert "NVIDIA" in sources["watts"]["source"]
    assert line(after, "ConnectX-7")["gpudirect_rdma"] is True


def test_storage_is_sized_from_the_checkpoint():
    keys = {"gpus": 1024, "checkpoint": {"size": "6TB", "time": "1min"}}
    separate, shared = summary(**keys), summary(**keys, traffic="vrf")
    assert separate["storage"] == shared["storage"] == {"gbps": 800, "ports": 5}
    assert {each["network"] for each in separate["bill"]} == {"compute", "storage", "management"}
    assert {each["network"] for each in shared["bill"]} == {"compute"}
    assert separate["switches"] == shared["switches"]
    assert any("reserved_ports" in warning for warning in shared["warnings"])


def test_alternatives_stand_side_by_side():
    ours = {"wide": {"nic_speed": "800G"}, "cheap": {"oversubscription": "3:1"}}
    found = plan({"gpus": 4096, "pcie": "gen5", "alternatives": ours}).summary(compare=True)
    others = {each["name"]: each for each in found["alternatives"]}
    assert "cannot feed" in others["wide"]["refused"]
    assert others["cheap"]["links"]["leaf_spine"] < found["links"]["leaf_spine"] / 2
    assert "RoCE, 8 x 400G" not in others  # it is this plan
    assert others["InfiniBand, 8 x 400G"]["tiers"] == 3
    assert others["MRC, 4 x 800G, 8 planes, PCIe Gen6 x16"]["tiers"] == 2
