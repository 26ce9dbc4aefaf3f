"""Topologies, traffic and logs as people save them."""

import json
import os
import re
import subprocess
import sys

import pytest

from plait import ConfigError
from plait.planning.accept import Criteria, accept
from tests.accept.samples import PLAN, ethtool, lldp, prefixed, wiring
from tests.saved.samples import JSON_LOGS, SAMPLES, read


def framed(prompt):
    return lambda text: f"{prompt}cat saved\n{text}{prompt}"


FORMS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CRLF twice over": lambda text: text.replace("\n", "\r\r\n"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "a tab for each space": lambda text: text.replace(" ", "\t"),
    "tabs between columns": lambda text: re.sub("  +", "\t", text),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \t\n"),
    "trailing spaces": lambda text: text.replace("\n", " \t \n"),
    "indented": lambda text: prefixed("    ", text),
    "no last newline": lambda text: text.rstrip(),
    "colour": lambda text: re.sub(r"\w+", "\x1b[1;32m\\g<0>\x1b[m\x1b[K", text),
    "sh": framed("$ "),
    "root": framed("bash-5.1# "),
    "virtual environment": framed("(venv) \x1b[34m~/runs\x1b[0m$ "),
    "PowerShell": framed("PS C:\\Users\\Ana> "),
    "Markdown": lambda text: f"```text\n{text}```\n",
}


@pytest.fixture
def result(tmp_path):
    def of(kind, content, name="saved"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(kind, path)

    return of


@pytest.mark.parametrize("kind", SAMPLES)
def test_every_form_gives_the_clean_files_result(result, kind):
    text = SAMPLES[kind]
    clean = result(kind, text)
    for form, change in FORMS.items():
        if (kind, form) != ("SONiC", "a tab for each space"):  # which leaves no columns
            assert result(kind, change(text)) == clean, form
    assert result(kind, text, "leaf0 Jos\xe9's [runs] #1 \u65e5\u672c/saved") == clean


@pytest.mark.parametrize("kind", [kind for kind in SAMPLES if kind not in JSON_LOGS])
def test_letter_case_changes_nothing_but_that_of_names(result, kind):
    clean = repr(result(kind, SAMPLES[kind])).lower()
    for change in (str.lower, str.upper, str.title):
        assert repr(result(kind, change(SAMPLES[kind]))).lower() == clean, change


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("htsim topology", "_ns 100", "_ns 1,500", "11: '1,500' is ambiguous"),
        ("htsim topology", "Radix_Up 2", "RADIX_DOWN 4", "9: Radix_Down was already set on line 8"),
        ("htsim topology", "Gbps  200", "Gbps 400GB", "22: '400GB' is ambiguous"),
        ("HPCC topology", "400G", "400GB", "5: '400GB' is ambiguous, since B may mean bytes"),
        ("HPCC topology", "1000ns", "1,500ns", "4: '1,500ns' is ambiguous"),
        ("HPCC topology", " 0.01", " 0,01", "4: '0,01' is ambiguous"),
        ("htsim matrix", "size 2e6", "size 1,500", "5: '1,500' is ambiguous"),
        ("htsim matrix", "prio 1", "SIZE 1", "7: size is given twice"),
        ("htsim matrix", "Failures 1", "NODES 8", "4: Nodes is already on line 1"),
        ("HPCC flows", "2.5", "2,5", "3: '2,5' is ambiguous"),
        ("CDF", "1500 50.5", "1500,50", "2: '1500,50' is ambiguous: put spaces between values"),
        ("nccl-tests", " 1024  ", " 1,024  ", "15: '1,024' is ambiguous.* write 1024 or 1.024"),
        ("ib_read_lat", "3.50", "1,500", "13: '1,500' is ambiguous"),
        ("iperf3-udp.txt", "(?m)[\\d.]+( .bits.*receiver)", "1,500\\1", "\\d+: '1,500' is ambig"),
        ("nvidia-smi CSV", "71000 MiB", '"1,500 MiB"', "2: '1,500' is ambiguous"),
    ],
)
def test_an_ambiguous_form_is_refused_with_the_reason(result, kind, old, new, message):
    with pytest.raises(ConfigError, match=f"saved:{message}"):
        result(kind, re.sub(old, new, SAMPLES[kind]))


@pytest.mark.parametrize("kind", ["nccl-tests", "ib_read_lat", "iperf3-udp.txt"])
def test_a_comma_that_can_mean_only_one_thing_is_read(result, kind):
    text = re.sub(r"(?<=[\s-])(\d+)\.(\d\d?)(?=\s)", r"\1,\2", SAMPLES[kind])
    text = text.replace("8589934592  ", "8,589,934,592  ")
    assert text != SAMPLES[kind]
    assert result(kind, text) == result(kind, SAMPLES[kind])


@pytest.mark.parametrize("kind", [kind for kind in JSON_LOGS if kind != "rdma -j"])
def test_json_may_have_been_sorted_and_put_on_one_line(result, kind):
    found = result(kind, json.dumps(json.loads(SAMPLES[kind]), sort_keys=True))
    assert found["checks"] == result(kind, SAMPLES[kind])["checks"]


@pytest.mark.parametrize(("via", "verdict"), [("LLDP", "pass"), ("CDP", "inconclusive")])
def test_a_repeated_json_key_matters_if_its_values_differ(result, via, verdict):
    kind = "lldpctl, as planned"
    found = result(kind, SAMPLES[kind].replace('"via"', f'"via": "{via}", "via"'))
    assert found["verdict"] == verdict
    assert ("it gives 'via' two values" in found["reason"]) == (verdict != "pass")


def test_the_case_of_a_ports_name_does_not_fail_its_cable(result):
    ports = {n.upper(): (to.upper(), port.upper()) for n, (to, port) in wiring()["gpu001"].items()}
    assert result("lldpctl, as planned", lldp(ports))["verdict"] == "pass"


def test_a_table_that_lost_its_empty_cells_is_not_guessed_at(result):
    text = re.sub("  +", "\t", SAMPLES["SONiC"].replace("gpu002", ""))
    assert "line 6 is cut short or garbled" in result("SONiC", text)["reason"]


@pytest.mark.parametrize("folder", ["runs", "pre-production", "end-to-end"])
def test_a_shared_folders_name_does_not_order_or_group_snapshots(tmp_path, folder):
    (tmp_path / folder).mkdir()
    paths = [tmp_path / folder / f"{step}.txt" for step in range(3)]
    for step, path in enumerate(paths):
        path.write_text(ethtool(step))
    assert accept(list(map(str, paths)), Criteria(plan=PLAN))["verdict"] == "pass"


@pytest.mark.parametrize("words", ["sim --topology t --traffic m --json", "accept log"])
def test_the_c_locale_and_a_folder_that_is_not_ascii(tmp_path, words):
    (folder := tmp_path / "r\xe9sultats \u65e5").mkdir()
    files = {"t": "HPCC topology", "m": "HPCC flows", "log": "nvidia-smi CSV"}
    for name, kind in files.items():
        text = "# Jos\xe9's\n" + SAMPLES[kind].replace("3 1 3 100", "4 1 3 100")
        (folder / name).write_text(text, "utf-8")
    arguments = [str(folder / word) if word in files else word for word in words.split()]
    done = subprocess.run(
        [sys.executable, "-m", "plait", *arguments],
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        capture_output=True,
        timeout=60,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.endswith(b"1 pass\n") if "accept" in words else json.loads(done.stdout)
