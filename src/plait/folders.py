"""Folders of output, which a failed run leaves as they were."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from plait.errors import ConfigError, PlaitError
from plait.text import StrPath

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def text_cell(text: str) -> str:
    """For CSV. The apostrophe keeps a spreadsheet from running a name as a formula."""
    return "'" + text if text.startswith(_FORMULA_STARTS) else text


def check_writable(folder: StrPath, names: Iterable[str] = ()) -> None:
    """Refuses a folder that these files cannot be written in, and leaves no trace."""
    path = Path(folder).absolute()
    try:
        nearest = next(each for each in (path, *path.parents) if each.exists() or each.is_symlink())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise ConfigError(f"{folder}: cannot write results there: {error.strerror}") from None
    for name in names:
        if (path / name).is_dir():
            raise ConfigError(f"{folder}: cannot write results there: {name} is a folder")


class Draft:
    """The new files of a folder. Names are relative to it, and may lead into subfolders."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder, self.new, self._old = folder, scratch / "new", scratch / "old"
        self.names: list[str] = []
        self.stale: set[str] = set()
        """Files of an earlier run, which go even if nothing replaces them."""

    def open(self, name: str) -> TextIO:
        self.names.append(name)
        (self.new / name).parent.mkdir(parents=True, exist_ok=True)
        # The text may hold a file's name, which may be any bytes.
        return (self.new / name).open("w", encoding="utf-8", errors="backslashreplace", newline="")

    def publish(self) -> None:
        """Renames every file into place, or else none."""
        gone = sorted(self.stale.difference(self.names))
        check_writable(self.folder, [*gone, *self.names])
        moves: list[tuple[Path, Path]] = []

        def move(name: str, source: Path, target: Path) -> None:
            if _present(source / name):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                moves.append((source / name, target / name))  # first, as Ctrl-C may come between
                (source / name).rename(target / name)

        try:
            for name in (*gone, *self.names):
                move(name, self.folder, self._old)
                move(name, self.new, self.folder)
        except BaseException:
            for source, target in reversed(moves):
                if not _present(source):
                    target.rename(source)
            self._prune(self.names)
            raise
        self._prune(gone)

    def _prune(self, names: Iterable[str]) -> None:
        for folder in sorted(
            {up for name in names for up in Path(name).parents[:-1]}, reverse=True
        ):
            with suppress(OSError):  # it is not empty
                (self.folder / folder).rmdir()


@contextmanager
def drafting(folder: StrPath) -> Iterator[Draft]:
    """Replaces the files of an earlier run only once all the new ones are whole."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".plait-") as scratch:
            draft = Draft(Path(folder), Path(scratch))
            yield draft
            draft.publish()
    except OSError as error:
        raise PlaitError(f"{folder}: cannot write results there: {error.strerror}") from None


def _present(path: Path) -> bool:
    return path.is_symlink() or path.exists()
