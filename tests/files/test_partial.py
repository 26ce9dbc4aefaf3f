"""The hidden folder: its lock, its version, and a crash at each step of publishing."""

import itertools
import os

import pytest

from plait.commit.files import system
from plait.commit.files.failures import FileError
from plait.commit.files.partial import claim, open_destination
from tests.files.support import build, contents, tmpfs

OLD, NEW = {"a": b"old", "sub": {"b": b"old"}}, {"a": b"new", "c": b"new"}


def claim_x(folder, timeout=0):
    return claim(folder, b"x", timeout, lambda: None)


def publish_and_die(home, new, steps):
    """In a child, which exits without cleaning up after so many changes. Whether it finished."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 9)
        return status == 0

    def mortal(call, count=itertools.count()):  # noqa: B008 - one count for all
        return lambda *a, **k: os._exit(9) if next(count) == steps else call(*a, **k)

    try:
        with open_destination(home) as folder, claim_x(folder) as partial:
            build(partial.new.path / "x", new)
            for name in ("rename", "mkdir", "rmdir", "unlink"):
                setattr(os, name, mortal(getattr(os, name)))
            system.exchange = mortal(system.exchange)
            partial.publish()
            partial.clear()
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("can_swap", [True, False])
@pytest.mark.parametrize(("old", "new"), [(OLD, NEW), (b"old", NEW), (OLD, b"new"), (b"1", b"2")])
def test_a_crash_at_any_step_loses_neither_copy(tmp_path, monkeypatch, can_swap, old, new):
    if not can_swap:
        monkeypatch.setattr(system, "exchange", lambda *_: False)
    for steps in itertools.count():
        home = build(tmp_path / str(steps), {"x": old})
        if publish_and_die(home, new, steps):
            break
        assert (home / "x").exists() or not can_swap
        with open_destination(home) as folder:
            visible = contents(home / "x")
            with claim_x(folder) as partial:
                assert (visible, contents(partial.new.path)) in ((old, {"x": new}), (new, {}))
                assert sorted(os.listdir(partial.new.path.parent)) == ["new", "version-1"]  # noqa: PTH208
    assert steps > 3
    assert contents(home) == {"x": new}


def test_a_name_is_received_by_one_process_at_a_time(home):
    with open_destination(home) as folder, claim_x(folder):
        with pytest.raises(FileError, match="another process is receiving x"), claim_x(folder, 0.1):
            pass
        with claim(folder, b"y", 0, lambda: None) as other:
            assert contents(other.new.path) == {}


def test_removing_an_older_copy_stops_at_a_mount(home):
    build(home, {"x": {"data": {}}})
    with tmpfs(home / "x/data", "1m"), open_destination(home) as folder:
        build(home / "x/data/precious", b"1")
        with pytest.raises(OSError, match="busy"):
            folder.remove(b"x")
        assert contents(home) == {"x": {"data": {"precious": b"1"}}}


@pytest.fixture
def place(home):
    with open_destination(home) as folder, claim_x(folder) as partial:
        return partial.new.path.parent


def refusal(home):
    with open_destination(home) as folder, pytest.raises(FileError) as error, claim_x(folder):
        pass
    return str(error.value)


def test_a_partial_of_another_version_is_left_alone(home, place):
    (place / "version-1").rename(place / "version-2")
    assert "has version-2 of the partial transfer format, and this one version-1" in refusal(home)
    assert contents(place) == {"version-2": b"", "new": {}}


def test_a_link_in_the_place_of_the_hidden_folder_is_not_followed(tmp_path, home, place):
    place.symlink_to(place.rename(tmp_path / "outside"))
    (place / "precious").touch()
    assert refusal(home).startswith(f"cannot write {place}")
    assert (tmp_path / "outside/precious").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="giving a folder away needs root")
def test_a_hidden_folder_of_another_user_is_not_used(home, place):
    os.chown(place, 12345, -1)
    assert "belongs to another user" in refusal(home)
