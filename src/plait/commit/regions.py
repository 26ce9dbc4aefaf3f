"""A region that takes only committed writes: its value, its readers and its validators."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from plait.commit.memory import Block, Pool
from plait.commit.protocol import Part, Refused
from plait.commit.values import dtype_named
from plait.transport.messages import printable
from plait.transport.operations import Waitable, Waker

if TYPE_CHECKING:
    from plait.commit.receiver import Receiver


class Snapshot(NamedTuple):
    """One version of a region. It never changes, for as long as you hold it or any view of it."""

    array: NDArray[Any]
    version: int


class Candidate(NamedTuple):
    """What a validator is shown: verified bytes that no reader has seen yet."""

    name: str
    array: NDArray[Any]
    """Read-only. With an `offset`, it is only the part that is written."""
    offset: int | None
    version: int
    current: Snapshot


Validator = Callable[[Candidate], object]


class Content(Struct, frozen=True):
    block: Block
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    version: int

    def snapshot(self) -> Snapshot:
        return Snapshot(self.block.lend(self.dtype, self.shape), self.version)


class Region:
    """From `Receiver.declare`. Any thread may read it."""

    def __init__(
        self,
        receiver: Receiver,
        name: str,
        content: Content,
        validators: Sequence[Validator],
        max_size: int | None,
    ) -> None:
        self.name = name
        self._receiver, self._content = receiver, content
        self._validators, self._max_size = validators, max_size
        self._wakers: list[Waker] = []

    @property
    def version(self) -> int:
        return self._content.version

    def snapshot(self) -> Snapshot:
        with self._receiver._reactor.lock:
            return self._content.snapshot()

    def at_least(self, version: int) -> Waitable[Snapshot]:
        """A snapshot of this version or a higher one, to ``wait()`` for or ``await``."""
        return _AtLeast(self, version)

    def __repr__(self) -> str:
        return f"<commit.Region {self.name!r}, version {self.version}>"

    def _check_size(self, part: Part) -> None:
        size = len(self._content.block.bytes)
        if part.offset is None and self._max_size is None and part.size != size:
            raise Refused(f"region {self.name!r} takes {size} bytes, not {part.size}")
        most = size if self._max_size is None else self._max_size
        if (end := (part.offset or 0) + part.size) > most:
            raise Refused(f"region {self.name!r} ends at byte {most}, and the write at {end}")

    def _propose(self, part: Part, block: Block) -> Content:
        """What the staged bytes would mean, given the value as it stands."""
        now = self._content
        version = now.version + 1 if part.version is None else part.version
        dtype, shape = dtype_named(part.dtype) if part.dtype else now.dtype, part.shape
        if not part.dtype:
            same = part.offset is None and part.size == len(now.block.bytes)
            shape = now.shape if same else (part.size // dtype.itemsize,)
        if math.prod(shape) * dtype.itemsize != part.size:
            raise Refused(
                f"{part.size} bytes are no whole number of {self.name!r}'s {printable(dtype)}"
            )
        if not part.size and math.prod(filter(None, shape)) * dtype.itemsize > sys.maxsize:
            raise Refused(f"no array has the shape that is given for {self.name!r}")
        if part.offset is not None:
            if dtype != now.dtype and now.dtype != np.uint8:
                raise Refused(f"region {self.name!r} holds {now.dtype}, not {printable(dtype)}")
            if part.offset % now.dtype.itemsize:
                raise Refused(f"offset {part.offset} splits an element of {self.name!r}")
            if (end := part.offset + part.size) > (size := len(now.block.bytes)):
                raise Refused(f"region {self.name!r} ends at byte {size}, and the write at {end}")
        return Content(block, dtype, shape, version)

    def _candidate(self, part: Part, proposal: Content) -> Candidate:
        array, version = proposal.snapshot()
        return Candidate(self.name, array, part.offset, version, self._content.snapshot())

    def _leave_readers(self, pool: Pool) -> None:
        """Before a write in place: those who hold a snapshot keep the old block."""
        if (old := self._content.block).pinned:
            new = pool.take(len(old.bytes))
            new.bytes[:] = old.bytes
            self._content = structs.replace(self._content, block=new)

    def _publish(self, part: Part, proposal: Content) -> Block:
        """Returns the block that is left over."""
        old = self._content
        if part.offset is None:
            self._content = proposal
            return old.block
        old.block.bytes[part.offset : part.offset + part.size] = proposal.block.bytes
        self._content = structs.replace(old, version=proposal.version)
        return proposal.block

    def _wake(self) -> None:
        for wake in tuple(self._wakers):
            wake()


class _AtLeast(Waitable[Snapshot]):
    __slots__ = ("_region", "_snapshot", "_version")

    def __init__(self, region: Region, version: int) -> None:
        self._connection, self._region, self._version = region._receiver, region, version
        self._snapshot: Snapshot | None = None

    def done(self) -> bool:
        reached = self._snapshot is not None or self._region.version >= self._version
        return reached or self._region._receiver._closed

    def _ready(self) -> bool:
        if self._snapshot is None and self._region.version >= self._version:
            snapshot = self._region.snapshot()
            self._snapshot = snapshot if snapshot.version >= self._version else None
        return self._snapshot is not None or self._region._receiver._closed

    def _result(self) -> Snapshot:
        if self._snapshot is None:
            raise self._connection._end_error()
        return self._snapshot

    def _wakers(self) -> list[Waker]:
        return self._region._wakers

    def _describe(self) -> str:
        return f"version {self._version} of {self._region.name!r}"
