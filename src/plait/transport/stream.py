"""A byte stream between two peers, carried by writes with an immediate.

Each end owns a ring. The other writes into it, never more than the owner has made room for. An
immediate gives the length of its write, and how much its sender has read so far.
"""

from collections.abc import Callable
from typing import Protocol

from plait import _core
from plait.transport.medium import Medium
from plait.transport.messages import Message, MessageError, read_int, read_key
from plait.transport.reactor import end_if_failed
from plait.transport.regions import RemoteRegion, expose

MAX_RING_SIZE = 1 << 15  # counts in an immediate have 16 bits
END = 0xFFFFFFFF  # the immediate that ends a stream: no write is that long
_LEAST_RING_SIZE = 16
_COST_OF_A_WRITE = 256  # bytes, about, that each holds until it is acknowledged
MAX_UNACKNOWLEDGED = 1 << 16  # writes, which is more than any ring holds


def most_unread_writes(ring_size: int) -> int:
    """Every write holds a byte of the ring, but for the few that only report room."""
    return ring_size + 8


def read_ring(message: Message, key: str, size: str) -> RemoteRegion:
    """The peer's ring, from the fields of these names."""
    return RemoteRegion(
        read_key(message, key), read_int(message, size, _LEAST_RING_SIZE, MAX_RING_SIZE)
    )


class Watcher(Protocol):
    def _finish(self, status: int) -> None: ...


class Stream:
    __slots__ = (
        "_acknowledged",
        "_driver",
        "_outbox",
        "_peer_read",
        "_qp",
        "_read",
        "_reported",
        "_ring",
        "_tag",
        "_unacknowledged",
        "_watched",
        "_written",
        "key",
        "on_delivered",
        "peer_ring",
    )
    peer_ring: RemoteRegion

    def __init__(self, medium: Medium, qp: int, tag: int, size: int) -> None:
        self._driver, self._qp, self._tag = medium.driver, qp, tag
        self._ring = bytearray(size)
        self.key = expose(medium, _core.Buffer(self._ring, True), only_qp=qp)
        self._outbox = bytearray()
        self._written = self._acknowledged = self._peer_read = self._read = self._reported = 0
        self._unacknowledged: list[int] = []  # where each write ends
        self._watched: tuple[tuple[int, Watcher], ...] = ()
        self.on_delivered: Callable[[], None] | None = None

    @property
    def delivered(self) -> bool:
        """Whether the peer has everything that was sent."""
        return not self._outbox and not self._unacknowledged

    @property
    def backlog(self) -> int:
        """The memory that is held because the peer has yet to read, or to acknowledge."""
        under_way = self._written - self._acknowledged
        return len(self._outbox) + under_way + _COST_OF_A_WRITE * len(self._unacknowledged)

    def write(self, data: bytes | bytearray, watcher: Watcher | None = None) -> None:
        """The watcher hears of the completion of the write that carries the last byte."""
        self._outbox += data
        if watcher:
            self._watched += ((self._written + len(self._outbox), watcher),)
        self._flush()

    def read(self, immediate: int) -> bytearray:
        """Takes in the write that this immediate announces. The caller replaces its receive."""
        ring = self._ring
        size, start = immediate >> 16, self._read % len(ring)
        self._peer_read += (immediate - self._peer_read) % 65536
        if start + size > len(ring) or self._peer_read > self._written:
            raise MessageError("a write outside the mailbox")
        if len(self._unacknowledged) > MAX_UNACKNOWLEDGED:
            raise MessageError("messages without acknowledging ours")
        data = ring[start : start + size]
        self._read += size
        self._flush()
        if self._read - self._reported >= len(ring) // 2:
            self._write(b"")
        return data

    def shut_down(self) -> None:
        """Drops what waits for room, and sends `END`. Neither read nor write after this."""
        self._outbox.clear()
        key = self.peer_ring.key
        self._driver.post(self._qp, _core.Buffer(b""), 0, 0, key, 0, END, None, tag=self._tag)

    def close(self) -> None:
        self._driver.remove_region(self.key)

    def _flush(self) -> None:
        ring = self.peer_ring.size
        while self._outbox and (room := ring - (self._written - self._peer_read)) > 0:
            size = min(room, ring - self._written % ring)
            chunk = bytes(self._outbox[:size])
            del self._outbox[:size]
            self._write(chunk)

    def _write(self, chunk: bytes) -> None:
        size, ring = len(chunk), self.peer_ring
        address, immediate = self._written % ring.size, size << 16 | self._read % 65536
        self._written += size
        self._reported = self._read
        self._unacknowledged.append(self._written)
        buffer = _core.Buffer(chunk)
        self._driver.post(
            self._qp, buffer, 0, size, ring.key, address, immediate, self, tag=self._tag
        )

    def _finish(self, status: int) -> None:
        end_if_failed(self._driver, self._qp, status)
        if self._unacknowledged:
            self._acknowledged = self._unacknowledged.pop(0)
        while self._watched and self._watched[0][0] <= self._acknowledged:
            (_, watcher), self._watched = self._watched[0], self._watched[1:]
            watcher._finish(status)
        if self.on_delivered and self.delivered:
            self.on_delivered()
