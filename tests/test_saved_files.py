"""Every kind of YAML and JSON file, in every form that people save one."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from plait import ConfigError, planning
from plait.conform.description import read_description
from plait.sim import simulate, sweep
from plait.sim.loader import load
from plait.transport.srv6 import read_routes

# Names keep their case, so they are in capitals already.
SCENARIO = """\
version: 1
fabric:
  hosts: 8  # two leaves
  hosts_per_leaf: 4
  nic_speed: 400g
  oversubscription: 2:1
protocol: metaroce
switches: {routing: adaptive, ecn_last_hop: no}
transport:
  metaroce: {sack_mode: delayed, min_rto: 200us}
traffic:
  - pattern: incast
    size: 20kib
    hosts:
      - host0-3
      - 7
  - collective: all_reduce
    algorithm: ring
    size: 1e4
faults:
  - kind: slow
    link: [host1, leaf0]
    speed: 10%
"""
CLUSTER = """\
version: 1
gpus: 64
workload: pre-training
pcie: gen5 x16
leaf: sn5600
racks:
  width: 800mm
checkpoint: {size: 1tb, time: 1min}
accelerator: h100
job:
  model: language
  precision: fp8
"""
CATALOGUE = """\
version: 1
parts:
  - name: X1
    kind: switch
    technology: ethernet
    cages: 32
    cage_speed: 800g
    ports:
      400g: 64
    price: [100, 200]
    source: US
    date: 2026-01-31
"""
ACCELERATOR = "version: 1\nflops: 100t\nmemory_bandwidth: 1tb/s\nlaunch: 5us\n"
DEVICE = """\
version: 1
protocol: mrc
device:
  address: fd00::a
  qp: 0x2a
tester: {address: 'fd00::b', qp: 010}
lacks: [trim_nack]
region: {key: 0xff, size: 128kib}
"""
PATHS = '{\n  "version": 1,\n  "dscp": {"control": 48},\n  "paths": {"fd00::a": ["fcbb::"]}\n}\n'
PAIR = {"fabric": {"hosts": 2}, "traffic": {"pattern": "incast", "size": 1}}


def stored_run(folder):
    """The file in which a sweep keeps its one run."""
    if not (folder / "runs").exists():
        sweep(PAIR, {"seed": [1]}, out=folder)
    return next(folder.glob("runs/*"))


def read_stored_run(path):
    shutil.copy(path, stored_run(path.parent))
    return sweep(PAIR, {"seed": [1]}, out=path.parent).summary()


def read_accelerator(path):
    return load(PAIR, {"accelerator": path}).accelerator


KINDS = {
    "scenario": (SCENARIO, lambda path: simulate(path).summary()),
    "cluster": (CLUSTER, lambda path: planning.plan(path).summary()),
    "catalogue": (CATALOGUE, lambda p: planning.plan(gpus=64, catalogue=p, leaf="x1").summary()),
    "accelerator": (ACCELERATOR, read_accelerator),
    "device": (DEVICE, read_description),
    "SRv6 paths": (PATHS, read_routes),
    "sweep results": (None, read_stored_run),
}


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def tabs_for(spaces):
    """As `unexpand` does it."""
    return each_line(
        lambda line: re.sub(rf"^( {{{spaces}}})+", lambda m: "\t" * (len(m[0]) // spaces), line)
    )


FORMS = {
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "tabs of 2": tabs_for(2),
    "tabs of 4": tabs_for(4),
    "tabs between words": lambda text: re.sub(r"([:,]) ", "\\1\t", text),
    "blank lines": each_line(lambda line: f"\n \t\n{line}"),
    "trailing spaces": each_line(lambda line: f"{line} \t "),
    "no final newline": str.rstrip,
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "indented": each_line(lambda line: f"    {line}"),
    "capitals": str.upper,
    "capital keys": lambda text: re.sub(r'[a-z_]+(?="?:\s)', lambda key: key[0].title(), text),
    "colours": lambda text: re.sub(r"\w+", "\x1b[1;34m\\g<0>\x1b[0m", text),
    "prompts": lambda text: f"\x1b]0;title\x07ann@gpu1:~$ cat f\n{text}ann@gpu1:~$ ",
    "powershell": lambda text: f"PS C:\\Users\\Ann> type f\r\n{text}".encode("utf-16"),
    "markdown": lambda text: f"```yaml\n{text}```\n",
}


@pytest.fixture(scope="module", params=KINDS)
def kind(request, tmp_path_factory):
    """Its name, a clean text, what reads a text, and the clean one's result."""
    folder = tmp_path_factory.mktemp("files")
    clean, reader = KINDS[request.param]
    clean = clean or stored_run(folder).read_text()

    def read(saved):
        (folder / "f.yaml").write_bytes(saved if isinstance(saved, bytes) else saved.encode())
        return reader(folder / "f.yaml")

    return request.param, clean, read, read(clean)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(kind, form):
    name, clean, read, expected = kind
    if name == "sweep results":
        assert expected["reused"] == 1
        if form.startswith("capital"):  # that is an edit, so the run is made again
            expected = expected | {"reused": 0}
    assert read(FORMS[form](clean)) == expected


def test_a_newer_version_is_refused_by_name_whatever_its_keys(kind):
    name, clean, read, _ = kind
    newer = clean.replace("version: 1", "new: {}\nversion: 2")
    newer = newer.replace('"version": 1', '"new": {}, "version": 2')
    with pytest.raises(ConfigError, match=f"reads up to version 1, not 2, of the {name} format"):
        read(newer)


BASE = "fabric: {hosts: 600}\ntraffic:\n  pattern: incast\n  size: 1\n"
PART = "parts: {name: X1, source: a, date: 2026-01, "


@pytest.mark.parametrize(
    ("name", "text", "why"),
    [
        ("scenario", BASE + "seed: 1,500", ":5: seed: '1,500' is ambiguous: .* separator"),
        ("scenario", BASE + "seed: 1.000", ":5: seed: '1.000' is ambiguous: .* separator"),
        ("scenario", BASE.replace("1\n", "1.000"), ":4: size: '1.000' is ambiguous"),
        ("scenario", BASE + "  hosts: 1,500", ":5: hosts: '1,500' is ambiguous"),
        ("scenario", BASE + "  hosts: 1 500", ":5: hosts: '1 500' is not a set of hosts"),
        ("scenario", BASE + "  hosts: [1,024]", ":5: '1,024' is ambiguous, as a comma"),
        ("scenario", BASE + "switches: {queue: 1,500KB}", ":5: '1,500KB' is ambiguous, as a comma"),
        ("scenario", BASE + "switches:\n  alpha: 0,5", ":6: alpha: '0,5' is ambiguous"),
        (
            "scenario",
            BASE.replace("}", ", nic_speed: 400GB}"),
            ":1: nic_speed: .* B may mean bytes",
        ),
        ("scenario", BASE + "  size: 2", ":5: size: already given on line 4$"),
        ("scenario", BASE + "  Size: 2", ":5: Size: already given on line 4, and letter case"),
        ("scenario", BASE + "faults:\n- at:\n\tnic: 0", ":7: is ambiguous, .* width of a tab"),
        ("scenario", BASE + "seed: !include other.yaml", ":5: !include is a YAML tag"),
        ("scenario", BASE + "switches: {classes: {name: null}}", ":5: name: .* null needs quotes"),
        (
            "scenario",
            BASE + "faults: {kind: fail, link: [0, Null]}",
            ":5: link: .* null needs quotes",
        ),
        ("scenario", BASE + "null: 1", ":5: null: unknown key"),
        ("scenario", BASE + '"a\\nb": 1', r":5: 'a\\nb': unknown key"),
        ("scenario", BASE + 'accelerator: "~\\0.yaml"', ":5: accelerator: there is no file"),
        ("cluster", "gpus: 1.024", ":1: gpus: '1.024' is ambiguous"),
        ("cluster", "{gpus: 1,024}", ":1: '1,024' is ambiguous"),
        ("cluster", "gpus: 8\nracks:\n  width: 0,6m", ":3: width: '0,6m' is ambiguous"),
        ("cluster", "gpus: 8\noversubscription: 1,5:1", ":2: oversubscription: .* ambiguous"),
        ("catalogue", PART + "price: 1,599}", ":1: '1,599' is ambiguous"),
        ("catalogue", PART + "watts: '1,5'}", ":1: watts: '1,5' is ambiguous"),
        ("catalogue", PART + "ports: {400GB: 8}}", ":1: 400GB: .* B may mean bytes"),
        ("catalogue", PART + "ports: {400G: 8, 0.4T: 4}}", ":1: ports: gives one speed twice"),
        ("accelerator", "memory_bandwidth: 3Tb/s", ":1: memory_bandwidth: .* b may mean bits"),
        ("device", DEVICE + "tags: 1,500", ":9: tags: '1,500' is ambiguous"),
        ("SRv6 paths", '{"paths": {}, "Paths": {}}', ": the key 'Paths' is given twice"),
        ("SRv6 paths", '{"paths": {"::1": [], "::01": []}}', ": ::1 is in the SRv6 paths twice"),
        ("SRv6 paths", '{"paths": {}, "dcsp": {}}', ": 'dcsp' is an unknown key; did you mean"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_doubtful_form_is_refused_with_the_reason(tmp_path, name, text, why):
    (tmp_path / "f.yaml").write_text(text)
    with pytest.raises(ConfigError, match=rf"f\.yaml{why}"):
        KINDS[name][1](tmp_path / "f.yaml")


@pytest.mark.parametrize(
    "name", ["no", "On", "2:1", "010", "0x1F", "1e3", "1.10", ".inf", "2026-01-31", "=", "'null'"]
)
def test_a_name_stays_as_it_was_typed(tmp_path, name):
    (tmp_path / "s").write_text(
        f"fabric: {{hosts: 2}}\ntraffic:\n  flows: [{{name: {name}, from: 0, to: 1, size: 1}}]"
    )
    (tmp_path / "c").write_text(f"gpus: 8\nname: {name}\nalternatives:\n  {name}: {{Planes: 2}}")
    cluster, meant = planning.plan(tmp_path / "c").cluster, name.strip("'")
    assert load(tmp_path / "s", {}).flows.names == (meant,)
    assert (cluster.name, cluster.alternatives) == (meant, {meant: {"planes": "2"}})


@pytest.mark.parametrize(("written", "seed"), [("010", 10), ("1e3", 1000), ("1_000", 1000)])
def test_a_number_is_decimal(written, seed):
    assert load(PAIR, {"SEED": written}).seed == seed


@pytest.fixture(params=["C", "en_US.ISO-8859-1"])
def locale(request, tmp_path):
    """The environment, in which Python may not fall back on UTF-8."""
    names = {"LC_ALL": request.param, "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    if "8859" in request.param:
        command = ["localedef", "-i", "en_US", "-f", "ISO-8859-1", tmp_path / request.param]
        if not shutil.which("localedef") or subprocess.run(command, capture_output=True).returncode:
            pytest.skip("no Latin-1 locale can be made")
        names["LOCPATH"] = str(tmp_path)
    return os.environ | names


def test_any_locale_and_folder_name_give_the_same_result(tmp_path, locale):
    folder = tmp_path / os.fsdecode("é [red] %s $HOME {0} ".encode() + b"\xff")
    folder.mkdir()
    job = "{collective: all_reduce, size: 1KB, name: 東京}"
    files = {
        "s.yaml": f"fabric: {{hosts: 2}}\naccelerator: puce é東.yaml\ntraffic: {job}",
        "c.yaml": "gpus: 64\nname: 東京\ncatalogue: pièces.yaml\nleaf: X1",
        "puce é東.yaml": ACCELERATOR,
        "pièces.yaml": CATALOGUE,
    }
    for name, text in files.items():
        (folder / os.fsdecode(name.encode())).write_text(text, "utf-8")

    def run(*arguments):
        command = [sys.executable, "-m", "plait", *arguments]
        done = subprocess.run(command, env=locale, capture_output=True, timeout=100)
        assert (done.returncode, done.stderr) == (0, b"")

    def saved(name):
        return json.loads(Path(folder, name).read_text("utf-8"))

    start = "traffic.start=2\N{MICRO SIGN}s"
    typed = start.encode("latin-1" if "8859" in locale["LC_ALL"] else "utf-8")
    run("sim", folder / "s.yaml", "--set", typed, "--out", folder / "sim")
    run("sweep", folder / "s.yaml", "--vary", typed, "--out", folder / "sweep")
    run("plan", folder / "c.yaml", "--out", folder / "plan")
    expected = simulate(folder / "s.yaml", **{"traffic.start": "2us"}).summary()
    assert saved("sim/summary.json") == {"version": 1, **expected}
    assert saved("sweep/sweep.json")["runs"][0].items() >= expected.items()
    assert saved("plan/plan.json")["bill"] == planning.plan(folder / "c.yaml").summary()["bill"]
