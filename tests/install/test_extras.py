import os
import pickle
import shlex
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
import typer

import plait
from plait import extras
from plait.cli.app import app

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
HEAVY = ("dask", "distributed", "jinja2", "plotly", "scapy", "torch")

# Each with its exit status. Those that fail do so only after their imports.
COMMANDS = {
    "init scenario": 0,
    "sim scenario.yaml --set traffic.size=8KB --pcap run.pcap --out run": 0,
    "decode run.pcap": 0,
    "sweep scenario.yaml --vary traffic.size=8KB --out runs": 0,
    "plan --nodes 8 --nics-per-node 1 --nic-speed 400G --leaf-ports 8 --out plan": 0,
    "perf write --seconds 0.1": 0,
    "perf allreduce --ranks 2 --size 1KiB": 0,
    "published --list": 0,
    "conform --list": 0,
    "doctor": 0,
    "accept absent.log": 2,
    "lab run absent.yaml": 2,
    "send absent 127.0.0.1:1": 2,
    "recv scenario.yaml --listen 127.0.0.1:0": 2,
}
EVERY_MODULE = """
import importlib, pathlib, plait
folder = pathlib.Path(plait.__file__).parent
for path in folder.rglob("*.py"):
    name = ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
    if not name.startswith(("__", "torch", "sim.sweeps.cluster")):
        importlib.import_module(f"plait.{name}")
"""


@pytest.fixture
def python(tmp_path):
    """Runs Python so that importing an extra is noticed, in a child too, and even if caught."""
    decoys, trace = tmp_path / "decoys", tmp_path / "imported"
    decoys.mkdir()
    for name in HEAVY:
        (decoys / f"{name}.py").write_text(f"open({str(trace)!r}, 'a').write(__name__)")
    path = os.pathsep.join(filter(None, (str(decoys), os.environ.get("PYTHONPATH"))))

    def run(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
            timeout=100,
        )
        assert not trace.exists(), f"{arguments} imported {trace.read_text()}"
        return done

    return run


def test_no_command_imports_an_extra(python):
    assert {line.split()[0] for line in COMMANDS} == set(typer.main.get_command(app).commands)
    for line, status in COMMANDS.items():
        done = python("-m", "plait", *line.split())
        assert (done.returncode, "Usage" in done.stderr) == (status, False), done.stderr


def test_no_other_module_imports_one_as_it_loads(python):
    assert python("-c", EVERY_MODULE).stderr == ""
    with pytest.raises(AssertionError, match="imported torch"):
        python("-c", "import plait.torch")


def test_the_base_install_requires_none():
    assert not [each for each in PROJECT["dependencies"] if each.lower().startswith(HEAVY)]


@pytest.fixture
def installed_by(tmp_path, monkeypatch):
    def pretend(installer):
        folder = tmp_path / "plait-1.dist-info"
        folder.mkdir()
        requirements = [
            f'Requires-Dist: {package}; extra == "{name}"\n'
            for name, packages in PROJECT["optional-dependencies"].items()
            for package in packages
        ]
        (folder / "METADATA").write_text(
            f"Name: plait\nRequires-Dist: rich\n{''.join(requirements)}"
        )
        (folder / "INSTALLER").write_text(f"{installer}\n")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(sys, "executable", "/my env/python")

    return pretend


@pytest.mark.parametrize("extra", extras.EXTRAS, ids=lambda extra: extra.name)
@pytest.mark.parametrize(
    ("installer", "has_pip", "start"),
    [
        ("pip", True, "'/my env/python' -m pip install"),
        ("pip", False, "pip --python '/my env/python' install"),
        ("uv", False, "uv pip install --python '/my env/python'"),
    ],
)
def test_the_command_suits_the_install(installed_by, monkeypatch, extra, installer, has_pip, start):
    installed_by(installer)
    monkeypatch.setattr(extras, "find_spec", lambda _: has_pip)
    assert extra.command() == f"{start} {shlex.join(PROJECT['optional-dependencies'][extra.name])}"


def test_the_command_where_plait_is_not_installed(monkeypatch):
    monkeypatch.setattr(metadata.Distribution, "discover", lambda **_: iter(()))
    assert extras.REPORT.command().endswith(" install jinja2 plotly")


def test_the_error_is_both_bad_input_and_a_failed_import(monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)  # half an extra is none
    with pytest.raises(ModuleNotFoundError) as caught:
        extras.REPORT.require("--report")
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, plait.ConfigError)
    assert str(error).endswith(f"plait[report]: {extras.REPORT.command()}")


def test_importing_the_backend_without_pytorch():
    code = "import sys; sys.modules['torch'] = None; import plait.torch"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.stderr.endswith(f"PyTorch, of the extra plait[torch]: {extras.TORCH.command()}\n")
