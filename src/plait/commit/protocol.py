"""The messages and states of a committed write. Both machines speak these, and nothing else."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, NamedTuple, Self

import msgspec
import xxhash

from plait.errors import ConfigError, PlaitError
from plait.transport.regions import MAX_NAME_LENGTH

VERSION = 1
# A list takes far more memory than its message, so its length is checked before it is read.
MAX_CHUNKS = 1 << 20
_MAX_PARTS, _MAX_DIMENSIONS = 1 << 18, 64

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Key = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
_ONE_FOR_EACH_CHUNK = msgspec.Meta(max_length=MAX_CHUNKS)
digest = xxhash.xxh3_64_intdigest
_pack = msgspec.msgpack.Encoder().encode


class Refused(PlaitError):
    """Raise it in a validator to abort a write. The sender is given its text as the reason."""


class WriteId(NamedTuple):
    """Names one write for ever. Each end draws a new incarnation whenever it starts."""

    sender: Count
    receiver: Count
    number: Count

    @classmethod
    def parse(cls, id: Iterable[int]) -> WriteId:
        try:
            return msgspec.convert(tuple(id), cls)
        except (TypeError, msgspec.ValidationError):
            raise ConfigError(f"a write's id is three whole numbers, not {id!r}") from None


class State(StrEnum):
    """In the order that a write passes through them. It ends in one of the last three."""

    TENTATIVE = "tentative"
    """Chunks are still missing."""
    REFLECTING = "reflecting"
    """Every chunk has been read back and verified. The validators have their say."""
    PREPARED = "prepared"
    """One of several receivers has accepted it, and awaits the sender's decision."""
    COMMITTED = "committed"
    ABORTED = "aborted"
    UNKNOWN = "unknown"
    """The receiver has no record, and never will: it has restarted, or was told to forget."""


FINAL = frozenset((State.COMMITTED, State.ABORTED, State.UNKNOWN))


class Wish(StrEnum):
    ASK = "ask"
    CANCEL = "cancel"
    """Abort, unless it is too late."""
    COMMIT = "commit"
    ABORT = "abort"
    """This and `COMMIT` are the sender's decision, which alone ends a prepared write."""


class Progress(NamedTuple):
    id: WriteId
    regions: tuple[str, ...]
    state: State
    arrived: tuple[bool, ...]
    """For each chunk, whether the transport has placed it."""
    verified: tuple[bool, ...]
    """For each chunk, whether the receiver has read it back and found it right."""


class Record(msgspec.Struct, frozen=True, array_like=True, gc=False):
    pass


class Part(Record, frozen=True):
    """What a write brings to one region."""

    region: Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)]
    offset: Count | None
    """None replaces the whole value."""
    size: Count
    dtype: str
    """Empty for plain bytes, which take the region's."""
    shape: Annotated[tuple[Count, ...], msgspec.Meta(max_length=_MAX_DIMENSIONS)]
    version: Count | None


Chunk = tuple[int, int, int]  # the part, and where in it the chunk starts and ends


def cut(sizes: Iterable[int], chunk_size: int) -> list[Chunk]:
    return [
        (part, start, min(size, start + chunk_size))
        for part, size in enumerate(sizes)
        for start in range(0, size, chunk_size)
    ]


class Manifest(Record, frozen=True):
    id: WriteId
    two_phase: bool
    parts: Annotated[tuple[Part, ...], msgspec.Meta(max_length=_MAX_PARTS)]
    chunk_size: Annotated[int, msgspec.Meta(ge=1)]
    digests: Annotated[tuple[int, ...], _ONE_FOR_EACH_CHUNK]
    """Of each chunk."""
    seal: int
    """A digest of the above, which binds the bytes to their identity, place, type and version."""

    @classmethod
    def sealed(
        cls,
        id: WriteId,
        two_phase: bool,
        parts: tuple[Part, ...],
        chunk_size: int,
        digests: tuple[int, ...],
    ) -> Self:
        fields = (id, two_phase, parts, chunk_size, digests)
        return cls(*fields, digest(_pack(fields)))

    def is_sound(self) -> bool:
        chunks = sum(-(-part.size // self.chunk_size) for part in self.parts)
        fields = msgspec.structs.astuple(self)[:-1]
        return chunks == len(self.digests) and self.seal == digest(_pack(fields))

    def progress(self, state: State, arrived: bytearray, verified: bytearray) -> Progress:
        regions = tuple(part.region for part in self.parts)
        return Progress(
            self.id, regions, state, tuple(map(bool, arrived)), tuple(map(bool, verified))
        )


# From the sender.


class Begin(Record, frozen=True, tag=1):
    """Starts a write, or takes it up again on a new connection."""

    manifest: Manifest
    low_water: Count
    """The sender has heard the outcome of every write below this number."""
    inline: bool
    """Whether the data follows this message, so that it needs no grant."""


class Request(Record, frozen=True, tag=2):
    id: WriteId
    wish: Wish


class Drained(Record, frozen=True, tag=3):
    """No more data of this aborted write is on its way, so its keys can be revoked."""

    id: WriteId


# From the receiver.


class Grant(Record, frozen=True, tag=4):
    """Asks for chunks. Each has a key of its own, which serves for one write."""

    id: WriteId
    chunks: Annotated[tuple[Count, ...], _ONE_FOR_EACH_CHUNK]
    keys: Annotated[tuple[Key, ...], _ONE_FOR_EACH_CHUNK]

    def __post_init__(self) -> None:
        if len(self.chunks) != len(self.keys):
            raise ValueError("a grant needs a key for each chunk")

    def __repr__(self) -> str:  # without the keys, which are secrets
        return f"Grant({self.id}, chunks={self.chunks})"


class Verified(Record, frozen=True, tag=5):
    id: WriteId
    chunk: Count


class Answer(Record, frozen=True, tag=6):
    id: WriteId
    state: State
    reason: str = ""
    times: tuple[float | None, float | None, float | None] = (None, None, None)
    """T3, T5 and T6, on the receiver's clock."""


ToReceiver = Begin | Request | Drained
ToSender = Grant | Verified | Answer
