"""The file, the extra, and what a page holds at the extremes. No browser is needed."""

import errno
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import plotly.graph_objects
import pytest

from plait.extras import REPORT
from plait.planning import plan
from plait.planning.accept import Criteria, accept
from plait.report import acceptance, charts, perf, render, simulation
from plait.report.charts import Axis, Lanes, Spans
from plait.report.page import Chart, Table
from plait.report.sweep import page as sweep_page
from plait.sim import Results, runner, simulate, sweep
from plait.sim.loader import load

ROOT = Path(__file__).parents[2]
PIPELINE = ROOT / "examples/pipeline.yaml"
PAIR = {"fabric": {"hosts": 2}, "traffic": {"pattern": "permutation", "size": "100KB"}}
RING = {"collective": "all_reduce", "algorithm": "ring", "size": "1MB"}
MODEL = {"model": "language", "parameters": "10M", "sequence": 512, "steps": 2}
COMMANDS = pytest.mark.parametrize(
    "command",
    [
        ("sim", PIPELINE),
        ("sweep", PIPELINE, "--vary", "seed=1"),
        ("plan", ROOT / "examples/clusters/training.yaml"),
        ("accept", ROOT / "tests/data/accept/iperf3-tcp.json"),
        ("perf", "latency", "--seconds", "0.1"),
        ("perf", "broadcast", "--size", "8"),
    ],
    ids=lambda command: "-".join(word for word in command[:2] if isinstance(word, str)),
)


@pytest.fixture
def no_extra(monkeypatch):
    for module in ("plotly", "jinja2"):
        monkeypatch.setitem(sys.modules, module, None)


def page_of(scenario, **overrides):
    experiment = replace(load(scenario, overrides), always_sample=True)
    return simulation.page(Results(experiment, runner.run(experiment)))


def blocks(page, kind):
    found = (block for section in page.sections for block in section.blocks)
    return {block.title: block for block in found if isinstance(block, kind)}


@COMMANDS
def test_a_missing_extra_is_found_before_the_run(plait, no_extra, command):
    needs = "--report needs Plotly and Jinja2, of the extra plait[report]"
    error = f"plait: {needs}: {REPORT.command()}\n"
    assert plait(*command, "--report", "page.html") == (2, "", error)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("", "is not a file"),
        (".", "is not a file"),
        ("new/", "is not a file"),
        ("pipe.html", "is not a file"),
        ("run.log", "would replace run.log"),
        ("run.log/page.html", "Not a directory"),
        ("x" * 300 + ".html", "File name too long"),
        ("loop.html", "cannot write"),
    ],
    ids=range(8),
)
def test_a_bad_path_is_found_before_the_run(plait, name, cause):
    Path("run.log").write_text("results")
    Path("loop.html").symlink_to("loop.html")
    os.mkfifo("pipe.html")
    status, out, err = plait("sim", PIPELINE, "--report", name)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert sorted(path.name for path in Path().iterdir()) == ["loop.html", "pipe.html", "run.log"]


def test_the_file_is_replaced_whole_or_not_at_all(plait, monkeypatch):
    Path("latest.html").symlink_to("new/page.html")
    assert plait("sim", PIPELINE, "--report", "latest.html")[0] == 0
    first = Path("new/page.html").read_bytes()

    def fill_the_disk(path, text, *_, **__):
        path.write_bytes(text[:1000].encode())
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    status, out, err = plait("sim", PIPELINE, "--seed", 2, "--report", "latest.html")
    assert (status, "seed 2" in out, "No space left" in err) == (1, True, True)
    assert [path.read_bytes() for path in Path("new").iterdir()] == [first]


def test_a_report_changes_nothing_else(plait):
    scenario = ("sim", ROOT / "examples/poisson.yaml", "--out")
    assert plait(*scenario, "with", "--report", "page.html") == plait(*scenario, "without")
    files = [{f.name: f.read_bytes() for f in Path(each).iterdir()} for each in ("with", "without")]
    assert files[0] == files[1]


def test_a_notebook_without_the_extra_shows_the_answer_and_tables(no_extra):
    flows = [{"name": "<i>", "from": 0, "to": 1, "size": "90KB"}]
    shown = simulate(PAIR, traffic={"flows": flows})._repr_html_()
    assert all(part in shown for part in ("The flow took", "<td>&lt;i&gt;</td>", "plotly"))
    shown = plan({"gpus": 2048, "transport": "infiniband"})._repr_html_()
    assert "2,048 GPUs on 2 tiers: 64 leaves, 32 spines" in shown
    assert ("<th>quantity</th>" in shown, "<script" in shown) == (True, False)


@pytest.mark.parametrize(
    "overrides",
    [
        {"traffic.size": 1},
        {"until": "1ns"},
        {"faults": [{"kind": "black_hole", "nic": 0}], "protocol": "roce"},
        {"sample_every": "1s"},
        {"faults": [{"kind": "drop", "nic": 0}, {"kind": "fail", "nic": 1, "at": "1s"}]},
        {"fabric": {"hosts": 16, "hosts_per_server": 4, "rails": "only"}},
        {"fabric": {"hosts": 16, "tiers": 3, "planes": 16}},
        {"fabric": {"links": [[0, "a"], ["a", "b"], ["b", 1]]}},
        {"traffic": [PAIR["traffic"], RING | {"repeat": 2}, RING]},
        {"traffic": RING, "faults": [{"kind": "fail", "nic": 1}]},
        {"traffic": MODEL | {"start": "1s"}, "accelerator": "h100", "until": "100ms"},
        {
            "traffic": [MODEL | {"hosts": "0-1"}, MODEL | {"hosts": "2-3", "steps": 1}],
            "accelerator": "h100",
            "fabric.hosts": 4,
        },
    ],
    ids=range(12),
)
def test_odd_runs_give_figures_that_plotly_accepts(overrides):
    page = page_of(PAIR, **overrides)
    found = blocks(page, Chart)
    assert "Utilisation of each link" in found
    for chart in found.values():
        plotly.graph_objects.Figure(chart.figure)
    assert "nan" not in page.answer + "".join(page.facts.values())


def test_the_answer_is_that_of_a_job_if_there_is_one():
    time = simulate(PAIR, traffic=RING).summary()["collectives"][0]["time_us"]["mean"]
    assert (
        f"all-reduce of 1 MB on 2 ranks takes {time:.3g} µs" in page_of(PAIR, traffic=RING).answer
    )
    page = page_of(PAIR, traffic=RING | {"name": "sum"}, until="5us")
    assert (page.answer.partition(":")[0], page.tone) == ("Job sum did not finish", "fail")


def test_a_sweep_ranks_only_the_settings_that_finished_their_work():
    results = sweep(PAIR, {"until": ["1us", "1ms"], "traffic.hosts": ["0-1", "0-9"]}, workers=1)
    page = sweep_page(results)
    assert page.answer.endswith("with until 1ms, hosts 0-1; 3 other settings gave no whole result.")
    assert (page.tone, page.facts["failed"], page.facts["left work unfinished"]) == (
        "fail",
        "2",
        "1",
    )
    assert page.answer in results._repr_html_()


def test_acceptance_draws_each_tool_and_only_the_worst_of_many(tmp_path):
    logs = {
        "nccl": "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"
        "# (B) (elements) (us) (GB/s) (GB/s) (us) (GB/s) (GB/s)\n"
        "1048576 262144 float sum -1 100.0 10.49 18.35 0 100.0 10.49 18.35 0\n"
        "2097152 524288 float sum -1 100.0 20.97 36.70 0 100.0 20.97 36.70 0\n",
        "latency": "#bytes #iterations t_min[usec] t_max[usec] t_typical[usec] t_avg[usec] "
        "t_stdev[usec] 99% percentile[usec] 99.9% percentile[usec]\n"
        "2 9000 1.80 9.00 1.90 1.91 0.10 2.20 3.40\n",
        "gpus": "index, utilization.gpu [%]\n"
        + "".join(f"{n}, {99 - n} %\n" for n in range(40)) * 3,
    }
    for name, text in logs.items():
        (tmp_path / name).write_text(text)
    iperf, criteria = ROOT / "tests/data/accept/iperf3-tcp.json", Criteria(max_latency_us=5)
    page = acceptance.page(accept([str(iperf), *map(str, tmp_path.iterdir())], criteria), criteria)
    drawn = {title: chart.figure["data"][0] for title, chart in blocks(page, Chart).items()}
    assert drawn["Collectives, in place"]["y"] == [18.35, 36.7]
    assert drawn["Latency, at the smallest size"]["x"] == [3.4]
    assert drawn["GPUs"]["x"] == list(range(60, 84))
    received = json.loads(iperf.read_text())["end"]["sum_received"]["bits_per_second"]
    assert drawn["iperf3, as received"]["x"] == pytest.approx([received / 1e6])  # Mb/s


def test_perf_reports_round_trips_and_the_listening_end(plait):
    result = json.loads(plait("perf", "latency", "--seconds", 0.1, "--commit", "--json")[1])
    page = perf.pair_page(result, {"protocol": "mrc"})
    median, _, tail = blocks(page, Chart)["Round trips"].figure["data"][0]["x"]
    assert tail / median == pytest.approx(result["p999_us"] / result["p50_us"])
    assert len(blocks(page, Table)["Between the stages of a committed write"].rows) == len(
        result["gaps"]
    )

    served = {key: result[key] for key in ("test", "size_bytes", "messages", "packets", "verified")}
    assert perf.pair_page(served, {"protocol": "mrc"}).answer.startswith("This end received")
    assert perf.pair_page(served | {"verified": False}, {"protocol": "mrc"}).tone == "fail"


def test_a_long_wait_for_traffic_is_left_out():
    figure = blocks(page_of(PAIR, **{"traffic.start": "50ms"}), Chart)["Throughput"].figure
    assert figure["layout"]["xaxis"]["range"] == pytest.approx([50, 50.017], abs=0.003)
    assert max(figure["data"][0]["y"]) == pytest.approx(200, rel=0.05)


def test_many_flows_links_and_faults_are_aggregated():
    flaps = {"kind": "flap", "down": "2ns", "up": "2ns", "times": 500}
    faults = [flaps | {"nic": host, "plane": 0} for host in range(20)]
    fabric = {"hosts": 2048, "planes": 4, "tiers": 2}
    page = page_of(PAIR, fabric=fabric, faults=faults, **{"traffic.size": "4KB"})
    assert len(render.render(page)) < len(render.render(page_of(PAIR))) + 500_000

    found = blocks(page, Chart)
    assert found["Throughput and faults"].figure["layout"]["yaxis2"]["ticktext"] == [
        "down: 10,000 faults"
    ]
    worst = blocks(page, Table)["The flows that were slowed most"].rows[0][-2]
    assert found["Slowdown"].figure["data"][0]["x"][-1] == pytest.approx(float(worst), rel=0.01)


def test_a_plan_for_131072_gpus_is_a_small_page():
    made = plan(ROOT / "examples/clusters/planes.yaml", gpus=131_072, alternatives={})
    shown = made._repr_html_()
    assert "131,072 NICs" in shown
    assert len(shown.encode()) < 10**7


def test_spans_too_many_to_draw_are_joined_where_they_nearly_touch():
    start = np.tile(np.append(np.arange(5000.0), np.arange(15000.0, 20000)), 2)
    spans = Spans("work", np.repeat([0, 1], 10_000), start, start + 0.5)
    (trace,) = charts.timeline(Lanes(["a", "b"], [spans]), Axis("Time"))["data"]
    assert trace["y"] == [0, 0, 1, 1]
    assert (trace["base"], trace["x"]) == ([0, 15000] * 2, [4999.5] * 4)
