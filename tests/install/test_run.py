"""When ./run takes each of its steps. A stand-in for Python notes them, and compiles nothing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHON = f"""#!/usr/bin/env bash
case "$*" in
  *"-m venv"*)
    rm -rf "$4" && mkdir -p "$4/bin" && cp "$0" "$4/bin/python"
    for name in plait pytest; do printf '#!/bin/sh\\necho ran\\n' >"$4/bin/$name"; done
    chmod +x "$4"/bin/*
    echo environment >>"$STEPS" ;;
  *--editable*) echo build >>"$STEPS"; [ -z "$INTERRUPT" ] ;;
  *"-m pip"*) grep -oE '^(plotly|pytest>)' | tr -d '>' >>"$STEPS" || true ;;
  *) exec "{sys.executable}" "$@" ;;
esac
"""


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "my clone"
    for name in ("core", "src"):
        (folder / name).mkdir(parents=True)
    for name in ("run", "pyproject.toml", "CMakeLists.txt"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def run(tmp_path):
    python, steps = tmp_path / "python", tmp_path / "steps"
    python.write_text(PYTHON)
    python.chmod(0o755)

    def run(clone, *command, **variables):
        steps.write_text("")
        variables |= {"PYTHON": python, "STEPS": steps, "CDPATH": ".", "CXX": "true"}
        done = subprocess.run(
            [f"{clone.name}/run", *command],
            cwd=clone.parent,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=60,
        )
        return steps.read_text().split() + done.stdout.split()

    return run


def test_an_extra_comes_only_with_the_first_command_that_needs_it(run, clone):
    assert run(clone, "plait", "perf", "write") == ["environment", "build", "ran"]
    assert run(clone, "plait") == ["ran"]
    assert run(clone, "plait", "sim", "a.yaml", "--report=a.html") == ["plotly", "ran"]
    assert run(clone, "pytest") == ["plotly", "pytest", "ran"]
    assert run(clone, "pytest") == ["ran"]


def test_it_builds_again_after_an_interruption_an_edit_or_a_move(run, clone):
    assert run(clone, "plait", INTERRUPT="yes") == ["environment", "build"]
    assert run(clone, "plait") == ["build", "ran"]
    for new in ("core/new.cpp", "src/new.py"):
        (clone / new).touch()
        assert run(clone, "plait") == ["build", "ran"]
    assert run(clone.rename(clone.with_name("moved")), "plait") == ["environment", "build", "ran"]
