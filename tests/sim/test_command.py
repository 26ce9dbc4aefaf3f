import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from plait import ConfigError
from plait.cli import sim_view
from plait.cli.values import parse_settings
from plait.sim import simulate
from plait.sim.loader import load

ROOT = Path(__file__).parents[2]
TOPOLOGY = ROOT / "tests/data/htsim/t2_128.topo"
EXAMPLES = sorted(set(ROOT.glob("examples/*.yaml")) - set(ROOT.glob("examples/large*")))
PIPELINE = ROOT / "examples/pipeline.yaml"
SIM = ["-m", "plait", "sim"]


def sim(*arguments, python=(), **options):
    command = [sys.executable, *python, *SIM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


@pytest.fixture
def matrix(tmp_path):
    (tmp_path / "m").write_text("Nodes 128\nConnections 1\n0->127 start 5 size 40860\n")
    return tmp_path / "m"


def test_htsims_files_give_one_json_object(matrix):
    done = sim(
        *("--topology", "/dev/stdin", "--traffic", matrix, "--profile", "htsim", "--json"),
        input=TOPOLOGY.read_text(),
    )
    assert (done.returncode, done.stderr) == (0, "")
    report = json.loads(done.stdout)
    assert (report["flows"], report["unfinished"], report["data_packets"]) == (1, 0, 10)
    assert report["end_us"] == pytest.approx(5 + report["fct_us"]["p99"])
    assert {"retransmits", "drops", "trims", "ecn_marks", "pauses"} < report.keys()


def test_htsims_files_need_no_heavy_module(matrix):
    done = sim("--topology", TOPOLOGY, "--traffic", matrix, python=["-X", "importtime"])
    assert "FCT (us)" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    heavy = {"typer", "pydantic", "yaml", "rich", "psutil", "asyncio", "plait.transport"}
    if not np.__version__.startswith("1."):  # older ones import all their parts
        heavy |= {"numpy.random", "numpy.ma"}
    assert "plait.sim.runner" in imported
    assert imported & heavy == set()


def test_options_override_the_scenario(tmp_path, matrix):
    done = sim(
        *(PIPELINE, "--topology", TOPOLOGY, "--traffic", matrix.name, "--start-unit", "ms"),
        *("--protocol", "RoCE", "--seed", 7, "--set", "sample_every=1ms", "--out", "a/b"),
        cwd=tmp_path,
    )
    assert (done.returncode, done.stderr) == (0, "")
    summary = json.loads((tmp_path / "a/b/summary.json").read_text())
    assert (summary["protocol"], summary["seed"], summary["hosts"]) == ("roce", 7, 128)
    assert 5000 < summary["end_us"] < 5100
    assert (tmp_path / "a/b/series.csv").exists()


@pytest.mark.parametrize(
    ("value", "faults"), [("null", 0), ("", 0), ("[]", 0), ("{kind: fail, plane: 1}", 1)]
)
def test_set_reads_a_value_as_the_file_would(value, faults):
    scenario = ROOT / "examples/failures.yaml"
    assert len(load(scenario, {}).faults) > 1
    assert len(load(scenario, parse_settings([f"faults={value}"])).faults) == faults


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("fabric:\n  hosts:16", ":1: .*space after its colon"),
        ("fabric: {hosts:16}", ":1: .*space after its colon"),
        ("fabric:\n  hosts: 16\n planes: 2", ":3: .*indentation"),
        ('fabric: "C:\\Users\\me.topo"', ":1: .*single quotes"),
    ],
)
def test_a_slip_in_the_yaml_is_explained(tmp_path, text, advice):
    (tmp_path / "s.yaml").write_text(text + "\ntraffic: {pattern: incast, size: 1}")
    with pytest.raises(ConfigError, match=advice):
        load(tmp_path / "s.yaml", {})


def test_stuck_flows_are_named_and_fail_the_run(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "fabric: {hosts: 8}\ntraffic: {pattern: incast, size: 1MB}\n"
        "faults: {kind: fail, nic: 0}\ntransport: {give_up_after: 1ms}\n"
    )
    done = sim(tmp_path / "s.yaml", "--json")
    assert done.returncode == 1
    assert json.loads(done.stdout)["fct_us"]["max"] is None
    first, second, *_, last = done.stderr.splitlines()
    assert first == "plait: 7 of 7 flows did not finish"
    assert second == "  flow 0, host 1 to 0: host0 is cut off from the fabric"
    assert last == "  and 2 more"
    assert "(7 unfinished)" in sim_view.table(json.loads(done.stdout))


def test_a_deadlock_is_reported_by_its_ports():
    ring = [[n, f"s{n}"] for n in range(5)] + [[f"s{n}", f"s{(n + 1) % 5}"] for n in range(5)]
    flows = [{"from": n, "to": (n + 2) % 5, "size": "5MB"} for n in range(5)]
    results = simulate(
        {"fabric": {"links": ring}, "traffic": {"flows": flows}},
        protocol="roce",
        switches={"pause_above": "20KB"},
        transport={"roce": {"dcqcn": "off"}},
    )
    assert sorted(results.deadlock) == [f"s{n}->s{(n + 1) % 5}" for n in range(5)]
    assert f"PFC deadlock: {', '.join(results.deadlock)}" in sim_view.why_unfinished(
        results.summary()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--topology", TOPOLOGY], "both --topology and --traffic"),
        (["absent.yaml"], "absent.yaml: cannot be read"),
        ([PIPELINE, "--protocol", "tcp"], "--protocol: 'tcp' is unknown"),
        ([PIPELINE, "--seed", "-1"], "--seed must be from 0"),
        ([PIPELINE, "--set", "until"], "--set takes KEY=VALUE"),
        ([PIPELINE, "--out", PIPELINE / "out"], "cannot write results there"),
        (["--topology", TOPOLOGY, "--traffic", TOPOLOGY], "this is a topology"),
    ],
)
def test_bad_input_gives_one_line(arguments, message):
    done = sim(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert message in line


def test_a_terminal_shows_progress_and_ctrl_c_leaves_earlier_output(tmp_path):
    (tmp_path / "summary.json").write_text("earlier")
    endless = [ROOT / "examples/permutation.yaml", "--set", "traffic.size=1TB", "--out", tmp_path]
    screen, terminal = pty.openpty()
    with subprocess.Popen([sys.executable, *SIM, *endless], stderr=terminal) as child:
        os.close(terminal)
        try:
            shown = b""
            while b"us simulated" not in shown:
                shown += os.read(screen, 1000)
            child.send_signal(signal.SIGINT)
            assert child.wait(5) == 130
        finally:
            child.kill()
            os.close(screen)
    assert b"0 of 128 flows" in shown
    assert b"about 31,250 million packets, which will take about" in shown
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_example_finishes(example):
    summary = simulate(example).summary()
    assert summary["data_packets"] > summary["unfinished"] == 0


def test_a_job_is_shown_saved_and_captured(tmp_path):
    keys = ["fabric.hosts=2", "traffic.collective=all_gather", "traffic.size=100KB"]
    arguments = [word for key in keys for word in ("--set", key)]
    shown = sim(*arguments, "--out", tmp_path, "--pcap", tmp_path / "job.pcap").stdout
    assert "all_gather" in shown
    assert "flows" not in shown
    assert (tmp_path / "calls.csv").read_text().splitlines()[1].startswith("all_gather,world,")
    checked = [sys.executable, "-m", "plait", "decode", "--check", "--json", tmp_path / "job.pcap"]
    assert json.loads(subprocess.check_output(checked))["packets"] > 2 * 50_000 / 4096

    cut = sim(*arguments, "--set", "until=1us")
    assert cut.returncode == 1
    assert "job all_gather did not finish: it was still running" in cut.stderr


@pytest.mark.slow
def test_the_large_example_describes_its_cluster():
    experiment = load(ROOT / "examples/large.yaml", {})
    fabric = experiment.fabric
    assert (len(experiment.flows), fabric.planes, fabric.tier.max()) == (131_072, 8, 2)
    assert set(fabric.rate_bps[:: 1 << 10].tolist()) == {100 * 10**9}
