"""The list of what a transfer holds, and the rules that keep all of it inside its own folder."""

import enum
import itertools
from typing import Annotated, Self

import msgspec

from plait.commit.files.failures import shown
from plait.errors import ConfigError
from plait.units import format_size

RESERVED = b".plait-partial-"
MAX_SIZE = 64 << 20  # encoded
MAX_ENTRIES = 1 << 22  # about what fits that size, if the entries are real
_MAX_PATH = 4000  # leaves the receiver room for a prefix within PATH_MAX
_MAX_DEPTH = 256


class Kind(enum.IntEnum):
    FILE = 0
    FOLDER = 1
    LINK = 2


class Entry(msgspec.Struct, array_like=True, frozen=True, gc=False):
    path: bytes
    """From the receiving folder, so it starts with the transfer's name."""
    kind: Kind
    size: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0
    mode: Annotated[int, msgspec.Meta(ge=0, le=0o777)] = 0o700
    mtime_ns: int = 0
    target: bytes = b""


_Entries = Annotated[list[Entry], msgspec.Meta(max_length=MAX_ENTRIES)]


class Manifest:
    """A file, or a folder and all that is in it. A folder comes before its contents."""

    def __init__(self, entries: list[Entry]) -> None:
        _check(entries)
        self.entries, self.name = entries, entries[0].path
        self.files = [entry for entry in entries if entry.kind is Kind.FILE]
        self.size = sum(file.size for file in self.files)

    def encode(self) -> bytes:
        encoded = msgspec.msgpack.encode(self.entries)
        if len(encoded) > MAX_SIZE or len(self.entries) > MAX_ENTRIES:
            raise ConfigError(
                f"the list of {len(self.entries):,} names in {shown(self.name)} "
                f"is over the limit of {format_size(MAX_SIZE)} or {MAX_ENTRIES:,} names: "
                "send it in parts"
            )
        return encoded

    @classmethod
    def decode(cls, encoded: bytes | memoryview) -> Self:
        try:
            return cls(msgspec.msgpack.decode(encoded, type=_Entries))
        except (msgspec.DecodeError, RecursionError):
            raise ConfigError("the list of files cannot be read") from None


def _check(entries: list[Entry]) -> None:
    if not entries:
        raise ConfigError("the list of files is empty")
    if entries[0].path.startswith(RESERVED):
        raise ConfigError(f"names that start with {shown(RESERVED)} are for unfinished transfers")
    kinds: dict[bytes, Kind] = {}
    for entry in entries:
        if (
            max(len(entry.path), len(entry.target)) > _MAX_PATH
            or entry.path.count(b"/") > _MAX_DEPTH
        ):
            raise ConfigError(
                f"{shown(entry.path[:100])}... is over {_MAX_PATH:,} bytes long "
                f"or {_MAX_DEPTH} folders deep"
            )
        folder, slash, name = entry.path.rpartition(b"/")
        in_place = kinds.get(folder) is Kind.FOLDER if kinds else not slash
        if not in_place or name in (b"", b".", b"..") or b"\0" in name or entry.path in kinds:
            raise ConfigError(f"'{shown(entry.path)}' is not a new name inside the transfer")
        if entry.kind is Kind.LINK and not _stays_inside(entry):
            raise ConfigError(
                f"the link {shown(entry.path)} points to {shown(entry.target)}, "
                "which could lead outside the folder that is sent"
            )
        kinds[entry.path] = entry.kind


def _stays_inside(link: Entry) -> bool:
    """A link may climb through the real folders above it, and after that only descend.

    Then no chain of links gets out either. In ``a/..`` the first step could itself be a link.
    """
    if link.target[:1] in (b"", b"/") or b"\0" in link.target:
        return False
    steps = [step for step in link.target.split(b"/") if step not in (b"", b".")]
    descent = list(itertools.dropwhile(b"..".__eq__, steps))
    return b".." not in descent and len(steps) - len(descent) < link.path.count(b"/")
