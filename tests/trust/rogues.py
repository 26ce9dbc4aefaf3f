"""Peers that have the token and keep no rules. They use plait's own transport, minus its checks."""

import msgspec

from plait import _core
from plait.commit.link import Link
from plait.commit.protocol import Answer, Begin, Manifest, Part, ToSender, WriteId, cut, digest


def post(connection, data, key, offset=0, immediate=None, tag=0):
    """A write that needs no credit, and whose end nobody hears of."""
    connection._station.driver.post(
        connection._qp,
        _core.Buffer(data),
        0,
        len(data),
        key,
        offset,
        immediate,
        _Unheard(),
        tag=tag,
    )


class _Unheard:
    def _finish(self, status):
        pass


def stop_reading_mail(connection):
    """Its mail is still acknowledged, but it makes no room for more."""
    connection._add_handlers()[connection._mail_key] = lambda _: None
    connection._mail_key = None


def push(connection, stream, data):
    """Writes to the peer's ring without waiting for room, and claims to have read nothing."""
    ring, start = stream.peer_ring, stream._written % stream.peer_ring.size
    assert start + len(data) <= ring.size
    stream._written += len(data)
    post(connection, data, ring.key, start, len(data) << 16 | stream._reported % 65536, stream._tag)


def manifest_of(id, data, *, chunk_size=1 << 20, two_phase=False, **changes):
    fields = {"region": "x", "offset": None, "dtype": "", "shape": (), "version": None}
    part = Part(size=len(data), **fields | changes)
    digests = tuple(digest(data[start:end]) for _, start, end in cut([len(data)], chunk_size))
    return Manifest.sealed(id, two_phase, (part,), chunk_size, digests)


class RogueSender:
    """Says whatever it is told to, to a `commit.Receiver`."""

    def __init__(self, connection, incarnation=1):
        self.connection, self.incarnation, self.heard = connection, incarnation, []
        self._reactor = connection._reactor
        with self._reactor.lock:
            decoder = msgspec.msgpack.Decoder(ToSender)
            self.link = Link(connection, decoder, self._hear, lambda _: None)
        greeting = connection._ask(
            {"kind": "service", "attempt": 0, **self.link.greeting(incarnation)}, 10
        )
        with self._reactor.lock:
            self.link.greet(greeting)

    def _hear(self, _link, message, _inline):
        self.heard.append(message)

    def id(self, number):
        return WriteId(self.incarnation, self.link.peer_incarnation, number)

    def say(self, message, inline=b""):
        with self._reactor.lock:
            self.link.send(message, inline)

    def begin(self, number, data, *, inline=False, **changes):
        """It never admits to having heard an outcome."""
        manifest = manifest_of(self.id(number), data, **changes)
        self.say(Begin(manifest, 0, inline), data if inline else b"")

    def hear(self, count=1):
        """The next so many messages."""
        assert self._reactor.wait_until(lambda: len(self.heard) >= count, 20)
        with self._reactor.lock:
            messages, self.heard = self.heard[:count], self.heard[count:]
        return messages

    def reasons(self, count):
        """Those of the answers among the next so many messages."""
        return [message.reason for message in self.hear(count) if isinstance(message, Answer)]
