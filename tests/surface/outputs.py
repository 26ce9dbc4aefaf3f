"""JSON keys, and the names and columns of written files, from running each command."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from plait.children import reserve_port
from plait.doctor.summary import summarise
from tests.accept.samples import CLUSTER
from tests.install.test_advice import OFFLOADS, machine
from tests.saved.samples import LOGS

SAMPLES = Path(__file__).with_name("samples")
COLLECTIVES = ("allreduce", "allgather", "reducescatter", "alltoall", "broadcast")

# The keys under these are data: the names of figures, interfaces or settings.
_NAMED_BY_DATA = (
    *(".figures", ".sources", ".fabric", ".overrides[]"),
    *(".offloads", ".sysctls", ".hosts[].planes", ".paths"),
)
_SWITCH_OR_DIGEST = re.compile(r"(p\d+-)?(leaf|spine|core)\d+|[0-9a-f]{32}")
_OUR_JSON = ("summary.json", "tables.json", "sweep.json")
_PAIR = {"fabric": {"hosts": 2}, "traffic": {"pattern": "incast", "size": "20KB"}}
_LAB = _PAIR | {
    "fabric": {"hosts": 2, "hosts_per_leaf": 1, "tiers": 2, "planes": 2, "nic_speed": "20M"},
    "profile": "host",
    "switches": {"routing": "srv6", "queue": "128KB"},
}
_TWO_GPUS = CLUSTER | {"nodes": 2, "gpus_per_node": 1, "nics_per_node": 1, "layout": None}
_SMALL_JOB = {"parameters": "1M", "layers": 2, "hidden": 128, "sequence": 128}


def keys(value, path=""):
    """As ``.planes[].rtt_us``."""
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            below = f"{path}.{'*' if path.endswith(_NAMED_BY_DATA) else key}"
            yield below
            yield from keys(inner, below)


class Runs(contextlib.ExitStack):
    """Commands in a folder of their own, and all that they have given."""

    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.found = {}

    def save(self, name, data):
        (self.folder / name).write_text(data if isinstance(data, str) else json.dumps(data))
        return name

    def __call__(self, command, *arguments, status=0):
        with self.running(command, *arguments, status=status):
            pass

    @contextlib.contextmanager
    def running(self, command, *arguments, status=0):
        words = [*command.split(), *map(str, arguments), "--json"]
        with subprocess.Popen(
            [sys.executable, "-m", "plait", *words],
            cwd=self.folder,
            env=os.environ | {"XDG_RUNTIME_DIR": str(self.folder)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield
                output, errors = process.communicate(timeout=100)
            finally:
                process.kill()
        assert process.returncode == status, f"plait {' '.join(words)}: {errors}"
        self.note(f"plait {command}", json.loads(output))
        if "--out" in words:
            self._note_files(
                f"plait {command} --out", self.folder / words[words.index("--out") + 1]
            )

    def note(self, name, printed):
        assert isinstance(printed, dict), f"{name} must print one object"
        self.found |= {f"{name} {key}": [] for key in keys(printed)}

    def _note_files(self, command, folder):
        for file in filter(Path.is_file, folder.rglob("*")):
            name = f"{command} {_SWITCH_OR_DIGEST.sub('*', str(file.relative_to(folder)))}"
            self.found[name] = []
            if name.endswith(".csv") and file.name != "runs.csv":  # which has the JSON's keys
                columns = file.read_text("utf-8").partition("\n")[0].split(",")
                self.found |= {f"{name} {column}": [] for column in columns}
            elif file.name in _OUR_JSON:  # the rest of it is what is printed, or the CSV files
                self.note(name, dict.fromkeys(json.loads(file.read_bytes())))


def of_commands():
    with Runs() as run:
        for commands in (_measure, _transfer, _simulate, _plan, _check):
            commands(run)
        return run.found


def _measure(run):
    for test in ("write", "latency"):
        run(f"perf {test}", "--seconds", 0.1, "--commit")
    with reserve_port() as port, run.running("perf write", "--listen", port):
        run("perf write", "--seconds", 0.1, "--connect", f"127.0.0.1:{port}")
    for collective in COLLECTIVES:
        run(f"perf {collective}", "--ranks", 1, "--size", 64, "--iterations", 1)


def _transfer(run):
    with reserve_port() as port, run.running("recv", "home", "--listen", port, "--once"):
        run("send", run.save("letter", "Hello"), f"127.0.0.1:{port}")


def _simulate(run):
    scenario = SAMPLES / "scenario.yaml"
    run("sim", scenario, "--out", "results")
    run("sim", scenario, "--set", "until=2us", status=1)
    run("sweep", scenario, "--vary", "seed=1", "--out", "swept")
    run("published", "--list")
    run("published", "mrc-line-rate")
    run("init", "scenario")


def _plan(run):
    run("plan", SAMPLES / "cluster.yaml", "--out", "plan")
    cluster = run.save("two.yaml", _TWO_GPUS | {"job": _SMALL_JOB})
    run("plan", cluster, "--predict")
    logs = [run.save(f"log{n}", text) for n, text in enumerate(LOGS.values())]
    run("accept", *logs, "--plan", run.save("four.yaml", CLUSTER), status=1)


def _check(run):
    for protocol in ("mrc", "metaroce", "roce"):
        run("sim", run.save("pair.yaml", _PAIR), "--protocol", protocol, "--pcap", "a.pcap")
        run("decode", "a.pcap", "--full")
    capture = run.folder / "a.pcap"
    capture.write_bytes(capture.read_bytes()[:-4] + b"oops")  # in place of the last CRC
    run("decode", "a.pcap", "--check", status=1)
    run("conform", "--protocol", "mrc", "--only", "bad-crc")
    run("doctor")
    # This machine may hide a part, or need no advice.
    untuned = machine(nic={"offloads": OFFLOADS})
    run.note("plait doctor", summarise(replace(untuned, limits={"net.core.rmem_max": 1})))


def of_the_lab():
    with Runs() as run:
        scenario = run.save("lab.yaml", _LAB)
        run("lab paths", scenario, 0)
        run("lab up", scenario)
        try:
            run("lab fail", "host0", "--plane", 0)
            run("lab probe", "--probes", 20, status=1)
            run("lab repair")
            run("lab run", "--out", "results")
        finally:
            run("lab down")
        return run.found
