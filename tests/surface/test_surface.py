"""Today's surface is the recorded one, and a break of each kind would be noticed."""

import sys
import types
from typing import Annotated, Literal

import pytest
import typer
import typer.main
from pydantic import create_model

from plait.config import Section
from plait.sim import schema
from tests.surface import commands, files, outputs, python, record
from tests.surface.sections import SECTIONS, out_of_reach

RECORDED = record.read()


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("title", SECTIONS | RECORDED)
def test_nothing_has_gone_and_nothing_is_unrecorded(title):
    if reason := out_of_reach(title):
        pytest.skip(reason)
    recorded, found = RECORDED.get(title, {}), SECTIONS[title]()
    assert record.breaks(recorded, found) == [], "users rely on these: put them back"
    new = record.additions(recorded, found)
    assert new == [], f"make these private, or keep them for good: {record.COMMAND}"


def test_every_command_has_json_and_is_run():
    def leaves(section):
        names = {name for name in section if not {"-", "<"} & set(name)}
        return {name for name in names if not any(n.startswith(f"{name} ") for n in names)}

    flags = RECORDED["commands"]
    printed = {name.partition(" .")[0] for t in RECORDED if "output" in t for name in RECORDED[t]}
    assert {name for name in leaves(flags) if f"{name} --json" not in flags} == {"plait lab exec"}
    assert leaves(flags) - printed == {"plait lab exec"}  # whose output is its program's


def test_no_section_of_a_file_is_overlooked():
    def below(kind):
        return {kind}.union(*map(below, kind.__subclasses__()))

    def within(kind):
        types = (t for f in kind.model_fields.values() for t in files.types_in(f.annotation))
        return {*kind.__mro__}.union(*map(within, filter(files.is_section, types)))

    ours = {kind for kind in below(Section) if kind.__module__.startswith("plait.")}
    assert ours - set().union(*map(within, files.SECTIONS.values())) == {schema.IdleScenario}


LIBRARY = """\
__all__ = ["Late", "Link", "connect"]
class Late(TimeoutError): ...
class Link:
    def __init__(self): self.peer = 1
    def write(self, data, offset=0, *, tag=0): ...
    def __await__(self): ...
def connect(address, protocol="mrc"): ...
"""


@pytest.fixture
def examine(tmp_path, monkeypatch):
    def exports(source):
        (file := tmp_path / f"{len(list(tmp_path.iterdir()))}.py").write_text(source)
        module = types.ModuleType("lib")
        module.__file__ = str(file)
        monkeypatch.setitem(sys.modules, "lib", module)
        exec(compile(source, str(file), "exec"), vars(module))
        return python.exports(module)

    return exports


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ('"Link", ', "", "lib.Link has gone"),
        ("def write", "def _write", "lib.Link.write has gone"),
        ("self.peer", "self._peer", "lib.Link.peer has gone"),
        ("__await__", "_await", "lib.Link.__await__ has gone"),
        ("tag=0", "label=0", "lib.Link.write tag has gone"),
        ("data, offset=0, *", "data, *, offset=0", "lib.Link.write offset has lost: position 2"),
        ("data, offset", "data, size=0, offset", "lib.Link.write offset has lost: position 2"),
        ("data, offset", "data, /, offset", "lib.Link.write data has lost: by name"),
        ("tag=0", "tag", "lib.Link.write tag is now required"),
        ("tag=0", "tag=0, fence", "lib.Link.write fence is now required"),
        ('"mrc"', '"roce"', "lib.connect protocol has lost: default 'mrc'"),
        ("(TimeoutError)", "(OSError)", "lib.Late has lost: caught as TimeoutError"),
    ],
)
def test_a_break_in_python_is_noticed(examine, old, new, broken):
    assert broken in record.breaks(examine(LIBRARY), examine(LIBRARY.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "added"),
    [
        ("tag=0", "tag=0, fence=0", "lib.Link.write fence: by name"),
        ("*, tag", "tag", "lib.Link.write tag: position 3; by name"),
        ("data,", "data=0,", "lib.Link.write data: position 1; by name"),
        (
            "    def write",
            "    def read(self, size): ...\n    def write",
            "lib.Link.read: function",
        ),
    ],
)
def test_a_compatible_change_has_only_to_be_recorded(examine, old, new, added):
    before, after = examine(LIBRARY), examine(LIBRARY.replace(old, new))
    assert record.breaks(before, after) == []
    assert added in record.additions(before, after)


def test_a_break_of_a_command_is_noticed():
    def described(function):
        app = typer.Typer(add_completion=False)
        app.command()(function)
        return commands.described("tool", typer.main.get_command(app))

    def before(file: str, size: int = 1, quick: bool = False, seed: int = 1): ...

    def after(file: str, to: str, size: Annotated[int, typer.Option()], quick: int = 0): ...

    assert record.breaks(described(before), described(after)) == [
        "tool --seed has gone",
        "tool <2> is now required",
        "tool --size is now required",
        "tool --quick has lost: switch",
    ]


def test_a_lost_choice_is_noticed(monkeypatch):
    monkeypatch.delitem(commands.formats.START_UNITS, "ns")
    broken = record.breaks(RECORDED["commands"], commands.commands())
    assert broken == ["plait sim --start-unit has lost: takes ns"]


def test_a_lost_variable_is_noticed(tmp_path):
    (tmp_path / "a.py").write_text('"""PLAIT_SRV6 is only mentioned."""\nget("PLAIT_TOKEN")')
    broken = record.breaks(RECORDED["environment"], commands.environment(tmp_path))
    assert ("PLAIT_SRV6 has gone" in broken, "PLAIT_TOKEN has gone" in broken) == (True, False)


def test_a_break_of_a_file_is_noticed():
    def keys(**fields):
        inner = create_model("Inner", __base__=Section, **fields)
        return files.keys(
            "file", create_model("Outer", __base__=Section, racks=(inner | None, None))
        )

    before = keys(width=(int, 1), units=(int, 1), side=(Literal["front", "back"], None))
    after = keys(units=(int, ...), side=(Literal["front"], None))
    assert record.breaks(before, after) == [
        "file racks width has gone",
        "file racks units is now required",
        "file racks side has lost: takes back",
    ]


def test_a_lost_json_key_is_noticed():
    with outputs.Runs() as before, outputs.Runs() as after:
        before.note("tool", {"planes": [{"rtt_us": 1, "up": True}], "fct_us": {"p99": 1}})
        after.note("tool", {"planes": [{"rtt": 1, "up": True}], "fct_us": 1})
    broken = record.breaks(before.found, after.found)
    assert broken == ["tool .planes[].rtt_us has gone", "tool .fct_us.p99 has gone"]


def test_the_command_records_additions_and_never_a_removal(tmp_path):
    file = tmp_path / "surface.txt"
    record.write({"one": {"a": ["switch"]}, "unseen": {"z": []}}, file)
    assert record.extend({"one": {"a": ["switch"], "b": []}}, file) == ["b"]
    with pytest.raises(SystemExit, match="a has gone"):
        record.extend({"one": {"b": [], "c": []}}, file)
    assert record.read(file) == {"one": {"a": ["switch"], "b": []}, "unseen": {"z": []}}
