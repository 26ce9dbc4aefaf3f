"""The commit protocol's messages over one connection, each under a digest of its own."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable
from typing import Any

import msgspec

from plait.commit.protocol import VERSION, Record, digest
from plait.transport.connection import Connection
from plait.transport.messages import Message, MessageError, printable, read_int
from plait.transport.stream import (
    END,
    MAX_RING_SIZE,
    Stream,
    Watcher,
    most_unread_writes,
    read_ring,
)

SERVICE = "commit"
MAX_INLINE = MAX_RING_SIZE // 4  # half the ring is always free on an idle link
MAX_BODY = 16 << 20
_RECEIVES = most_unread_writes(MAX_RING_SIZE)

# The sizes of the body and of the inline data, a check on those, and the body's digest. The inline
# data is left to the digests in its manifest, so that damage there costs a repair and no more.
# The message's number seeds its digest, so that an old one left in the ring cannot pass for it.
_HEADER = struct.Struct("<IIIQ")
_encode = msgspec.msgpack.Encoder().encode


class Link:
    """Call with the reactor's lock held. Its ring lasts until the peer closes its end."""

    def __init__(
        self,
        connection: Connection,
        decoder: msgspec.msgpack.Decoder[Any],
        on_message: Callable[[Link, Any, bytes], None],
        on_end: Callable[[Link], None],
        check_burden: Callable[[], None] = lambda: None,
    ) -> None:
        station = connection._station
        self.connection, self.qp, self.tag = connection, connection._qp, station.dialect.mail_tag
        self.peer_incarnation, self.same_clock = 0, False
        self.attempt = 0
        """At a receiver: how many links its sender had asked for before this one."""
        self.alive, self.released, self._closed = True, False, False
        self.due: set[int] = set()
        """At a receiver: the keys that the sender has been given, and has yet to use."""
        self._held_keys: list[int] = []
        self._decode, self._on_message, self._on_end = decoder.decode, on_message, on_end
        self._check_burden = check_burden
        self._stream = Stream(station.medium, self.qp, self.tag, MAX_RING_SIZE)
        self._inbox, self._held = bytearray(), bytearray()
        self._sent, self._received = itertools.count(), itertools.count()
        self.handlers = connection._add_handlers()
        self._early: list[int] = []  # a receiver may speak before its greeting has been read
        self.handlers[self._stream.key] = self._early.append
        connection._expect_immediates(_RECEIVES)
        connection._waker_list().append(self._watch)

    @property
    def writable(self) -> bool:
        return self.alive and self.connection._writable

    @property
    def burden(self) -> int:
        """The bytes of messages that are half read, or that the peer has yet to take."""
        return len(self._inbox) + len(self._held) + self._stream.backlog

    def greeting(self, incarnation: int) -> Message:
        return {
            "name": SERVICE,
            "version": VERSION,
            "incarnation": incarnation,
            "clock": self.connection._station.medium.clock,
            "key": self._stream.key,
            "size": MAX_RING_SIZE,
        }

    def greet(self, greeting: Message) -> None:
        if (version := read_int(greeting, "version", 0, 2**32)) != VERSION:
            raise MessageError(f"commit protocol version {version}, and this plait has {VERSION}")
        self.peer_incarnation = read_incarnation(greeting)
        self.same_clock = greeting.get("clock") == self.connection._station.medium.clock
        self._stream.peer_ring = read_ring(greeting, "key", "size")
        self.handlers[self._stream.key] = self._on_immediate
        for immediate in self._early:
            if not self.released:
                self.connection._serve(self._stream.key, immediate)

    def send(self, message: Record, inline: bytes = b"", watcher: Watcher | None = None) -> None:
        self.hold(message, inline)
        self.flush(watcher)

    def hold(self, message: Record, inline: bytes = b"", keys: tuple[int, ...] = ()) -> None:
        """Keeps it to go in one write with the next."""
        body = _encode(message)
        sizes = len(body), len(inline)
        header = _HEADER.pack(*sizes, _check(*sizes), digest(body, next(self._sent)))
        self._held += header + body + inline
        self._held_keys += keys

    def flush(self, watcher: Watcher | None = None) -> None:
        if self._held_keys:
            self.due.update(filter(self.handlers.__contains__, self._held_keys))  # unless revoked
        held, self._held, self._held_keys = self._held, bytearray(), []
        if held and self.alive and self.connection._writable:
            self._stream.write(held, watcher)

    def end(self) -> None:
        """Whatever still comes is passed over."""
        if self.alive:
            self.alive = False
            self._on_end(self)

    def close(self) -> None:
        """Ends it and tells the peer, who answers in kind."""
        self.end()
        if not self._closed and self.connection._writable:
            self._closed = True
            self._stream.shut_down()

    def release(self) -> None:
        """Gives back what it took of the connection, once the peer can send it nothing more."""
        self.released = True
        del self.handlers[self._stream.key]
        self.connection._spare_receives += _RECEIVES
        self.connection._stop_waking(self._watch)
        self._stream.close()

    def _watch(self) -> None:
        if self.connection._ended():
            self.end()
        if self.connection._failure:
            self.connection._stop_waking(self._watch)
            self._stream.close()

    def _on_immediate(self, immediate: int) -> None:
        self.connection._expect_immediates(1)
        if immediate == END:
            self.close()
            self.release()
        if not self.alive:
            return
        inbox = self._inbox
        inbox += self._stream.read(immediate)
        while len(inbox) >= _HEADER.size and self.alive:
            self._check_burden()  # each time, as a short message can have a long answer
            size, inline_size, check, expected = _HEADER.unpack_from(inbox)
            if check != _check(size, inline_size) or size > MAX_BODY or inline_size > MAX_INLINE:
                raise MessageError("a damaged message")
            middle = _HEADER.size + size
            if len(inbox) < (end := middle + inline_size):
                return
            body, inline = inbox[_HEADER.size : middle], bytes(inbox[middle:end])
            del inbox[:end]
            if digest(body, next(self._received)) != expected:
                raise MessageError("a damaged message")
            try:
                message = self._decode(body)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise MessageError(f"a message that cannot be read: {printable(error)}") from None
            self._on_message(self, message, inline)


def read_incarnation(greeting: Message) -> int:
    return read_int(greeting, "incarnation", 0, 2**63 - 1)


def _check(size: int, inline_size: int) -> int:
    """A damaged size would have the reader wait for bytes that never come."""
    return ~(size + (inline_size << 16)) & 0xFFFFFFFF
