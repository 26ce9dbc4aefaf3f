"""A quick part of the campaign, and the campaign's own machinery."""

import os
import signal
import subprocess
import sys

import pytest

from tests.campaign import trial, workers
from tests.campaign.__main__ import main
from tests.campaign.bugs import BUGS
from tests.campaign.checkers.excuses import Excuses
from tests.campaign.plant import ROOT
from tests.campaign.schedule import FAULTS, Fault, Schedule
from tests.campaign.summary import Summary

QUICK = range(240)
RARE = {
    "a failure after a restart",
    "a failure after an outage",
    "an old packet at a restarted host",
    "a write that was resumed",
    "more immediates than credits",
    "a wrong CRC",
}


@pytest.mark.slow
def test_the_quick_schedules_pass_and_are_no_easy_ones():
    summary = Summary()
    for seed in QUICK:
        summary.add(trial.run(seed))
    assert [(report.seed, report.problem) for report in summary.failures] == []
    assert len(summary.kinds) == 12
    assert all(summary.struck[kind] > summary.planned[kind] / 2 for kind in FAULTS)
    assert set(summary.marks) >= RARE


@pytest.mark.slow
def test_a_seed_gives_one_run_in_any_process_and_after_any_other():
    seeds = list(range(24, 48))
    code = f"from tests.campaign.trial import run; print([run(s) for s in {seeds[::-1]}][::-1])"
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=ROOT,
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.strip() == str([trial.run(seed) for seed in seeds])


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(2756, id="MRC loses a packet after a long pause"),
        pytest.param(3137, id="MetaRoCE loses a packet after a long pause"),
        pytest.param(3111, id="an idle MetaRoCE connection is used while no plane is up"),
        pytest.param(9325, id="responses to a dead connection fill its successor's window"),
        pytest.param(21215, id="a sender's greeting that timed out arrives after its next"),
        pytest.param(60829, id="a flow that waits for the window holds up one that timed out"),
    ],
)
def test_a_schedule_that_once_failed(seed):
    assert trial.run(seed).problem is None


def test_a_replay_prints_the_schedule(capsys):
    assert main(["--seed", "3"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("seed 3: verbs on metaroce, profile spec")
    assert "restart for" in printed
    assert printed.endswith("passed\n")


def test_a_crash_or_an_endless_loop_fails_its_own_seed_alone(monkeypatch, capsys):
    def run(seed):
        if seed == 11:
            signal.raise_signal(signal.SIGKILL)
        while seed == 12:
            pass
        return trial.Report(seed)

    monkeypatch.setattr(trial, "run", run)
    monkeypatch.setattr(workers, "_CPU_SECONDS", 0.2)
    assert main(["--start", "10", "--schedules", "6", "--jobs", "2"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert sorted(lines[:2]) == [
        "seed 11: crash: SIGKILL",
        "seed 12: hang: no end after 0.2 s of CPU",
    ]
    assert lines[-1] == "6 schedules, 0 packets, 2 failed"


@pytest.mark.parametrize(
    ("faults", "excuse"),
    [
        ([Fault("partition", 1000, 80_000, (0, 1), host=0)], "an outage"),
        ([Fault("partition", 1000, 60_000, (0, 1), host=0)], None),
        ([Fault("partition", 1000, 150_000, (0,), host=0)], None),
        ([Fault("partition", 1000, 150_000, (0, 1), host=0, source=2)], None),
        ([Fault("flap", 1000, 80_000, (0,), 0), Fault("flap", 0, 90_000, (1,), 1)], "an outage"),
        ([Fault("loss", 1000, 150_000, (0, 1), share=0.02)], None),
        ([Fault("restart", 1000, 10, (0, 1), host=1)], "a restart"),
        ([Fault("restart", 1000, 10, (0, 1), host=2)], None),
        ([Fault("restart", 100, 10, (0, 1), host=1)], None),
    ],
)
def test_only_a_long_outage_of_every_plane_or_a_restart_is_an_excuse(faults, excuse):
    schedule = Schedule(0)
    schedule.timeout, schedule.planes, schedule.faults = 100_000, 2, faults
    assert Excuses(schedule).find((0, 1), since=500, now=200_000) == excuse


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_each_bug_can_still_be_planted(bug):
    source = (ROOT / bug.path).read_text()
    assert bug.planted_in(source) != source
