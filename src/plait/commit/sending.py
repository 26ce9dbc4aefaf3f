"""The sender's state machine, and the ballot that decides for several receivers. No I/O."""

from __future__ import annotations

from collections import deque
from typing import Protocol

from plait.commit.protocol import (
    FINAL,
    Answer,
    Begin,
    Drained,
    Grant,
    Manifest,
    Request,
    State,
    ToReceiver,
    ToSender,
    Wish,
    WriteId,
)

# What one sender may have in a receiver's staging. Two writes always fit, so that they overlap.
MAX_WRITES, MAX_BYTES = 64, 64 << 20

_RANK = {state: rank for rank, state in enumerate(State)}


class Outgoing:
    """A write as its sender knows it. One that is only asked about has no manifest."""

    def __init__(self, id: WriteId, manifest: Manifest | None, inline: bool = False) -> None:
        self.id, self.manifest, self.inline = id, manifest, inline
        self.size = sum(part.size for part in manifest.parts) if manifest else 0
        chunks = len(manifest.digests) if manifest else 0
        self.arrived, self.verified = bytearray(chunks), bytearray(chunks)
        self.answer = Answer(id, State.TENTATIVE)
        self.wish = None if manifest else Wish.ASK
        self.begun = self.granted = False
        self.ballot: Ballot | None = None

    @property
    def state(self) -> State:
        return self.answer.state

    @property
    def wants_sending(self) -> bool:
        return self.wish is None and self.answer.state is State.TENTATIVE


class Port(Protocol):
    def send(self, message: ToReceiver) -> None: ...

    def transmit(self, write: Outgoing, chunk: int, key: int) -> None:
        """Writes the chunk, if by its turn the write still `wants_sending`."""

    def ended(self, write: Outgoing) -> None: ...


class SenderMachine:
    def __init__(self, incarnation: int, port: Port) -> None:
        self.incarnation, self._port = incarnation, port
        self.receiver: int | None = None
        """The incarnation at the other end, while there is a connection."""
        self.writes: dict[WriteId, Outgoing] = {}
        """Those that have not ended, oldest first."""
        self._inquiries: dict[WriteId, Outgoing] = {}
        self._backlog: deque[Outgoing] = deque()
        self._next_number = self._begun = self._begun_bytes = 0

    @property
    def idle(self) -> bool:
        """Whether it has heard every outcome that it wants."""
        return not (self.writes or self._inquiries)

    def find(self, id: WriteId) -> Outgoing | None:
        return self.writes.get(id) or self._inquiries.get(id)

    def new_id(self) -> WriteId:
        assert self.receiver is not None
        self._next_number += 1
        return WriteId(self.incarnation, self.receiver, self._next_number - 1)

    # Inputs.

    def start(self, write: Outgoing) -> None:
        if write.manifest:
            self.writes[write.id] = write
            self._backlog.append(write)
            self._admit()
        else:
            self._inquiries[write.id] = write
            self._repeat(write)

    def request(self, write: Outgoing, wish: Wish) -> None:
        if write.state in FINAL:
            return
        write.wish = wish
        if write.manifest and not write.begun:
            self._end(write, Answer(write.id, State.ABORTED, "the sender called it off"))
        else:
            self._repeat(write)

    def poll(self) -> None:
        """Asks after the oldest write, which also has the receiver look at its deadlines."""
        oldest = next(iter(self.writes.values()), None)
        if oldest and oldest.begun:
            self._send(Request(oldest.id, oldest.wish or Wish.ASK))
        for write in self._inquiries.values():
            self._repeat(write)

    def connected(self, receiver: int) -> None:
        self.receiver = None  # nothing may begin ahead of what is resumed
        for write in [write for write in self._backlog if write.id.receiver != receiver]:
            if write.state not in FINAL:
                self._end(write, Answer(write.id, State.ABORTED, "the receiver has restarted"))
        self.receiver = receiver
        for write in [*self.writes.values(), *self._inquiries.values()]:
            if write.begun or not write.manifest:
                self._repeat(write)
        self._admit()

    def disconnected(self) -> None:
        self.receiver = None
        for write in list(self.writes.values()):
            if write.ballot:  # the other receivers would be held for as long as this one is away
                write.ballot.decide(Wish.ABORT, write, "the connection was lost")

    def handle(self, message: ToSender) -> None:
        if not (write := self.find(message.id)):
            return
        if isinstance(message, Answer):
            self._on_answer(write, message)
        elif not write.wants_sending:
            return
        elif isinstance(message, Grant):
            self._on_grant(write, message)
        else:
            write.arrived[message.chunk] = write.verified[message.chunk] = True

    # Steps.

    def _send(self, message: ToReceiver) -> None:
        if self.receiver is not None:
            self._port.send(message)

    def _admit(self) -> None:
        while self._backlog and self.receiver is not None:
            write = self._backlog[0]
            fits = self._begun < 2 or self._begun_bytes + write.size <= MAX_BYTES
            if self._begun >= MAX_WRITES or not fits:
                return
            self._backlog.popleft()
            if write.state not in FINAL:
                write.begun = True
                self._begun += 1
                self._begun_bytes += write.size
                self._repeat(write)

    def _repeat(self, write: Outgoing) -> None:
        """Says where the write stands. It is safe to say again."""
        if write.wish:
            self._send(Request(write.id, write.wish))
        else:
            assert write.manifest
            write.granted = False
            self._send(Begin(write.manifest, next(iter(self.writes)).number, write.inline))

    def _on_grant(self, write: Outgoing, grant: Grant) -> None:
        if not write.granted:  # the first on a connection lists all that is missing
            write.granted = True
            write.arrived[:] = write.verified[:] = b"\1" * len(write.verified)
        for chunk, key in zip(grant.chunks, grant.keys, strict=True):
            write.arrived[chunk] = write.verified[chunk] = False
            self._port.transmit(write, chunk, key)

    def _on_answer(self, write: Outgoing, answer: Answer) -> None:
        if _RANK[answer.state] <= _RANK[write.state]:
            return
        if answer.state not in (State.ABORTED, State.UNKNOWN):
            write.arrived[:] = write.verified[:] = b"\1" * len(write.verified)
        if answer.state in FINAL:
            self._end(write, answer)
            return
        write.answer = answer
        if write.ballot:
            write.ballot.count(write)

    def _end(self, write: Outgoing, answer: Answer) -> None:
        write.answer = answer
        del (self.writes if write.manifest else self._inquiries)[write.id]
        if write.begun:
            self._begun -= 1
            self._begun_bytes -= write.size
            if answer.state is State.ABORTED:
                self._send(Drained(write.id))
        if write.ballot:
            write.ballot.count(write)
        self._port.ended(write)
        self._admit()


class Ballot:
    """Two-phase commit: the sender decides once, and commits only if every receiver is prepared."""

    def __init__(self, legs: list[tuple[SenderMachine, Outgoing]]) -> None:
        self.legs = legs
        self.decision: Wish | None = None
        self.objector: Outgoing | None = None
        self.reason = ""
        for _, write in legs:
            write.ballot = self

    def count(self, voter: Outgoing) -> None:
        if voter.state in (State.ABORTED, State.UNKNOWN):
            self.decide(Wish.ABORT, voter, voter.answer.reason)
        elif all(write.state in (State.PREPARED, State.COMMITTED) for _, write in self.legs):
            self.decide(Wish.COMMIT)

    def decide(self, decision: Wish, objector: Outgoing | None = None, reason: str = "") -> None:
        if self.decision is None:
            self.decision, self.objector, self.reason = decision, objector, reason
            for machine, write in self.legs:
                machine.request(write, decision)
