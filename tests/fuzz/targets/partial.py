"""What an unfinished transfer has left on the disk, as the next one finds it.

Each line is one thing in the hidden folder: `d` a folder, `f` a file, `l` a link or `h` a hard link
to something outside, or `p` a pipe; and then its path. `#` in a path stands for its own inode.
"""

import contextlib
import os
import tempfile
from pathlib import Path

from plait.commit.files.blocks import Layout, new_buffer
from plait.commit.files.failures import FileError, shown
from plait.commit.files.manifest import Entry, Kind, Manifest
from plait.commit.files.partial import _place_for, claim, open_destination
from plait.commit.files.replica import Replica
from tests.files.support import build, contents

WORDS = [b"version-", b"new", b"old", b"swap-#", b"/x", b"/a", b"\nd ", b"\nf ", b"\nl ", b"\nh "]
_MANIFEST = Manifest([Entry(b"x", Kind.FOLDER), Entry(b"x/a", Kind.FILE, 3)])
_OUTSIDE = {"a": b"precious", "x": {"a": b"precious"}}
_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # where a sync costs nothing


def _lay_out(place, outside, data):
    makers = {
        b"d": Path.mkdir,
        b"f": lambda path: path.write_bytes(b"left over"),
        b"l": lambda path: path.symlink_to(outside),
        b"h": lambda path: path.hardlink_to(outside / "a"),
        b"p": os.mkfifo,
    }
    folders = {place}
    for line in data.split(b"\n")[:32]:
        path = place / os.fsdecode(line[2:])
        with contextlib.suppress(OSError, ValueError, KeyError):
            if path.parent in folders and not os.path.lexists(path):
                makers[line[:1]](path)
                path = path.rename(path.with_name(path.name.replace("#", str(path.lstat().st_ino))))
                if line[:1] == b"d":
                    folders.add(path)


def _resume(home):
    """Gives the refusal, if any."""
    try:
        _receive(home)
    except FileError as error:
        return str(error)


def _receive(home):
    with open_destination(home) as folder, claim(folder, b"x", 0, lambda: None) as partial:
        replica, buffer = Replica(partial.new, _MANIFEST, lambda: None), new_buffer(4096)
        replica.prepare()
        buffer[:3] = b"new"
        replica.write(Layout(_MANIFEST).block(0), buffer)
        replica.seal()
        partial.publish()
        partial.clear()


def run(data):
    with tempfile.TemporaryDirectory(dir=_MEMORY) as root:
        outside = build(Path(root, "outside"), _OUTSIDE)
        home = build(Path(root, "home"), {_place_for(b"x"): {}})
        _lay_out(place := next(home.iterdir()), outside, data)
        others = [path for path in place.glob("version-*") if path.name != "version-1"]
        if refusal := _resume(home):
            assert not others or any(shown(Path(path.name)) in refusal for path in others)
        else:
            assert not others
            assert contents(home / "x") == {"a": b"new"}
        assert contents(outside) == _OUTSIDE


def seeds():
    yield b"f version-1\nd new\nd new/x\nf new/x/a"
    yield b"f version-1\nd new\nd swap-#"
    yield b"f version-1\nd new\nd new/x\nh new/x/a\nd old\nd old/x\nl old/x/a"
    yield b"f version-2\nd new\nl new/x"
