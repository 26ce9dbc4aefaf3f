"""The folder of a plan's files. A manifest in it tells them from the user's."""

from __future__ import annotations

import csv
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import xxhash

from plait.errors import ConfigError
from plait.folders import Draft, check_writable, drafting
from plait.text import StrPath, check_version

MANIFEST, _VERSION = ".plait-files", 1
_ENTRY = re.compile(r"^([0-9a-f]{16})  ((?:\w[\w.-]*/)*\w[\w.-]*)$", re.MULTILINE | re.ASCII)


class Folder:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        manifest = draft.folder / MANIFEST
        listed = manifest.read_text("ascii", "replace") if manifest.is_file() else ""
        if found := re.match(r"# Version (\d+)", listed):
            try:
                check_version(found[1], _VERSION, "plan manifest")
            except ConfigError as error:
                raise ConfigError(f"{manifest}: {error}") from None
        self._earlier = {name: digest for digest, name in _ENTRY.findall(listed)}

    @property
    def names(self) -> Sequence[str]:
        """Of the files so far."""
        return self._draft.names

    def open(self, name: str) -> TextIO:
        root = self._draft.folder
        new = [] if name in self._earlier else [Path(name)]
        new += [up for up in Path(name).parents if not (root / up).is_dir()]
        if theirs := next((path for path in new if os.path.lexists(root / path)), None):
            raise ConfigError(
                f"{root}: it has a {theirs} that plait plan did not write: move that, "
                "or choose another folder"
            )
        return self._draft.open(name)

    def text(self, name: str, text: str, *, executable: bool = False) -> None:
        with self.open(name) as file:
            file.write(text)
            if executable:
                mode = os.fstat(file.fileno()).st_mode
                os.fchmod(file.fileno(), mode | (mode & 0o444) >> 2)

    def csv(self, name: str, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
        with self.open(name) as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(header)
            writer.writerows(rows)

    def columns(self, name: str, chunks: Iterable[dict[str, Iterable[Any]]]) -> None:
        """A table of any length, given some rows at a time."""
        with self.open(name) as file:
            writer = csv.writer(file, lineterminator="\n")
            for index, chunk in enumerate(chunks):
                if not index:
                    writer.writerow(chunk)
                writer.writerows(zip(*chunk.values(), strict=False))  # some repeat for ever

    def close(self) -> None:
        """An earlier file that is not written again goes, unless it has been edited."""
        draft = self._draft
        for name in self._earlier.keys() - draft.names:
            path = draft.folder / name
            if path.is_file() and _digest(path) == self._earlier[name]:
                draft.stale.add(name)
        entries = [f"{_digest(draft.new / name)}  {name}\n" for name in draft.names]
        with draft.open(MANIFEST) as file:
            file.write(f"# Version {_VERSION}. ")
            file.write("What plait plan wrote here, and so may replace or remove.\n")
            file.writelines(entries)
        draft.names.reverse()  # the manifest first, so that no crash leaves a file unlisted


@contextmanager
def rewriting(path: StrPath) -> Iterator[Folder]:
    check_writable(path)
    with drafting(path) as draft:
        folder = Folder(draft)
        yield folder
        folder.close()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
