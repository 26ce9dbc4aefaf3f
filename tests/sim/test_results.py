import csv
import json

import numpy as np
import pytest

from plait import ConfigError, PlaitError
from plait.sim import output, simulate

FABRIC = {"hosts": 8, "nic_speed": "200G", "planes": 2, "leaf_ports": 4}
INCAST = {"fabric": FABRIC, "traffic": {"pattern": "incast", "size": "300KB"}}
NAMES = ["=1+1", 'say "hi", twice', "\N{SNOWMAN}"]
CUT_OFF = {
    "fabric": FABRIC,
    "traffic": {
        "flows": [
            {"name": NAMES[0], "from": 2, "to": 3, "size": 1, "after": NAMES[1]},
            {"name": NAMES[1], "from": 0, "to": 7, "size": "1MB"},
            {"name": NAMES[2], "from": 1, "to": 2, "size": 1},
        ]
    },
    "transport": {"give_up_after": "1ms"},
    "faults": {"kind": "fail", "nic": 7},
}


@pytest.fixture(scope="module")
def incast():
    return simulate(INCAST, sample_every="10us")


def test_the_summary_agrees_with_the_tables(incast):
    summary, times = incast.summary(), incast.flows["fct_us"]
    expected = [times.min(), times.mean(), *np.percentile(times, [50, 99]), times.max()]
    assert list(summary["fct_us"]) == ["min", "mean", "p50", "p99", "max"]
    assert list(summary["fct_us"].values()) == pytest.approx(expected)
    assert summary["end_us"] == incast.flows["end_us"].max()
    assert summary["retransmits"] == incast.flows["retransmits"].sum() > 0
    for key in ("trims", "ecn_marks"):
        assert summary[key] == incast.links[key].sum() == incast.planes[key].sum() > 0


def test_an_incast_fills_the_last_hop_of_each_plane(incast):
    links = incast.links
    busiest = np.argsort(links["bytes"])[-2:]
    assert set(links["to"][busiest]) == {"host0"}
    assert set(links["plane"][busiest]) == set(links["to_port"][busiest]) == {0, 1}
    assert links["utilisation"][busiest] == pytest.approx(0.8, abs=0.2)
    assert 4 < incast.flows["slowdown"].max() < 8
    assert incast.planes["bytes"].sum() > 7 * 300_000


def test_the_series_adds_up_to_the_traffic(incast):
    series = incast.series
    sent = series["throughput_gbps"] @ np.diff(series["time_us"], prepend=0) * 1000 / 8
    assert sent == pytest.approx(7 * 300_000, rel=0.01)
    assert series["throughput_gbps"] == pytest.approx(
        series["plane0_throughput_gbps"] + series["plane1_throughput_gbps"]
    )
    assert series["leaf_deepest_queue_bytes"].max() > 50_000


@pytest.mark.parametrize(("duration", "drops"), [("1us", 0), ("1ms", 1)])
def test_a_chosen_drop_ends_with_its_fault(duration, drops):
    fault = {"kind": "drop", "nic": 1, "nth": 50, "duration": duration}
    assert simulate(INCAST, faults=fault).summary()["drops"] == drops


def test_one_seed_gives_one_result():
    first, again, other = (simulate(INCAST, seed=seed).flows["fct_us"] for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_dependencies_delay_flows():
    flows = [
        {"name": "a", "from": 0, "to": 7, "size": "100KB"},
        {"from": 1, "to": 2, "size": 1, "after": "a", "start": "3us"},
        {"from": 7, "to": 3, "size": 1, "after_arrival": "a"},
    ]
    table = simulate({"fabric": FABRIC, "traffic": {"flows": flows}}).flows
    assert table["start_us"][1] == pytest.approx(table["end_us"][0] + 3)
    assert table["start_us"][2] == pytest.approx(table["end_us"][0] - 4, abs=0.1)


def test_stuck_flows_have_no_time_and_causes_come_first():
    results = simulate(CUT_OFF)
    assert np.isnan(results.flows["fct_us"]).tolist() == [True, True, False]
    assert np.isnan(results.flows["start_us"]).tolist() == [True, False, False]
    assert list(results.stuck) == [0, 1]
    summary = results.summary()
    assert [flow["name"] for flow in summary["stuck"]] == [NAMES[1], NAMES[0]]
    assert summary["fct_us"]["max"] == pytest.approx(results.flows["fct_us"][2])


def test_files_hold_names_as_text_and_gaps_as_gaps(tmp_path, incast):
    incast.save(tmp_path)
    assert (tmp_path / "series.csv").exists()
    results = simulate(CUT_OFF)
    results.save(tmp_path)

    assert not (tmp_path / "series.csv").exists()
    with (tmp_path / "flows.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == ["'=1+1", *NAMES[1:]]
    assert [bool(row["fct_us"]) for row in rows] == [False, False, True]
    tables = json.loads((tmp_path / "tables.json").read_text())
    assert (tables["version"], tables["flows"]["name"]) == (1, NAMES)
    assert tables["flows"]["fct_us"][0] is None
    assert tables["links"]["bytes"] == results.links["bytes"].tolist()
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary == {"version": 1, **results.summary()}


def test_a_failed_write_leaves_the_earlier_files(tmp_path, incast, monkeypatch):
    def contents():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def fill_the_disk(*_):
        raise OSError(28, "No space left on device")

    incast.save(tmp_path)
    before = contents()
    monkeypatch.setattr(output, "_write_json", fill_the_disk)
    with pytest.raises(PlaitError, match="No space left"):
        simulate(CUT_OFF).save(tmp_path)
    assert contents() == before


def test_the_wait_for_the_first_flow_is_one_step_of_the_series(incast):
    late = simulate(INCAST, sample_every="10us", **{"traffic.start": "2s"}).series
    assert late["time_us"][:3].tolist() == [2_000_000, 2_000_010, 2_000_020]
    assert late["throughput_gbps"][0] == 0 < late["throughput_gbps"][1]
    assert len(late["time_us"]) == pytest.approx(len(incast.series["time_us"]), abs=3)


@pytest.mark.parametrize("protocol", ["mrc", "roce"])
def test_a_lone_flow_has_no_slowdown_where_uplinks_are_slower_than_the_nic(protocol):
    fabric = {"hosts": 8, "hosts_per_leaf": 4, "nic_speed": "400G", "fabric_speed": "100G"}
    traffic = {"flows": [{"from": 0, "to": 7, "size": "2MB"}]}
    results = simulate({"fabric": fabric, "traffic": traffic}, protocol=protocol)
    assert 1 <= round(results.flows["slowdown"][0], 3) < 1.1


def test_a_lone_flow_within_a_rail_only_server_has_no_slowdown():
    fabric = {"hosts": 16, "hosts_per_server": 4, "rails": "only", "planes": 2}
    results = simulate(
        {"fabric": fabric, "traffic": {"flows": [{"from": 0, "to": 1, "size": "5MB"}]}}
    )
    assert results.flows["slowdown"][0] == pytest.approx(1, abs=0.01)


def test_a_run_too_large_for_memory_names_its_file(tmp_path):
    scenario = tmp_path / "huge.yaml"
    scenario.write_text("fabric: {hosts: 1024}\ntraffic: {pattern: incast, size: 70000000GB}\n")
    with pytest.raises(ConfigError, match=r"huge\.yaml: this simulation needs about .* TiB"):
        simulate(scenario)


def test_a_chain_of_delays_that_would_overflow_the_clock_is_refused():
    flow = {"from": 0, "to": 1, "size": 1, "start": "1000000s"}
    chain = [flow, *({**flow, "after": str(row)} for row in range(11))]
    with pytest.raises(ConfigError, match="must add up to at most 1,000,000 s"):
        simulate({"fabric": FABRIC, "traffic": {"flows": chain}})


def test_roce_flows_that_a_failed_plane_strands_say_so():
    results = simulate(INCAST, protocol="roce", faults={"kind": "fail", "plane": 1})
    assert set(results.stuck.values()) == {
        "it has no path in 1 of the 2 planes, and a RoCE queue pair cannot change its plane"
    }


def test_a_short_last_packet_does_not_overtake_on_a_fast_link():
    fabric = {"hosts": 16, "hosts_per_leaf": 4, "nic_speed": "1.6T"}
    traffic = {"pattern": "permutation", "size": 10 * 4096 + 1}
    results = simulate({"fabric": fabric, "traffic": traffic}, protocol="roce")
    assert results.summary()["retransmits"] == 0
