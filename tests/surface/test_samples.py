"""Every version of plait opens the samples whole.

That a newer version of a format is refused is in test_saved_files.py, and for the folders beside
the tests of what writes them.
"""

import csv
import json
import shutil
import tarfile
from dataclasses import asdict
from ipaddress import IPv6Address

import pytest

from plait import ConfigError
from plait.conform.description import read_description
from plait.planning import plan
from plait.sim import simulate, sweep
from plait.sim.loader import load
from plait.sim.sweeps import store
from plait.transport.srv6 import read_routes
from tests.files.conftest import ends, home, make_ends
from tests.surface.outputs import SAMPLES, keys

__all__ = ["ends", "home", "make_ends"]

US, G, MIB = 10**6, 10**9, 2**20  # in picoseconds, bits per second and bytes


def has(thing, **expected):
    found = thing if isinstance(thing, dict) else {key: getattr(thing, key) for key in expected}
    assert {key: found[key] for key in expected} == expected


@pytest.fixture
def copies(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))
    return tmp_path / "samples"


@pytest.fixture(scope="module")
def experiment():
    return load(SAMPLES / "scenario.yaml", {})


def test_a_scenarios_fabric_switches_and_transport(experiment):
    has(experiment, seed=7, until=10**12, sample_every=100 * US)
    fabric = experiment.fabric
    has(fabric, hosts=8, planes=2, hosts_per_server=2)
    assert set(fabric.rate_bps) == {100 * G, 1600 * G}
    assert (fabric.delay_ps.max(), fabric.latency_ps.max()) == (500_000, 300_000)
    leaf = fabric.neighbour[fabric.ports_of(fabric.node("p1.leaf1"))]
    assert [fabric.node_name(node) for node in leaf] == [
        *("host1", "host3", "host5", "host7", "p1.spine0", "p1.spine1")
    ]
    switches = experiment.switching
    has(switches, routing="adaptive", reconverge_after=50 * US, flowlet_gap=10 * US)
    has(switches, trimming=False, shared_buffer=16 * MIB, alpha=0.125, ecn=True)
    has(switches, ecn_min=40_000, ecn_max=160_000, ecn_probability=0.5, ecn_last_hop=False)
    assert [tuple(asdict(each).values()) for each in switches.classes] == [
        ("training", 1, 3, None),
        ("storage", 0, 1, False),
    ]
    transport = experiment.transport
    has(transport, protocol="metaroce", profile="spec", pmtu=4096, queue_pairs=2, entropies=32)
    has(transport, give_up_after=500_000 * US)
    has(transport.mrc, mpr=4, max_immediates=32, sack_threshold=16384, timestamps=True)
    has(transport.metaroce, sack_mode="delayed", min_rto_ns=200_000, lambda_=0.5)
    has(transport.roce, g=1 / 16, cnp_interval_ns=50_000, retries=5)
    [(hosts, nics)] = transport.roce_nics
    assert (hosts.tolist(), nics) == ([0, 1, 2, 3], {"min_rate_bps": G})


def test_a_scenarios_faults(experiment):
    assert [(f.kind, f.start, f.end, f.value, len(f.ports)) for f in experiment.faults] == [
        ("slow", 0, 20 * US, 0.5, 4),
        ("drop", 0, None, 0, 4),
        ("black_hole", US, 3 * US, 0, 1),
        ("down", 10 * US, 30 * US, 0, 2),
        ("down", 40 * US, 42 * US, 0, 2),
        ("down", 45 * US, 47 * US, 0, 2),
        ("down", 60 * US, 70 * US, 0, 4),
        ("loss", 80 * US, 100 * US, 0.001, 24),
    ]
    has(experiment.faults[1], packet="data", nth=3)


def test_an_accelerator(experiment):
    chip = experiment.accelerator
    has(chip, name="Sample 100", flops=1e14, efficiency=0.5, memory_bandwidth=2 * 10**12)
    has(chip, price_per_hour=1.5, nics=2, nic_speed=100 * G, pcie=461 * G, hosts_per_server=2)
    has(chip, scale_up_speed=1600 * G, scale_up_efficiency=0.9, slice=65536, launch=2 * US)
    has(chip, write_time=300_000, doorbell=600_000, reduce_bandwidth=10**12, interference=0.1)
    has(chip, sources={"flops": "made up"}, engines=4)  # which the scenario replaces


def test_a_scenarios_traffic_and_jobs_run():
    results = simulate(SAMPLES / "scenario.yaml")
    summary, table = results.summary(), results.flows
    flows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]

    def of(size):
        return [flow for flow in flows if flow["size_bytes"] == size]

    assert summary["unfinished"] == 0
    assert [flow["start_us"] for flow in of(10_000)].count(5) == 8
    assert [flow["destination"] for flow in of(20 << 10)] == [2, 2, 2]
    assert {(flow["source"], flow["destination"]) for flow in of(3000)} == {(5, 6), (6, 5)}
    assert any(1000 < flow["size_bytes"] <= 2000 for flow in flows)
    [request], [reply], [thanks] = of(100), of(50_000), of(8)
    has(request, name="request", source=0, destination=7, start_us=1, **{"class": "storage"})
    assert 1 < reply["start_us"] < request["end_us"] < reply["end_us"] <= thanks["start_us"]
    [job] = summary["jobs"]
    has(job, name="llm", model="language", gpus=4, steps=2)
    calls = {(each["job"], each["group"]): each for each in summary["collectives"]}
    has(calls["llm", "tensor"], ranks=2, size_bytes=2 * 64 * 64)  # micro-batch, sequence, hidden
    [ring] = (each for (name, _), each in calls.items() if name == "ring")
    has(ring, collective="all_reduce", algorithm="ring", ranks=4, size_bytes=65536, calls=3)


def test_a_cluster():
    made = plan(SAMPLES / "cluster.yaml")
    summary = made.summary()
    has(summary, name="sample", workload="fine-tuning", gpus=32, nodes=8, transport="mrc")
    has(summary, nics_per_node=2, nic_gbps=400, layout="rail-optimised", rails=2, planes=2)
    has(summary, oversubscription=2, switches={"leaf": 4, "spine": 2, "core": 0})
    has(summary, links={"host": 32, "leaf_spine": 16, "spine_core": 0})
    has(summary["settings"], mtu=4400)
    stages = [(stage["name"], stage["gpus"]) for stage in summary["stages"]]
    assert stages == [("today", 32), ("spring", 48), ("stage 3", 64)]
    full, huge = summary["alternatives"]
    has(full, name="Full", oversubscription=1)
    assert "refused" in huge
    cluster = made.cluster
    has(cluster, pcie=(5, 16), uplink_speed=200 * G, reserved_ports=4, traffic="separate")
    has(cluster, spares=0.05, first_server="node01", nos="sonic", accelerator="accelerator.yaml")
    has(cluster.checkpoint, size=10**12, time=60, speed=200 * G)
    has(cluster.racks, servers=4, switches=8, units=42, server_units=6, per_row=10, width=0.8)
    has(cluster.racks, row_pitch=3, most_cables=500, copper_reach=2, aoc_reach=20)
    [nic] = (line for line in summary["bill"] if line["part"] == "N400")
    has(nic, quantity=16, low_usd_each=1400)
    assert nic["sources"]["price"] == {"source": "a quote", "date": "2026-02"}


def test_a_catalogue():
    catalogue = plan(gpus=8, catalogue=SAMPLES / "catalogue.yaml").catalogue
    parts = catalogue.find("switch", "S32", "leaf"), catalogue.find("nic", "N400", "nic")
    switch, nic = ({key: part.get(key) for key in part.figures} for part in parts)
    has(switch, maker="Sample", asic="One", technology="ethernet", cages=32, cage_speed=800 * G)
    has(switch, cage_type="osfp", ports={800 * G: 32, 400 * G: 64, 200 * G: 128}, rack_units=1)
    has(switch, buffer=128 * 10**6, trimming=True, telemetry="counters", watts=500)
    has(nic, ethernet=((1, 400 * G), (2, 200 * G)), infiniband=((1, 400 * G),), pcie=(5, 16))
    has(nic, cages=1, gpudirect=True, watts=25)
    assert [part.figures["price"] for part in parts] == [
        ((20_000, 30_000), "made up", "2026-01"),
        ((1500, 1500), "made up too", "2026-01-31"),
    ]


def test_a_device():
    found = read_description(SAMPLES / "device.yaml")
    has(found, protocol="metaroce", mtu=2048, tags=(0, 3), unused_qp=0x33, patience=2)
    has(found, retry_timeout=0.05, lacks=("read_immediate", "atomics"))
    has(found.device, address="127.0.0.2", port=2767, qp=0x22, psn=0x050100)
    has(found.tester, address="127.0.0.1", port=None, qp=17, psn=0)
    has(found.region, key=0x1000, address=0x8000, size=128 << 10, unused_key=0x2000)
    has(found.region, read_only_key=0x3000, write_only_key=0x4000)
    has(found.commands, reset=("nicctl", "reset"), post=("nicctl", "{verb}", "{size}"), timeout=5)


def test_srv6_paths():
    routes = read_routes(SAMPLES / "srv6-paths.json")
    has(routes.dscp, no_trim=24, trimmable=26, trimmable_retransmission=27, trimmed=11)
    has(routes.dscp, trimmed_last_hop=12, control=48)
    assert len(routes.paths) == 2
    outer = routes.paths[IPv6Address("fd10:0:2:1::2")]
    assert list(map(str, outer)) == ["fcbb:bb00:3:5:4:1::", "fcbb:bb00:3:6:4:1::"]


@pytest.mark.parametrize(("build", "reused"), [("sample", 2), ("a later one", 0)])
def test_a_sweep_resumes_with_the_runs_of_its_own_build(copies, monkeypatch, build, reused):
    monkeypatch.setattr(store, "this_build", lambda: build)
    stored = json.loads((copies / "sweep/sweep.json").read_text())
    summary = sweep("swept.yaml", {"seed": [1, 2, 3]}, out="sweep", workers=1).summary()
    assert summary["reused"] == reused
    assert summary["runs"][:reused] == stored["runs"][:reused]
    assert [(run["seed"], run["flows"]) for run in summary["runs"]] == [(1, 3), (2, 3), (3, 3)]


def test_a_partial_transfer_resumes(ends, home, tmp_path):
    """It was cut off after its first block."""
    with tarfile.open(SAMPLES / "partial-transfer.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        archive.extractall(home)
    content = b"a" * (4 * MIB) + b"b" * (4 * MIB) + b"c" * 1000
    (source := tmp_path / "weights").write_bytes(content)
    for end in ends.move(source):
        has(end, committed=True, bytes_resumed=4 * MIB, bytes_sent=4 * MIB + 1000)
    assert {path.name: path.read_bytes() for path in home.iterdir()} == {"weights": content}


def layout(folder):
    """Each file's name, with each of its keys or columns."""
    for file in folder.iterdir():
        text = file.read_text()
        names = (
            keys(json.loads(text))
            if file.suffix == ".json"
            else next(csv.reader([text.split()[0]]))
        )
        yield from ((file.name, name) for name in names)


def test_results_are_written_as_a_reader_of_the_sample_expects(copies):
    stored = set(layout(copies / "results"))
    assert ("flows.csv", "fct_us") in stored
    simulate("swept.yaml").save("results")
    assert stored <= set(layout(copies / "results"))


def test_newer_results_are_not_written_over(copies):
    (summary := copies / "results/summary.json").write_text('{"version": 2}')
    with pytest.raises(ConfigError, match="version 1, not 2, of the simulation results format"):
        simulate("swept.yaml").save("results")
    assert summary.read_text() == '{"version": 2}'


def test_a_plans_folder_is_known_by_its_manifest_and_its_scenario_runs(copies):
    has(simulate("plan/scenario.yaml").summary(), hosts=2, unfinished=0)
    stored = json.loads((copies / "plan/plan.json").read_text())
    flags = {"nics_per_node": 2, "nic_speed": "100G", "leaf_ports": 4, "transport": "infiniband"}
    summary = plan(nodes=1, **flags).save("plan")  # which replaces no file that is not its own
    assert set(keys(stored)) <= set(keys(summary))
    has(summary, gpus=stored["gpus"], switches=stored["switches"], links=stored["links"])
