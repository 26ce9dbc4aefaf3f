"""The hidden folder in which a copy grows, and the step that gives the copy its name.

    .plait-partial-DIGEST/    one for each name
        version-1             empty. It gives this layout's version, and bears the lock
        new/NAME              the copy so far
        swap-INODE            the finished copy if it has that inode, and else the older one
        old/NAME              the older copy, on a file system that cannot swap

Nothing records what has arrived, so no record can be wrong: the copy itself is checked.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import xxhash

from plait.commit.files import system
from plait.commit.files.failures import FileError, attempt, shown
from plait.commit.files.folder import Folder
from plait.commit.files.manifest import RESERVED
from plait.errors import PlaitError
from plait.transport.reactor import log

_VERSION, _ANY_VERSION = b"version-1", b"version-"
_NEW, _OLD, _SWAP = b"new", b"old", b"swap-"
_RETRY = 0.05  # seconds between tries of the lock


def open_destination(path: Path, failure: type[PlaitError] = FileError) -> Folder:
    """The receiving folder, made if need be, with any older copy that a crash hid put back."""
    with attempt("receive into", path, failure), contextlib.ExitStack() as on_error:
        for missing in reversed([step for step in (path, *path.parents) if not step.exists()]):
            missing.mkdir(exist_ok=True)
            with _open_folder(missing.parent) as parent:
                parent.sync()
        home = on_error.enter_context(_open_folder(path))
        if not os.access(path, os.W_OK | os.X_OK):
            raise PermissionError("it is not writable")
        for place in home.names():
            with contextlib.suppress(OSError, FileError):  # it is in use, or is not ours
                if place.startswith(RESERVED) and home.status(place + b"/" + _OLD):
                    with _lock(home, place) as folder:
                        _restore_older_copy(home, folder)
        on_error.pop_all()
    return home


class Partial:
    """From `claim`."""

    def __init__(self, home: Folder, folder: Folder, new: Folder, name: bytes) -> None:
        self._home, self._folder, self._name = home, folder, name
        self.new = new
        """Where to build the copy, under its own name."""
        self.visible = False

    def publish(self) -> None:
        """Puts the copy in the place of whatever has its name, and syncs that."""
        home, name = self._home, self._name
        with attempt("replace", home.path / os.fsdecode(name)):
            if not home.status(name):
                self.new.move(name, home, name)
            elif not self._swap():
                self._replace_in_two_steps()
            self.visible = True
            home.sync()

    def clear(self) -> None:
        """After `publish`: removes the older copy, and the hidden folder."""
        try:
            with attempt("remove", self._folder.path):
                for name in sorted(self._folder.names(), key=_VERSION.__eq__):  # the lock last
                    self._folder.remove(name)
            with contextlib.suppress(OSError):  # the next transfer may have moved in
                os.rmdir(_place_for(self._name), dir_fd=self._home.descriptor)
        except FileError as error:
            log.warning("%s", error)

    def _swap(self) -> bool:
        # Somebody may still be reading the older copy, so it must never be taken for a partial one.
        status = self.new.status(self._name)
        swap = _swap_name(status)
        self.new.move(self._name, self._folder, swap)
        if system.exchange(self._folder.descriptor, swap, self._home.descriptor, self._name):
            return True
        self._folder.move(swap, self.new, self._name)
        return False

    def _replace_in_two_steps(self) -> None:
        home, name = self._home, self._name
        if home.is_folder(name) or self.new.is_folder(name):  # else one rename will do
            self._folder.make_folder(_OLD)
            with self._folder.enter(_OLD) as old:
                self._folder.sync()
                home.move(name, old, name)
        try:
            self.new.move(name, home, name)
        except BaseException:
            _restore_older_copy(home, self._folder)
            raise


@contextlib.contextmanager
def claim(
    home: Folder, name: bytes, timeout: float, on_wait: Callable[[], None]
) -> Iterator[Partial]:
    """The partial copy of this name, new or left by an earlier run, for this process alone."""
    place, deadline = _place_for(name), time.monotonic() + timeout
    with contextlib.ExitStack() as stack:
        with attempt("write", home.path / os.fsdecode(place)):
            while True:
                with contextlib.suppress(FileExistsError):
                    home.make_folder(place)
                with contextlib.suppress(BlockingIOError, FileNotFoundError):
                    folder = stack.enter_context(_lock(home, place))
                    break
                if time.monotonic() > deadline:
                    raise FileError(f"another process is receiving {shown(name)} in that folder")
                on_wait()
                time.sleep(_RETRY)
            new = stack.enter_context(_recover(home, folder, name))
        yield Partial(home, folder, new, name)


def _open_folder(path: Path) -> Folder:
    return Folder(path, os.open(path, os.O_DIRECTORY))


def _place_for(name: bytes) -> bytes:
    return RESERVED + xxhash.xxh3_128_hexdigest(name).encode()


def _swap_name(status: os.stat_result | None) -> bytes:
    return b"%s%d" % (_SWAP, status.st_ino if status else 0)


@contextlib.contextmanager
def _lock(home: Folder, place: bytes) -> Iterator[Folder]:
    """Raises `BlockingIOError` if it is in use, or `FileNotFoundError` if it was just cleared."""
    with home.enter(place) as folder:
        if not _is_ours(folder):
            raise FileError(f"{shown(folder.path)} belongs to another user")
        _check_version(folder)
        with folder.open(_VERSION, os.O_RDWR | os.O_CREAT) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.fstat(lock).st_nlink:
                raise FileNotFoundError
            yield folder


def _check_version(folder: Folder) -> None:
    for name in folder.names():
        if name.startswith(_ANY_VERSION) and name != _VERSION:
            raise FileError(
                f"{shown(folder.path)} was left by another version of plait: it has "
                f"{shown(name)} of the partial transfer format, and this one {shown(_VERSION)}; "
                "finish with that version, or remove it"
            )


def _is_ours(folder: Folder) -> bool:
    if (owner := os.fstat(folder.descriptor).st_uid) == os.geteuid():
        return True
    # On FAT, or on NFS that squashes root, even our own files get another owner.
    probe = b"probe-" + os.urandom(8).hex().encode()
    with folder.open(probe, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
        folder.remove(probe)
        return os.fstat(descriptor).st_uid == owner


def _restore_older_copy(home: Folder, folder: Folder) -> None:
    if folder.is_folder(_OLD):
        with folder.enter(_OLD) as old:
            for name in old.names():
                if not home.status(name):
                    old.move(name, home, name)
                    home.sync()


def _recover(home: Folder, folder: Folder, name: bytes) -> Folder:
    """Undoes a `publish` that was cut short, or clears up after it. Returns ``new``."""
    home.status(name)  # fails now if the name is too long here
    _restore_older_copy(home, folder)
    if not folder.is_folder(_NEW):
        if folder.status(_NEW):
            folder.remove(_NEW)
        folder.make_folder(_NEW)
    for left in folder.names():
        if left == _swap_name(folder.status(left)):
            folder.move(left, folder, _NEW + b"/" + name)
        elif left not in (_VERSION, _NEW):
            folder.remove(left)
    return folder.enter(_NEW)
