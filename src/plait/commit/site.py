"""What the receiver's machine acts on: links, staging memory, validators and regions."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import msgspec

from plait import _core
from plait.commit import quotas
from plait.commit.link import Link, read_incarnation
from plait.commit.memory import Block, Pool
from plait.commit.protocol import (
    Begin,
    Chunk,
    Grant,
    Refused,
    ToReceiver,
    ToSender,
    WriteId,
    cut,
    digest,
)
from plait.commit.receiving import Incoming, ReceiverMachine
from plait.commit.regions import Candidate, Content, Region, Validator
from plait.commit.validators import objection
from plait.transport.connection import Connection
from plait.transport.messages import Message, MessageError, printable, read_int
from plait.transport.regions import expose
from plait.transport.station import Station

_DECODER = msgspec.msgpack.Decoder(ToReceiver)
_NO_MEMORY = "the receiver is out of memory"


class _Staging(msgspec.Struct):
    regions: list[Region]
    blocks: list[Block]
    chunks: list[Chunk]
    size: int
    cost: int
    proposals: list[Content] = msgspec.field(default_factory=list)

    def chunk(self, index: int) -> memoryview:
        part, start, end = self.chunks[index]
        return self.blocks[part].bytes[start:end]


class EndpointSite:
    """Call with the reactor's lock held."""

    def __init__(self, station: Station, timeout: float) -> None:
        self._medium, self._reactor, self.now = station.medium, station.reactor, station.medium.now
        self._timeout, self._swept_at = timeout, self.now()
        self.machine = ReceiverMachine(station.medium.random.getrandbits(63), self)
        self.regions: dict[str, Region] = {}
        self.pool, self.quota = Pool(), quotas.StagingQuota()
        self.closed = False
        self._links: dict[int, Link] = {}  # by sender
        self._links_of: dict[Connection, list[Link]] = {}  # ended ones too, until released
        self._validating = 0
        self._key_links: dict[int, Link] = {}
        self._staged: dict[WriteId, _Staging] = {}

    def expire(self) -> None:
        if (now := self.now()) >= self._swept_at + self._timeout / 20:
            self._swept_at = now
            self.machine.expire(now - self._timeout)

    # Links.

    def accept(self, connection: Connection, greeting: Message) -> Message:
        """Answers a sender's greeting."""
        links = self._open_links(connection)
        sender, attempt = read_incarnation(greeting), read_int(greeting, "attempt", 0, 2**63 - 1)
        earlier = self._links.get(sender)
        # A greeting that timed out may arrive after the next one, which came by another connection.
        if len(links) == quotas.MAX_LINKS or (earlier and attempt < earlier.attempt):
            return {"reserved": True}
        check = functools.partial(quotas.check_burden, links)
        links.append(link := Link(connection, _DECODER, self._on_message, self._on_end, check))
        link.greet(greeting)
        if earlier:
            earlier.end()
        self._links[sender], link.attempt = link, attempt
        return link.greeting(self.machine.connected(sender))

    def _open_links(self, connection: Connection) -> list[Link]:
        def forget() -> None:
            if connection._failure:
                self._links_of.pop(connection, None)

        if connection not in self._links_of:
            connection._waker_list().append(forget)
        links = self._links_of.setdefault(connection, [])
        links[:] = [link for link in links if not link.released]  # in place: each link shares it
        return links

    def send(self, sender: int, message: ToSender) -> None:
        if not (link := self._links.get(sender)):
            return
        if isinstance(message, Grant):
            link.hold(message, keys=message.keys)
        else:
            link.send(message)

    def _on_message(self, link: Link, message: ToReceiver, inline: bytes) -> None:
        if isinstance(message, Begin) and message.manifest.id.sender != link.peer_incarnation:
            raise MessageError("a write in another sender's name")
        self.machine.handle(link.peer_incarnation, message, inline)
        # While chunks are due, a grant can go with the answer to the next of them.
        if len(link.due) < 2:
            link.flush()
        self.expire()

    def _on_chunk(self, link: Link, id: WriteId, chunk: int, key: int, _immediate: int) -> None:
        self.machine.placed(id, chunk, key)
        link.flush()

    def _on_end(self, link: Link) -> None:
        if self._links.get(link.peer_incarnation) is link:
            del self._links[link.peer_incarnation]
            self.machine.disconnected(link.peer_incarnation)

    # Staging.

    def stage(self, write: Incoming, inline: bytes | None) -> None:
        if self.closed:
            raise Refused("the receiver has closed")
        parts, regions = write.manifest.parts, []
        for part in parts:
            if not (region := self.regions.get(part.region)):
                known = printable(", ".join(list(self.regions)[:10]) or "none")
                raise Refused(f"no region is declared as {part.region!r}; there are: {known}")
            region._check_size(part)
            regions.append(region)
        total = sum(sizes := [part.size for part in parts])
        if len(set(regions)) < len(parts) or (inline is not None and len(inline) != total):
            raise Refused("its description contradicts itself")
        cost = self.quota.charge(write.manifest, total)
        try:
            blocks = [self.pool.take(size) for size in sizes]
        except MemoryError:
            self.quota.refund(write.manifest, total, cost)
            raise Refused(_NO_MEMORY) from None
        chunks = cut(sizes, write.manifest.chunk_size)
        self._staged[write.id] = _Staging(regions, blocks, chunks, total, cost)
        if inline:
            for block, size in zip(blocks, sizes, strict=True):
                block.bytes[:], inline = inline[:size], inline[size:]

    def open(self, write: Incoming, chunk: int) -> int:
        link = self._links[write.id.sender]
        key = expose(self._medium, _core.Buffer(self._staged[write.id].chunk(chunk), True), link.qp)
        self._key_links[key] = link
        link.handlers[key] = functools.partial(self._on_chunk, link, write.id, chunk, key)
        link.connection._expect_immediates(1)
        return key

    def revoke(self, key: int) -> None:
        self._medium.driver.remove_region(key)
        link = self._key_links.pop(key)
        link.due.discard(key)
        if link.alive:  # else its immediate may be waiting still
            del link.handlers[key]

    def read_back(self, write: Incoming, chunk: int) -> int:
        return digest(self._staged[write.id].chunk(chunk))

    def discard(self, write: Incoming) -> None:
        staging = self._staged.pop(write.id)
        self.quota.refund(write.manifest, staging.size, staging.cost)
        for block in staging.blocks:
            self.pool.give(block)

    # Validating and publishing.

    def validate(self, write: Incoming) -> None:
        staging, cases = self._staged[write.id], []
        try:
            for region, part, block in zip(
                staging.regions, write.manifest.parts, staging.blocks, strict=True
            ):
                staging.proposals.append(proposal := region._propose(part, block))
                if region._validators:
                    cases.append((region._validators, region._candidate(part, proposal)))
        except Refused as refusal:
            self.machine.judged(write.id, str(refusal))
            return
        if not cases:
            self.machine.judged(write.id, None)
        elif self._validating >= len(self.regions) + quotas.MAX_STRAY_VALIDATORS:
            self.machine.judged(write.id, "too many validators of earlier writes are still running")
        else:
            self._validating += 1
            self._medium.offload(functools.partial(self._judge, write.id, cases))

    def _judge(self, id: WriteId, cases: list[tuple[Sequence[Validator], Candidate]]) -> None:
        reason = None
        while cases and reason is None:  # popped, since a candidate pins the region's value
            reason = objection(*cases.pop(0))
        with self._reactor.lock:
            self._validating -= 1
            if not self._reactor.closed:
                self.machine.judged(id, reason)
                self._medium.driver.wake()

    def publish(self, write: Incoming) -> None:
        staging = self._staged[write.id]
        changes = list(zip(staging.regions, write.manifest.parts, staging.proposals, strict=True))
        try:
            for region, part, _ in changes:
                if part.offset is not None:
                    region._leave_readers(self.pool)
        except MemoryError:
            raise Refused(_NO_MEMORY) from None
        staging.blocks = []  # so that an interrupt cannot return a published one to the pool
        staging.blocks = [region._publish(part, proposal) for region, part, proposal in changes]
        for region in staging.regions:
            region._wake()
