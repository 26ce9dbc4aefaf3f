import json
import re
import shlex
from pathlib import Path

import pytest

from plait import planning
from plait.sim.loader import load

KINDS = pytest.mark.parametrize("kind", ["scenario", "training", "cluster"])


@KINDS
def test_the_next_command_runs_the_file_as_it_is(plait, kind):
    status, out, _ = plait("init", kind)
    wrote, _, command = out.partition(" Next: plait ")
    assert (status, wrote) == (0, f"Wrote {kind}.yaml.")
    status, out, errors = plait(*shlex.split(command), "--json")
    assert (status, errors) == (0, "")
    assert json.loads(out)[{"scenario": "flows", "training": "jobs", "cluster": "gpus"}[kind]]


@KINDS
def test_each_key_that_is_commented_out_can_be_used(plait, kind):
    plait("init", kind)
    text = Path(f"{kind}.yaml").read_text()
    marks = list(re.finditer(r"# (?=[a-z_]+: |- \{)", text))
    assert marks
    for mark in marks:
        Path("edited.yaml").write_text(text[: mark.start()] + text[mark.end() :])
        assert planning.plan("edited.yaml") if kind == "cluster" else load("edited.yaml", {})


@pytest.mark.parametrize("name", ["it's mine.yaml", "-x.yaml", "größe.yaml"])
def test_the_next_command_survives_any_name(plait, name):
    said = json.loads(plait("init", "--json", "--", "Cluster", name)[1])
    assert said["file"] == name
    assert plait(*shlex.split(said["next"])[1:])[0] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["scenario"], "scenario.yaml exists already"),
        (["cluster", "link"], "link exists already"),
        (["cluster", "."], "is a folder"),
        (["cluster", ""], "is a folder"),
        (["cluster", "new/"], "is a folder"),
        (["cluster", "no/such.yaml"], "cannot be written: no such file"),
        (["cluster", "x" * 300], "cannot be written: file name too long"),
        (["../planning/catalogue"], "is not one of scenario, training, cluster"),
    ],
)
def test_a_refusal_changes_nothing(plait, arguments, cause):
    Path("scenario.yaml").write_text("mine")
    Path("link").symlink_to("nowhere")
    status, out, errors = plait("init", *arguments)
    assert (status, out, errors.count("\n")) == (2, "", 1)
    assert cause in errors
    assert {path.name for path in Path().iterdir()} == {"scenario.yaml", "link"}
    assert Path("scenario.yaml").read_text() == "mine"
