"""What the sender's machine acts on: a link, and the sources that are still needed."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from weakref import WeakKeyDictionary

import msgspec

from plait import _core
from plait.commit.link import Link
from plait.commit.protocol import Begin, Chunk, Grant, ToReceiver, ToSender, Verified, WriteId
from plait.commit.sending import Outgoing, SenderMachine
from plait.commit.values import Value
from plait.errors import ConfigError, SetupError
from plait.transport.connection import Connection
from plait.transport.messages import MessageError
from plait.transport.operations import Waker
from plait.transport.reactor import end_if_failed
from plait.transport.station import Station

_DECODER = msgspec.msgpack.Decoder(ToSender)
_WINDOW = 16 << 20  # bytes posted at a time, as messages queue behind them
_LEAST_COST = 1 << 10  # of a chunk in that window
_NO_ROOM = "takes no more senders on this connection: close those that have finished"
_WRITE = _core.Verb.write
# An endpoint's senders share one list, since a joint write waits on them all.
_WAKERS: WeakKeyDictionary[Station, list[Waker]] = WeakKeyDictionary()


class Source(msgspec.Struct):
    values: list[Value]
    chunks: list[Chunk]
    times: dict[str, float]


class _Posted(msgspec.Struct):
    """Hears the transport's completion of one chunk, or of a whole inline write."""

    port: EndpointPort
    link: Link
    write: Outgoing
    times: dict[str, float]
    chunks: slice
    cost: int

    def _finish(self, status: int) -> None:
        self.port._on_completion(self, status)


class EndpointPort:
    """Call with the reactor's lock held, but for `connect`."""

    link: Link

    def __init__(self, station: Station) -> None:
        self._reactor, self._driver, self._now = station.reactor, station.driver, station.medium.now
        self.machine = SenderMachine(station.medium.random.getrandbits(63), self)
        self.sources: dict[WriteId, Source] = {}
        self.wakers = _WAKERS.setdefault(station, [])
        self._polled_at = self._now()
        # By write and chunk, so that it cannot grow by grants that are repeated.
        self._queue: OrderedDict[tuple[Outgoing, int], int] = OrderedDict()
        self._posted, self._closing = 0, False
        self._attempts = itertools.count()

    def connect(self, connection: Connection, timeout: float) -> None:
        if not connection._mailbox:
            raise ConfigError("committed writes need a connection that was not set up by hand")
        with self._reactor.lock:
            if not connection._writable:
                raise connection._end_error()
            link = Link(connection, _DECODER, self._on_message, self._on_end)
            if self.machine.receiver is not None:
                self.link.close()
        greeting = link.greeting(self.machine.incarnation)
        question = {"kind": "service", "attempt": next(self._attempts), **greeting}
        answer = connection._ask(question, timeout)
        with self._reactor.lock:
            if "key" not in answer:
                link.release()
                why = _NO_ROOM if "reserved" in answer else "has no plait.commit.Receiver"
                raise SetupError(f"{connection.peer} {why}")
            try:
                link.greet(answer)
            except MessageError as error:
                raise SetupError(f"{connection.peer} sent {error}") from None
            if not link.alive:
                raise connection._end_error()
            self.link, self._posted = link, 0
            self._queue.clear()
            self.machine.connected(link.peer_incarnation)

    def close(self) -> None:
        """Gives the link back as soon as every outcome has been heard."""
        self._closing = True
        if self.machine.idle:
            self.link.close()

    def poll(self, interval: float) -> float:
        """Also finds out a dead peer. Returns the seconds until the next call is due."""
        if (now := self._now()) >= self._polled_at + interval:
            self._polled_at = now
            self.machine.poll()
        return self._polled_at + interval - now

    def wake(self) -> None:
        for wake in tuple(self.wakers):
            wake()

    def send(self, message: ToReceiver) -> None:
        if not (isinstance(message, Begin) and message.inline):
            self.link.send(message)
            return
        write, source = self.machine.writes[message.manifest.id], self.sources[message.manifest.id]
        source.times.setdefault("T2", self._now())
        posted = _Posted(self, self.link, write, source.times, slice(None), 0)
        self.link.send(message, b"".join([value.bytes for value in source.values]), posted)

    def transmit(self, write: Outgoing, chunk: int, key: int) -> None:
        self._queue[write, chunk] = key
        self._pump()

    def ended(self, write: Outgoing) -> None:
        if source := self.sources.pop(write.id, None):
            source.times["answered"] = self._now()
        if self._closing:
            self.close()
        self.wake()

    def _pump(self) -> None:
        link = self.link
        while self._queue and self._posted < _WINDOW and link.writable:
            (write, chunk), key = self._queue.popitem(last=False)
            if write.wants_sending:
                source = self.sources[write.id]
                part, start, end = source.chunks[chunk]
                size, buffer = end - start, source.values[part].buffer
                source.times.setdefault("T2", self._now())
                self._posted += (cost := max(size, _LEAST_COST))
                posted = _Posted(self, link, write, source.times, slice(chunk, chunk + 1), cost)
                self._driver.post(link.qp, buffer, start, size, key, 0, 0, posted, _WRITE, link.tag)

    def _on_completion(self, posted: _Posted, status: int) -> None:
        if status:
            end_if_failed(self._driver, posted.link.qp, status)
            return
        arrived = posted.write.arrived
        arrived[posted.chunks] = b"\1" * len(arrived[posted.chunks])
        if 0 not in arrived:
            posted.times["T4"] = self._now()
        if posted.link is self.link:
            try:
                self._posted -= posted.cost
                self._pump()
            except BaseException:  # Ctrl-C may have lost a chunk
                posted.link.connection._abandon()
                raise

    def _on_message(self, link: Link, message: ToSender, _inline: bytes) -> None:
        if isinstance(message, Grant | Verified) and (write := self.machine.find(message.id)):
            named = message.chunks if isinstance(message, Grant) else (message.chunk,)
            if max(named, default=-1) >= len(write.verified):
                raise MessageError("a chunk that the write does not have")
        self.machine.handle(message)

    def _on_end(self, link: Link) -> None:
        if link is getattr(self, "link", None):
            self.machine.disconnected()
            self.wake()
