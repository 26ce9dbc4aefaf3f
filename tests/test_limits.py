"""Input beyond a limit is refused before it takes memory."""

import contextlib
import tracemalloc

import pytest

from plait import ConfigError, planning
from plait.cli.sweep import parse_axes
from plait.conform.description import read_description
from plait.sim import sweep
from plait.sim.loader import load
from plait.text import limits
from plait.transport.srv6 import read_routes

SMALL = "accelerator: h100\nfabric: {hosts: 4096}\ntraffic:\n"
MILLION = "fabric: {hosts: 1e6}\ntraffic:\n"
INCAST = "- {pattern: incast, size: 1}\n"
MODEL = "- {model: language, parameters: 1B, "
DIGITS = "9" * 100_000
READERS = {
    "scenario": lambda path: load(path, {}),
    "sweep": lambda path: sweep(path, {"seed": [1]}),
    "cluster": planning.plan,
    "catalogue": lambda path: planning.plan(gpus=8, catalogue=path),
    "accelerator": lambda path: planning.plan(gpus=8, accelerator={"base": path}),
    "device": read_description,
}


def chain(link, times):
    """Each anchor is made of the one before."""
    links = (f"a{n + 1}: &a{n + 1} {link.replace('*', f'*a{n}')}\n" for n in range(times))
    return "a0: &a0 {x: y}\n" + "".join(links)


def repeated(entry, times):
    return f"- &a {entry}\n" + "- *a\n" * (times - 1)


@contextlib.contextmanager
def refused_in_little_memory(cause):
    tracemalloc.start()
    try:
        with pytest.raises(ConfigError, match=cause) as refusal:
            yield
        assert tracemalloc.get_traced_memory()[1] < 30e6
        assert len(str(refusal.value)) < 400
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module", autouse=True)
def _imported():
    planning.plan(gpus=8, accelerator="h100")


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (chain("[*, *, *, *]", 20), "aliases expand to more than the limit of 300,000 values"),
        (chain("{<<: [*, *, *, *]}", 20), "aliases expand to more than"),
        (f"a: &a {DIGITS}\nb: [{'*a, ' * 1000}]", "aliases expand to more than"),
        (chain("[*]", 40), "nested more than 32 deep"),
        ("a: " + "[" * 100_000, "nested more than 32 deep"),
        (f"version: {DIGITS}", "reads up to version 1, not 999"),
    ],
    ids=["aliases", "merges", "long alias", "deep aliases", "deep", "version"],
)
def test_any_yaml(tmp_path, reader, text, cause):
    (tmp_path / "f.yaml").write_text(text)
    with refused_in_little_memory(cause):
        READERS[reader](tmp_path / "f.yaml")


@pytest.mark.parametrize("read", [*READERS.values(), read_routes], ids=[*READERS, "paths"])
def test_a_huge_or_endless_file(tmp_path, read):
    with (tmp_path / "huge.yaml").open("wb") as file:
        file.truncate(limits.LARGEST_JSON + 1)
    (tmp_path / "endless.yaml").symlink_to("/dev/zero")
    with refused_in_little_memory("larger than the limit of (4|64) MiB"):
        read(tmp_path / "huge.yaml")
    with refused_in_little_memory("is a binary file"):
        read(tmp_path / "endless.yaml")


def test_values_count_without_aliases_too(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_VALUES", 100)
    (tmp_path / "f").write_text("a:\n" + "- b\n" * 200)
    with pytest.raises(ConfigError, match="f:99: the file has more than the limit of 100 values"):
        load(tmp_path / "f", {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("fabric: {hosts: 1e9}\ntraffic:\n" + INCAST, "1: hosts: must be .* 4194304"),
        ("fabric: {hosts: 4e6, planes: 16}\ntraffic:\n" + INCAST, "links are over the limit"),
        ("fabric: {links: [[999999999, a]]}\ntraffic:\n" + INCAST, "1: links: .*hosts"),
        (
            SMALL + "- {pattern: incast, size: 1, hosts: 0-1000000000000}",
            "4: hosts: host 10+ is out",
        ),
        (SMALL + f"- {{pattern: incast, size: 1, hosts: {DIGITS}}}", "4: hosts: .* not a set"),
        (SMALL + f"- {{pattern: incast, size: {DIGITS}}}", "4: size: .* not a size"),
        (SMALL + INCAST + f"seed: {DIGITS}", "5: seed: must be a whole number"),
        (MILLION + "- {pattern: all_to_all, size: 1}", "3: .* 999,999,000,000 flows are over"),
        (MILLION + repeated("{pattern: permutation, size: 1}", 200), "103: .* flows are over"),
        (
            SMALL + repeated("{pattern: poisson, size: 1KB, load: 1%, duration: 20ms}", 20),
            "6: .* flows are over the limit of 100,000,000",
        ),
        (
            SMALL
            + INCAST
            + "faults:\n"
            + repeated("{kind: flap, plane: 0, down: 1us, up: 1us, times: 1e4}", 20),
            "16: faults: 110,000 faults are over the limit of 100,000",
        ),
        (SMALL + repeated("{collective: barrier, hosts: 0-1}", 4097), "4,097 jobs are over"),
        (MILLION + "- {collective: all_to_all, size: 1}", "3: .* pairs of ranks are over"),
        (MILLION + MODEL + "tensor: 8}", "3: .* pairs of ranks are over"),
        (SMALL + "- {collective: barrier, repeat: 1e6}", "4: repeat: must be .* 100000"),
        (SMALL + "- {collective: barrier, repeat: 1e5}", "4: .* ranks x steps are over"),
        (SMALL + MODEL + "hidden: 1}", "4: .* layers x micro_batches are over"),
        (SMALL + "  flows:\n" + repeated("{x: 1}", 20_000).replace("- ", "  - "), "5: x: unknown"),
        ("fabric: f.yaml\ntraffic: f.yaml", "f.yaml:1: "),
        (SMALL.replace("h100", "f.yaml") + INCAST, "1: accelerator: unknown key"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_scenario(tmp_path, text, cause):
    (tmp_path / "f.yaml").write_text(text)
    with refused_in_little_memory(cause):
        load(tmp_path / "f.yaml", {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gpus: 1e12", "1: gpus: must be"),
        (f"gpus: {DIGITS}", "1: gpus: must be a whole number"),
        ("nodes: 16e6", "1: nodes: "),
        ("gpus: 8\ncatalogue: f.yaml", "1: gpus: unknown key"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_cluster(tmp_path, text, cause):
    (tmp_path / "f.yaml").write_text(text)
    with refused_in_little_memory(cause):
        planning.plan(tmp_path / "f.yaml")


@pytest.mark.parametrize(
    ("text", "cause"), [("[" * 100_000, "nested"), (DIGITS, "digits")], ids=len
)
def test_json(tmp_path, text, cause):
    (tmp_path / "f").write_text(text)
    with refused_in_little_memory(cause):
        read_routes(tmp_path / "f")


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        (parse_axes(["seed=1-1000000000000"]), "more runs than the limit of 100,000"),
        ({"traffic.hosts": [range(10**12)]}, "a scenario holds text"),
        ({"a." * 5000 + "b": [1]}, "a: unknown key"),
        ({f"traffic.{DIGITS}": [1]}, "no such place"),
    ],
    ids=["runs", "range", "deep key", "index"],
)
def test_a_sweep(vary, cause):
    with refused_in_little_memory(cause):
        sweep({"fabric": {"hosts": 2}, "traffic": {"pattern": "incast", "size": 1}}, vary)
