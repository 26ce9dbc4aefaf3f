"""The sending end of committed writes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from msgspec import Struct

from plait.commit.link import MAX_BODY, MAX_INLINE
from plait.commit.port import EndpointPort, Source
from plait.commit.protocol import Chunk, Manifest, Part, Wish, WriteId, cut
from plait.commit.sending import Ballot, Outgoing
from plait.commit.values import Value, value_of
from plait.commit.writes import JointWrite, Write
from plait.errors import ClosedError, ConfigError, TransferError
from plait.profiles.values import check_range
from plait.transport.connection import Connection
from plait.transport.reactor import seconds
from plait.transport.regions import check_name

_MAX_CHUNKS = MAX_BODY // 32  # their digests, or their keys, make one message


class _Hashed(Struct):
    parts: tuple[Part, ...]
    values: list[Value]
    chunks: list[Chunk]
    digests: tuple[int, ...]
    times: dict[str, float]


class Sender:
    """Makes committed writes over a connection whose peer has a `Receiver`. Any thread may use it.

    Args:
        chunk_size: The bytes that are verified, and sent again, as one.
        timeout: Seconds to wait for the peer to make its `Receiver`.
    """

    def __init__(
        self, connection: Connection, *, chunk_size: int = 4 << 20, timeout: float | None = 10
    ) -> None:
        self._station, self._reactor = connection._station, connection._reactor
        self._chunk_size, self._closed = chunk_size, False
        self._port = EndpointPort(self._station)
        self._machine = self._port.machine
        self.resume(connection, timeout)

    @property
    def peer(self) -> str:
        return self._port.link.connection.peer

    def write(
        self, name: str, data: Any, *, offset: int | None = None, version: int | None = None
    ) -> Write:
        """Hashes `data`, and starts writing it to the peer's region of this name.

        Only the bytes that `data` holds during this call can commit. It is not copied, so leave it
        unchanged until the write has committed or aborted.

        Args:
            offset: Where to put it, in bytes. By default it replaces the whole value.
            version: By default, one more than the region has when the write's turn comes.
        """
        return self._write(self._hash({name: data}, offset, version))

    def write_together(self, values: Mapping[str, Any], *, version: int | None = None) -> Write:
        """Replaces the values of several regions, which commit as one."""
        return self._write(self._hash(values, None, version))

    def ask(self, id: Iterable[int]) -> Write:
        """Asks after a write by its `Write.id`, even one that an earlier process made.

        If the receiver has never seen it, that aborts it for good.
        """
        id = WriteId.parse(id)
        with self._reactor.lock:
            if not (write := self._machine.find(id)):
                self._check_open()
                self._machine.start(write := Outgoing(id, None))
            source = self._port.sources.get(id)
        return Write(self, write, source.times if source else {})

    def resume(self, connection: Connection, timeout: float | None = 10) -> None:
        """Goes on over a new connection: asks after writes in doubt, and sends what is missing."""
        if connection._station is not self._station:
            raise ConfigError("a sender can resume only on a connection of the same endpoint")
        if self._closed:
            raise self._end_error()
        if self._machine.receiver is not None and connection is self._port.link.connection:
            return
        check_range("chunk_size", self._chunk_size, 1, connection._writer.longest)
        self._port.connect(connection, seconds(timeout))
        with self._reactor.lock:
            connection._before_closing += (self._finish,)

    def close(self, timeout: float | None = 10) -> None:
        """Gives unfinished writes `timeout` to end, and cancels the rest. The connection stays."""
        self._closed = True
        connection = self._port.link.connection
        self._finish(seconds(timeout), connection)
        if self._reactor.closed:
            return
        with self._reactor.lock:
            others = (finish for finish in connection._before_closing if finish != self._finish)
            connection._before_closing = tuple(others)
            self._port.close()
            self._station.driver.wake()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close(0) if error_type else self.close()

    def _finish(self, timeout: float, connection: Connection) -> None:
        machine = self._machine
        if self._reactor.closed or connection is not self._port.link.connection:
            return
        self._wait_until(lambda: not machine.writes or machine.receiver is None, timeout)
        with self._reactor.lock:
            if self._closed:
                for write in reversed(list(machine.writes.values())):
                    self._cancel(write)

    def _cancel(self, write: Outgoing) -> None:
        if write.ballot:
            write.ballot.decide(Wish.ABORT, None, "the sender called it off")
        else:
            self._machine.request(write, Wish.CANCEL)

    def _check_open(self) -> None:
        if self._closed or not self._port.link.writable:
            raise self._end_error()

    def _hash(self, given: Mapping[str, Any], offset: int | None, version: int | None) -> _Hashed:
        """Outside the lock, so that the endpoint goes on meanwhile."""
        posted_at = self._reactor.now()
        if not given:
            raise ConfigError("a write needs at least one region")
        offset, version = _count("offset", offset), _count("version", version)
        values, parts = [], []
        for name, data in given.items():
            check_name(name)
            values.append(value := value_of(data))
            parts.append(Part(name, offset, value.buffer.size, value.dtype, value.shape, version))
        if sum(part.size for part in parts) > _MAX_CHUNKS * self._chunk_size:
            raise ConfigError(f"a write has at most {_MAX_CHUNKS} chunks: raise chunk_size")
        chunks = cut([part.size for part in parts], self._chunk_size)
        digests = tuple([values[part].digest(start, end) for part, start, end in chunks])
        times = {"T0": posted_at, "T1": self._reactor.now()}
        return _Hashed(tuple(parts), values, chunks, digests, times)

    def _describe(self, hashed: _Hashed, two_phase: bool) -> Write:
        id, times = self._machine.new_id(), dict(hashed.times)
        manifest = Manifest.sealed(id, two_phase, hashed.parts, self._chunk_size, hashed.digests)
        write = Outgoing(id, manifest)
        write.inline = write.size <= MAX_INLINE
        self._port.sources[id] = Source(hashed.values, hashed.chunks, times)
        return Write(self, write, times)

    def _write(self, hashed: _Hashed) -> Write:
        with self._reactor.lock:
            self._check_open()
            write = self._describe(hashed, two_phase=False)
            self._start(write)
        return write

    def _start(self, write: Write) -> None:
        try:
            self._machine.start(write._outgoing)
        except BaseException:
            self._port.link.connection._abandon()
            raise

    # What a wait needs.

    def _wait_until(self, ready: Callable[[], object], timeout: float) -> bool:
        return self._reactor.wait_pulsing(ready, timeout, self._station.pulse, self._check_pulse)

    def _check_pulse(self) -> float:
        with self._reactor.lock:
            return self._port.poll(self._station.pulse)

    def _end_error(self) -> TransferError:
        if self._closed:
            return ClosedError("the sender is closed")
        return self._port.link.connection._end_error()


def write_all(
    senders: Sequence[Sender], values: Mapping[str, Any], *, version: int | None = None
) -> JointWrite:
    """Replaces the values of these regions at every receiver, or at none. It is hashed once."""
    senders = list(senders)
    if not senders or len(set(senders)) < len(senders):
        raise ConfigError("write_all needs one or more senders, each once")
    first = senders[0]
    if any((s._station, s._chunk_size) != (first._station, first._chunk_size) for s in senders):
        raise ConfigError("the senders of write_all need one endpoint and one chunk_size")
    hashed = first._hash(values, None, version)
    with first._reactor.lock:
        for sender in senders:
            sender._check_open()
        if len({sender._machine.receiver for sender in senders}) < len(senders):
            raise ConfigError("two of the senders lead to the same receiver")
        writes = [sender._describe(hashed, two_phase=True) for sender in senders]
        ballot = Ballot([(write._sender._machine, write._outgoing) for write in writes])
        for write in writes:
            write._sender._start(write)
    return JointWrite(ballot, writes)


def _count(name: str, value: Any) -> int | None:
    if value is None:
        return None
    try:
        number = operator.index(value)
    except TypeError:
        raise ConfigError(f"{name} must be a whole number, not {value!r}") from None
    check_range(name, number, 0, 2**63 - 2)
    return number
