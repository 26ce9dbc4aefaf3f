import sys

import pytest

from plait import ConfigError
from plait.cli import sweep_view
from plait.cli.sweep import parse_axes
from plait.extras import CLUSTER
from plait.sim import Sweep, sweep
from plait.sim.sweeps.batch import Run
from tests.sweeps.support import command


@pytest.mark.parametrize(
    ("option", "keys", "values"),
    [
        ("a=2:1, 0-63,1%,no,010,1e+6", "a", ["2:1", "0-63", "1%", "no", "010", "1e+6"]),
        ("a=null,'null',\"x,y\",it's,Bo's", "a", [None, "null", "x,y", "it's", "Bo's"]),
        ("a=[],[0-3, 7],{at: 2:1, b: '],'}", "a", [[], ["0-3", "7"], {"at": "2:1", "b": "],"}]),
        ("a+b.c=x+4,y+[1,2]", ("a", "b.c"), [["x", "4"], ["y", ["1", "2"]]]),
        ("SEED=7,1-3", "seed", [7, 1, 2, 3]),
        ("a=64,128,NULL", "a", ["64", "128", None]),
    ],
)
def test_values_stay_as_typed(option, keys, values):
    assert list(parse_axes([option])[keys]) == values


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["protocol"], "takes KEY=A,B"),
        (["a+=1+2"], "takes KEY=A,B"),
        (["a=1,2,"], "a value is empty"),
        (["a=[1,2"], r"--vary a: \[1,2: not valid YAML"),
        (["seed=5-1"], "is not a whole number, or a range"),
        (["a=512,1,024"], "'1,024' is ambiguous"),
        (["a=1", "A=2"], "a: is varied twice"),
    ],
)
def test_a_bad_option_is_explained(options, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_axes(options)


def test_without_dask_only_a_scheduler_is_refused(scenario):
    code = "import sys; sys.modules.update(dask=None, distributed=None); import plait.__main__"
    start = [sys.executable, "-c", code, "sweep", str(scenario), "--vary", "seed=1"]
    assert command(start=start).returncode == 0
    done = command("--scheduler", "tcp://127.0.0.1:1", start=start)
    assert (done.returncode, done.stderr) == (
        2,
        f"plait: a scheduler needs Dask, of the extra plait[cluster]: {CLUSTER.command()}\n",
    )


def test_the_table_gives_a_jobs_step_time_and_a_collectives_bus_bandwidth():
    traffic = [
        {"model": "language", "parameters": "1M", "sequence": 64, "hosts": "0-1"},
        {"collective": "all_reduce", "size": "1MB", "hosts": "2-3"},
    ]
    scenario = {"accelerator": "h100", "fabric": {"hosts": 8}, "traffic": traffic}
    results = sweep(scenario, {"until": [None, "1us"]}, workers=1)
    titles, whole, cut, _, note = sweep_view.table(results.summary()).splitlines()
    assert titles.split()[:6] == ["until", "step", "(ms)", "bus", "GB/s", "unfinished"]
    run = results.runs[0]
    figures = run["jobs"][0]["step_ms"]["mean"], run["collectives"][-1]["busbw_gbytes_per_s"]
    assert tuple(map(float, whole.split()[1:3])) == pytest.approx(figures, rel=0.02)
    assert cut.split()[:4] == ["1us", "-", "-", "2"]
    assert "1 left work unfinished" in note


def test_collectives_are_matched_between_seeds_by_what_they_are():
    def summary(**speeds):
        kind = dict.fromkeys(("group", "collective", "algorithm", "ranks", "size_bytes"))
        calls = [kind | {"job": job, "busbw_gbytes_per_s": each} for job, each in speeds.items()]
        return {"jobs": [], "collectives": calls}

    summaries = [summary(slow=10), summary(fast=50, slow=20)]
    runs = [Run(index, each, None, False, False) for index, each in enumerate(summaries)]
    table = sweep_view.table(Sweep([{"seed": 1}, {"seed": 2}], runs, {}).summary())
    assert [line.split() for line in table.splitlines()[:2]] == [
        ["slow", "bus", "GB/s", "fast", "bus", "GB/s"],
        ["15.0", "(10.0-20.0)", "50.0"],
    ]
