"""The lists, the scenario and the folder itself."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from plait import ConfigError, PlaitError
from plait.planning import plan
from plait.planning.exports import frr, ports
from plait.sim import simulate
from plait.sim.loader import load as load_scenario
from tests.planning.exported import CLUSTERS, SMALL, cables, ends, exported, load, rows
from tests.planning.test_command import FLAGS, run

every_cluster = pytest.mark.parametrize("name", CLUSTERS)


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@every_cluster
def test_the_wiring_list_needs_exactly_what_the_bill_buys(name):
    _, folder = exported(name)
    wiring, summary = rows(folder / "wiring.csv"), load(folder / "plan.json")
    assert summary["version"] == 1
    assert len(cables(folder)) == 2 * len(wiring)
    assert sum(row["stage"] == "today" for row in wiring) == sum(summary["links"].values())

    order, needed = [stage["name"] for stage in summary["stages"]], {}
    for row in sorted(wiring, key=lambda row: order.index(row["stage"])):
        assert row["cable"].endswith(f", {row['length_m']} m")
        if not row["a_module"]:
            needed.setdefault(row["cable_id"], (row["stage"], row["cable"]))
        for side in "ab" if row["a_module"] else "":
            nic = row[f"{side}_port"].split("p")[0] if row[f"{side}_port"][0] in "ei" else None
            cage = row[f"{side}_device"], nic, row[f"{side}_cage"]
            needed.setdefault(cage, (row["stage"], row[f"{side}_module"]))
    assert Counter(needed.values()) == {
        (row["stage"], row["part"]): int(row["quantity"])
        for row in rows(folder / "bill.csv")
        if row["network"] == "compute" and row["category"] in ("cable", "module")
    }


def test_the_bill_adds_up_stage_by_stage_and_keeps_unknowns(tmp_path):
    plan({"gpus": 256, "gpus_in_18_months": 2048, "spares": "3%"}).save(tmp_path)
    spent, totals = 0, []
    for row in rows(tmp_path / "bill.csv"):
        if row["part"] == "total so far":
            assert float(row["low_usd"]) == spent
            assert row["note"].startswith("incomplete")
            totals.append(spent)
        elif row["low_usd_each"] == "unknown":
            assert (row["low_usd"], row["price_source"]) == ("unknown", "")
        elif row["category"] != "total":
            assert row["price_source"]
            assert row["price_date"]
            spent += (int(row["quantity"]) + int(row["spares"])) * float(row["low_usd_each"])
    assert totals == [s["cost"]["low_usd"] for s in load(tmp_path / "plan.json")["stages"]]
    assert 0 < totals[0] < totals[1]


def check_netbox(folder):
    tables = [rows(path) for path in sorted(folder.glob("netbox/*"))]
    sites, racks, roles, makers, types, devices, interfaces, links = tables

    def keys(table, *columns):
        found = {tuple(row[column] for column in columns) for row in table}
        assert len(found) == len(table)
        return found

    def refers(table, columns, known):
        assert {tuple(row[column] for column in columns.split()) for row in table} <= known

    for table in (sites, roles, makers, types):
        assert all(re.fullmatch("[a-z0-9-]{1,100}", slug) for (slug,) in keys(table, "slug"))
    refers(racks + devices, "site", keys(sites, "name"))
    refers(types, "manufacturer", keys(makers, "name"))
    refers(devices, "role", keys(roles, "name"))
    refers(devices, "rack", keys(racks, "name"))
    refers(devices, "manufacturer device_type", keys(types, "manufacturer", "model"))
    refers(interfaces, "device", keys(devices, "name"))
    keys(devices, "rack", "position")
    used = keys(links, "side_a_device", "side_a_name") | keys(links, "side_b_device", "side_b_name")
    assert used == keys(interfaces, "device", "name") == cables(folder).keys()
    assert {end for end in used if end in cables(folder, ["today"])} == {
        (row[f"side_{side}_device"], row[f"side_{side}_name"])
        for row in links
        for side in "ab"
        if row["status"] == "connected"
    }
    today = {device for device, _ in cables(folder, ["today"])}
    assert today == {row["name"] for row in devices if row["status"] == "active"}


@every_cluster
def test_each_netbox_file_refers_only_to_earlier_ones(name):
    check_netbox(exported(name)[1])


@every_cluster
def test_the_scenario_has_todays_graph_and_runs(name):
    made, folder = exported(name)
    fabric = load_scenario(folder / "scenario.yaml", {}).fabric

    def device(node):
        if node < fabric.hosts:
            return made.hardware.names[node // made.design.nics.per_node]
        return fabric.node_name(node).replace(".", "-")

    rising = (fabric.port_plane >= 0) & (fabric.tier[fabric.owner] < fabric.tier[fabric.neighbour])
    simulated = [
        (device(fabric.owner[port]), device(fabric.neighbour[port]), fabric.rate_bps[port] / 1e9)
        for port in np.flatnonzero(rising)
    ]
    today = [row for row in rows(folder / "wiring.csv") if row["stage"] == "today"]
    installed = [(row["a_device"], row["b_device"], float(row["gbps"])) for row in today]

    def renumbered(links):  # as switches that come later leave gaps in the numbers
        seen = {}
        return [
            (seen.setdefault(a, len(seen)), seen.setdefault(b, len(seen)), r) for a, b, r in links
        ]

    assert renumbered(simulated) == renumbered(installed)
    summary = simulate(folder / "scenario.yaml").summary()
    assert (summary["flows"], summary["unfinished"], summary["drops"]) == (fabric.hosts, 0, 0)


def test_roce_is_spread_over_the_spines_as_the_hosts_are_told(tmp_path):
    keys = {"nodes": 16, "nics_per_node": 4, "nic_speed": "400G", "leaf_ports": 32}
    settings = plan(**keys).save(tmp_path)["settings"]
    transport = load(tmp_path / "scenario.yaml")["transport"]
    pairs, timer = settings["queue_pairs"], settings["dcqcn_increase_us"]
    assert (transport["queue_pairs"], transport["roce"]) == (
        pairs,
        {"increase_interval": f"{timer}us"},
    )
    assert f"NCCL_IB_QPS_PER_CONNECTION={pairs}\n" in (tmp_path / "hosts/nccl.conf").read_text()
    assert re.search(f"echo {timer} .*rpg_time_reset", (tmp_path / "hosts/setup.sh").read_text())

    def slowdown(**changes):
        return simulate(tmp_path / "scenario.yaml", **changes).summary()["slowdown"]["mean"]

    assert slowdown() < 1.5 < 3 < slowdown(**{"transport.queue_pairs": 1})
    assert plan(**keys | {"nodes": 4}).summary()["settings"]["queue_pairs"] == 1  # one switch


def test_infiniband_gets_no_ethernet_settings_and_says_so():
    _, folder = exported("infiniband")
    assert [path.name for path in folder.iterdir() if path.is_dir()] == ["netbox"]
    (why,) = load(folder / "plan.json")["settings"]["reasons"]
    assert "no Ethernet settings" in why
    assert why in (folder / "README.md").read_text()


def test_the_readme_lists_all_that_is_there_and_pieces_change_nothing(tmp_path, monkeypatch):
    made, folder = exported("mrc, rail-only")
    listed = re.findall(r"^\| `([^`/]+)", (folder / "README.md").read_text(), re.MULTILINE)
    assert {*listed, "README.md", ".plait-files"} == {path.name for path in folder.iterdir()}
    monkeypatch.setattr(ports, "_AT_ONCE", 5)
    made.save(tmp_path)
    assert contents(tmp_path) == contents(folder)


@pytest.mark.parametrize(
    "text", ["=cmd|\"a\",'b'", "../$(x) `y`: #{z}", "<b>[red]集群 é", "@" + "x" * 59]
)
def test_names_stay_text(tmp_path, text):
    model = {"kind": "switch", "technology": "ethernet", "cages": 8, "cage_speed": "400G"}
    model |= {"ports": {"400G": 8}, "price": 5, "source": text, "date": "2026-01"}
    leaf, spine = text * 3 + " a", text * 3 + " b"
    cluster = {"name": text, "nodes": 5, "nics_per_node": 2, "leaf": leaf, "spine": spine}
    cluster["parts"] = [model | {"name": leaf, "maker": text}, model | {"name": spine}]
    cluster["growth"] = [{"name": text, "nodes": 6}]
    plan(cluster).save(out := tmp_path / "out")

    assert list(tmp_path.iterdir()) == [out]
    assert load(out / "plan.json")["name"] == text
    cell = "'" + text if text[0] in "=@" else text
    assert rows(out / "netbox/1-sites.csv")[0]["name"] == cell
    assert {row["stage"] for row in rows(out / "wiring.csv")} == {"today", cell}
    first = rows(out / "bill.csv")[0]
    assert (first["maker"], first["price_source"], first["part"].lstrip("'")) == (cell, cell, leaf)
    check_netbox(out)
    for path in (path for path in out.rglob("*") if path.is_file()):
        if path.suffix == ".csv":
            cells = [cell for row in rows(path) for cell in row.values()]
            assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
        elif path.name not in ("plan.json", "README.md"):
            assert text not in path.read_text("utf-8")
    assert re.fullmatch("[a-z0-9-]+", load(out / "containerlab/slice.clab.yml")["name"])


@pytest.mark.parametrize("text", ["a\nb", "a\rb", "a\u2028b", "\x1b[2J"])
def test_a_name_of_several_lines_is_refused(text):
    part = {"name": "SN5600", "price": 1, "source": text, "date": "2026-01"}
    for keys in ({"name": text}, {"growth": [{"name": text, "nodes": 3}]}, {"parts": [part]}):
        with pytest.raises(ConfigError, match="must be one line of text"):
            plan(SMALL | {"nodes": 2} | keys)


def test_a_rerun_removes_our_stale_files_and_never_a_users(tmp_path):
    plan(CLUSTERS["vrf"]).save(out := tmp_path / "out")
    theirs = [out / "notes.txt", out / "frr/leaf99.conf", out / "frr/leaf1.conf", tmp_path / "x"]
    for path in theirs:
        path.write_text("mine")
    (tmp_path / "bill.csv").write_bytes((out / "bill.csv").read_bytes())
    manifest = (out / ".plait-files").read_text()
    digest = re.search(r"(\w+)  bill.csv", manifest)[1]
    (out / ".plait-files").write_text(f"{manifest}{digest}  ../bill.csv\n")

    plan(CLUSTERS["infiniband"]).save(out)
    assert all(path.read_text() == "mine" for path in theirs)
    assert (tmp_path / "bill.csv").exists()
    kept = dict.fromkeys(["notes.txt", "frr/leaf99.conf", "frr/leaf1.conf"], b"mine")
    assert contents(out) == contents(exported("infiniband")[1]) | kept | {"frr": False}


def test_a_folder_of_a_newer_plait_is_left_alone(tmp_path):
    (tmp_path / ".plait-files").write_text("# Version 2. Something else\n")
    with pytest.raises(ConfigError, match=r"\.plait-files: .* version 1, not 2, of the plan"):
        plan(CLUSTERS["vrf"]).save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [".plait-files"]


@pytest.mark.parametrize("name", ["README.md", "frr"])
def test_a_users_file_in_the_way_is_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ConfigError, match=f"it has a {name} that plait plan did not write"):
        plan(SMALL | {"nodes": 2}).save(tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize("renames", [None, 0, 1, 2, 30, 61])
@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_run_leaves_earlier_output(tmp_path, monkeypatch, error, renames):
    plan(CLUSTERS["infiniband"]).save(tmp_path)
    before, rename, count = contents(tmp_path), Path.rename, iter(range(10**6))

    def fail(*_):
        raise error

    def rename_and_fail(source, target):
        rename(source, target)
        if next(count) == renames:
            fail()

    if renames is None:
        monkeypatch.setattr(frr, "config", fail)
    monkeypatch.setattr(Path, "rename", rename_and_fail)
    with pytest.raises(PlaitError if isinstance(error, OSError) else KeyboardInterrupt):
        plan(CLUSTERS["vrf"]).save(tmp_path)
    assert contents(tmp_path) == before


def test_the_command_writes_the_folder_or_says_why_not(tmp_path):
    shown = run(*FLAGS.split(), "--out", tmp_path / "a/b").stdout
    assert "PFC headroom" in shown
    assert ends(rows(tmp_path / "a/b/wiring.csv")[0]) == (("gpu001", "eth1"), ("leaf0", "swp1"))
    refused = run(*FLAGS.split(), "--out", tmp_path / "a/b/bill.csv")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert refused.stderr.endswith("cannot write results there: Not a directory\n")
