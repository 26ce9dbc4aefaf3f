"""The manual's examples run, and its links lead somewhere.

A block's opening fence says what is done with it, and a block with any other fence fails:

    python [needs: MODULE]           runs, if that module is installed
    sh                               runs in an empty folder that has a copy of examples/
    yaml scenario, yaml cluster      is simulated, or planned
    json paths                       is read as a table of SRv6 paths
    python|sh not-run: WHY           compiles; or its flags are parsed
    yaml scenario load-only: WHY     is loaded
    text                             is output or a drawing
"""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import typer

from plait.cli import files, sim
from plait.cli.app import app
from plait.errors import ConfigError
from plait.planning import plan
from plait.sim import loader, simulate
from plait.transport.srv6 import read_routes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.M | re.S)
FENCES = {
    "python": r"python( needs: \w+)?",
    "unrun python": r"python not-run: .+",
    "sh": r"sh",
    "unrun sh": r"sh not-run: .+",
    "scenario": r"yaml scenario",
    "large scenario": r"yaml scenario load-only: .+",
    "cluster": r"yaml cluster",
    "paths": r"json paths",
    "text": r"text",
}
# The tests are running already, so they are the one command that `./run` passes over.
RUN = '#!/bin/sh\n[ "$1" = pytest ] || exec "$@"\n'
PLAIT = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m plait "$@"\n'
USAGE_ERROR = typer.BadParameter.__base__  # Typer does not export it


class Block(NamedTuple):
    place: str
    fence: str
    text: str


def _blocks():
    for page in PAGES:
        text = page.read_text("utf-8")
        for found in FENCED.finditer(text):
            line = text.count("\n", 0, found.start()) + 1
            yield Block(f"{page.name}:{line}", *found.groups())


BLOCKS = list(_blocks())


def each(kind):
    blocks = [block for block in BLOCKS if re.fullmatch(FENCES[kind], block.fence)]
    assert blocks, f"no block is {kind}"
    return pytest.mark.parametrize("block", blocks, ids=lambda block: block.place)


def saved(path, text):
    path.write_text(text, "utf-8")
    return path


def test_every_block_says_what_it_is():
    known = "|".join(FENCES.values())
    assert [block.place for block in BLOCKS if not re.fullmatch(known, block.fence)] == []


@each("python")
def test_python_runs(block):
    if module := block.fence.partition("needs: ")[2]:
        pytest.importorskip(module)
    exec(compile(block.text, block.place, "exec"), {})


@each("unrun python")
def test_python_that_cannot_run_compiles(block):
    compile(block.text, block.place, "exec")


@each("sh")
def test_commands_run(block, tmp_path, port):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "bin").mkdir()
    saved(tmp_path / "run", RUN).chmod(0o755)
    saved(tmp_path / "bin/plait", PLAIT).chmod(0o755)
    with subprocess.Popen(
        ["bash", "-exo", "pipefail", "-c", block.text.replace("7470", str(port))],
        cwd=tmp_path,
        env={**os.environ, "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"},
        start_new_session=True,
    ) as shell:
        try:
            assert shell.wait(100) == 0
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def parse_plait(name, *arguments):
    if name == "sim":
        sim._parse(arguments)
    elif name in files.PURPOSES:
        files._parse(name, arguments)
    else:
        command, arguments = typer.main.get_command(app), [name, *arguments]
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context(name, arguments)


def check_module(name, *arguments):
    """Its flags are looked for in its source, since importing it may need an extra."""
    path = ROOT / name.replace(".", "/")
    source = (path / "__main__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")
    assert [flag for flag in arguments if flag[:2] == "--" and f'"{flag}"' not in source] == []


def check_commands(script):
    for line in script.replace("\\\n", "").splitlines():
        words = shlex.split(line.removesuffix("&"), comments=True)
        if "plait" in words:
            parse_plait(*words[words.index("plait") + 1 :])
        elif words[:3] == ["./run", "python", "-m"]:
            check_module(*words[3:])
        ours = [word for word in words if re.match(r"(examples|tests|tools|\.ci)/", word)]
        assert [path for path in ours if not (ROOT / path).exists()] == []


@each("unrun sh")
def test_commands_that_cannot_run_parse(block):
    check_commands(block.text)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("srun plait perf allreduce --rank 2", "--rank"),
        ("plait lab sideways", "sideways"),
        ("plait sim a.yaml --seeds 3", "--seeds"),
        ("plait recv inbox", "--listen"),
        ("./run python -m tests.campaign --schedule 5", "--schedule"),
        ("plait lab run examples/absent.yaml", "absent"),
    ],
)
def test_a_wrong_command_is_noticed(line, complaint):
    with pytest.raises((AssertionError, ConfigError, KeyError, USAGE_ERROR), match=complaint):
        check_commands(line)


@each("scenario")
def test_a_scenario_finishes(block, tmp_path):
    summary = simulate(saved(tmp_path / "scenario.yaml", block.text)).summary()
    assert summary["data_packets"] > 0
    assert summary["unfinished"] == 0


@each("large scenario")
def test_a_large_scenario_loads(block, tmp_path):
    assert loader.load(saved(tmp_path / "scenario.yaml", block.text), {}).fabric.hosts > 1


@each("cluster")
def test_a_cluster_is_planned(block, tmp_path):
    assert f"gpus: {plan(saved(tmp_path / 'c.yaml', block.text)).summary()['gpus']}" in block.text


@each("paths")
def test_paths_are_read(block, tmp_path):
    assert read_routes(saved(tmp_path / "paths.json", block.text))


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^):]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    readme, *manual = PAGES
    assert [page.name for page in manual if f"(docs/{page.name})" not in prose(readme)] == []
