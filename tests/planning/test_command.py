import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.accept.samples import nccl

EXAMPLES = sorted((Path(__file__).parents[2] / "examples/clusters").glob("*.yaml"))
FLAGS = "--nodes 32 --gpus-per-node 8 --nics-per-node 4 --nic-speed 400G --leaf-ports 64"


def run(*arguments, **variables):
    command = [sys.executable, "-m", "plait", "plan", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def test_flags_alone():
    found = json.loads(run(*FLAGS.split(), "--spine-ports", 32, "--json").stdout)
    assert (found["gpus"], found["tiers"], len(found["warnings"])) == (256, 2, 1)
    assert found["switches"] == {"leaf": 4, "spine": 4, "core": 0}
    assert found["links"] == {"host": 128, "leaf_spine": 128, "spine_core": 0}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_shows_every_step_with_its_reasons(example):
    steps = json.loads(run(example, "--json").stdout)["steps"]
    shown = run(example).stdout
    assert len(steps) == 7
    assert all(
        step["reasons"] and f"{n}. {step['title']}" in shown for n, step in enumerate(steps, 1)
    )


def test_eighty_columns_break_no_figure():
    found = json.loads(run(EXAMPLES[-1], "--compare", "--json").stdout)
    lines = run(EXAMPLES[-1], "--compare", COLUMNS="80").stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert not any(line.endswith(" ") for line in lines)
    costs = "".join(line for line in lines if "cost per GPU" in line)
    for each in (found, *found["alternatives"]):
        assert "${low_usd_per_gpu:,.0f}-{high_usd_per_gpu:,.0f} + ?".format(**each["cost"]) in costs


def test_flags_replace_a_files_keys_and_names_stay_text(tmp_path):
    (file := tmp_path / "c.yaml").write_text("name: '[bold]:smile: {x}'\ngpus: 64\nleaf: SN5600\n")
    shown = run(file, "--nodes", 40, "--leaf-ports", 32, "--compare").stdout
    assert shown.startswith("[bold]:smile: {x}: 320 GPUs on 2 tiers: 12 leaves")
    assert "InfiniBand" in shown


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "gpus: 64\nworkloud: inference",
            "c.yaml:2: workloud: unknown key; did you mean 'workload'",
        ),
        ("gpus: 64\nworkload: trainnig", "c.yaml:2: workload: 'trainnig' is unknown"),
        ("name: x", "give the size of the cluster"),
        ("gpus: 0", "c.yaml:1: gpus: must be greater"),
        ("gpus: 64\nnodes: 9", "c.yaml:1: gpus: 9 nodes of 8 have 72"),
        ("gpus: 64\ngpus_in_18_months: 32", "c.yaml:2: gpus_in_18_months: a stage gives the total"),
        ("gpus: 64\nleaf: SN560", "c.yaml:2: leaf: the catalogue has no switch 'SN560'; did you"),
        ("gpus: 64\nnic_speed: 400G\npcie: gen4", "c.yaml:3: pcie: PCIe Gen4 x16 carries at most"),
        ("gpus: 64\nfirst_server: a b", "c.yaml:2: first_server: 'a b' is not a host name"),
        ("gpus: 64\nparts:\n- {name: x, price: 1}", "c.yaml:3: source: this key is required"),
        ("gpus: 64\nparts:\n- {name: x, kind: switch, source: s, date: 2026-01}", "a switch needs"),
        (
            "gpus: 64\nparts:\n- {name: SN560, price: 1, source: s, date: 2026-01}",
            "c.yaml:3: name: the catalogue has no 'SN560', and a new part needs a kind; did you",
        ),
        (
            "gpus: 8\nnic: n\n"
            "parts: {name: n, kind: nic, ethernet: 300G, source: s, date: 2026-01}",
            "300G",
        ),
        ("gpus: 64\nfirst_server: leaf0", "is how switches are named"),
        ("gpus: 64\ncatalogue: none.yaml", "c.yaml:2: catalogue: there is no file"),
        ("gpus: 64\nalternatives:\n  a: {plains: 2}", "c.yaml:3: a: plains: unknown key"),
        ("version: 2\ngpus: 64", "reads up to version 1"),
    ],
)
def test_a_bad_file_gets_one_line(tmp_path, text, message):
    (file := tmp_path / "c.yaml").write_text(text)
    result = run(file)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--nodes 4", "or also --nics-per-node, --nic-speed, --leaf-ports"),
        (f"{FLAGS} --oversubscription two", "--oversubscription: 'two' is not a ratio"),
        (f"{FLAGS} --nodes 20000", "The nearest design that works has --nodes 16384"),
        (f"{FLAGS} --rails 8", "has --rails 4 (256 GPUs in 2 tiers); or --rails left out"),
        (f"{FLAGS} --spine-ports 16000000", "--spine-ports: must be"),
        (f"{FLAGS} --planes 0", "--planes: must be"),
    ],
)
def test_bad_flags_get_one_line(arguments, message):
    result = run(*arguments.split())
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


def test_a_prediction_is_shown_saved_and_used_by_accept(tmp_path):
    cluster = tmp_path / "c.yaml"
    cluster.write_text("nodes: 2\ngpus_per_node: 2\nnics_per_node: 1\njob: {parameters: 20M}\n")
    shown = run(cluster, "--predict", "--out", tmp_path / "out").stdout
    found = json.loads((tmp_path / "out/plan.json").read_text())["prediction"]
    busbw = found["busbw_gbytes_per_s"]["all_reduce"]
    assert f"{busbw:.1f} GB/s" in shown
    assert f"{found['gpu_utilisation']:.1%}" in shown

    (tmp_path / "a.log").write_text(nccl(busbw, hosts=["gpu001", "gpu002"]))
    accept = [sys.executable, "-m", "plait", "accept", tmp_path / "a.log", "--predict"]
    judged = subprocess.run([*accept, "--plan", cluster], capture_output=True, text=True)
    assert f"100% of the prediction of {busbw:.4g} GB/s" in judged.stdout
    refused = subprocess.run(accept, capture_output=True, text=True)
    assert (refused.returncode, "--predict needs --plan" in refused.stderr) == (2, True)
