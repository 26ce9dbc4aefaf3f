"""The receiver's state machine. It does no I/O: a `Site` holds the memory and carries messages.

Three rules keep the two ends from recording opposite outcomes. An outcome is kept until the sender
has heard it. A question about a write that was never seen aborts it for good. And whatever this
incarnation cannot vouch for is unknown, never aborted.

Memory is bounded by forgetting, which the third rule makes safe. To a sender that has been
forgotten, the receiver is a new incarnation.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Protocol

from plait.commit.protocol import (
    Answer,
    Begin,
    Drained,
    Grant,
    Manifest,
    Refused,
    State,
    ToReceiver,
    ToSender,
    Verified,
    Wish,
    WriteId,
)

MAX_DAMAGE = 8  # times for one chunk, after which it cannot be chance
MAX_ANSWERS = 256  # kept for one sender, who has yet to hear only the last 64
MAX_ABSENT = 1024  # senders whose outcomes are sure to be kept after they have gone


class Incoming:
    """A write that has not ended."""

    def __init__(self, manifest: Manifest) -> None:
        self.id, self.manifest, self.state = manifest.id, manifest, State.TENTATIVE
        self.regions = [part.region for part in manifest.parts]
        self.missing = len(manifest.digests)
        self.arrived, self.verified = bytearray(self.missing), bytearray(self.missing)
        self.keys: dict[int, int] = {}  # by chunk, of those that the sender may write
        self.damage: Counter[int] | None = None
        self.suspect = False  # verified chunks have waited through a repair or a resumption
        self.judged_since: float | None = None
        self.placed_at: float | None = None
        self.verified_at: float | None = None


class Site(Protocol):
    def now(self) -> float: ...

    def send(self, sender: int, message: ToSender) -> None: ...

    def stage(self, write: Incoming, inline: bytes | None) -> None:
        """Finds it staging memory, or raises `Refused`."""

    def open(self, write: Incoming, chunk: int) -> int:
        """Lets the sender write one chunk of the staging. Returns the key."""

    def revoke(self, key: int) -> None: ...

    def read_back(self, write: Incoming, chunk: int) -> int:
        """The digest of what lies in the staging."""

    def validate(self, write: Incoming) -> None:
        """Calls `judged`, now or later."""

    def publish(self, write: Incoming) -> None: ...

    def discard(self, write: Incoming) -> None: ...


@dataclass(slots=True)
class Ledger:
    """What is known of one incarnation of one sender."""

    receiver: int  # the incarnation by which it knows us
    heard_at: float
    connected: bool = False
    low_water: int = 0
    forgotten_below: int = 0  # for want of room
    newest: int = 0  # of the writes that have begun
    live: dict[int, Incoming] = field(default_factory=dict)
    answers: dict[int, Answer] = field(default_factory=dict)
    draining: dict[int, Incoming] = field(default_factory=dict)


class ReceiverMachine:
    def __init__(self, incarnation: int, site: Site) -> None:
        self.incarnation, self._site = incarnation, site
        self._ledgers: dict[int, Ledger] = {}
        self._forget_at = 2 * MAX_ABSENT  # ledgers
        self._queues: dict[str, list[Incoming]] = {}  # by region, in order of arrival
        self._to_review: deque[Incoming] = deque()
        self._reviewing = False

    def writes(self) -> Iterator[Incoming]:
        return (write for ledger in self._ledgers.values() for write in ledger.live.values())

    def find(self, id: WriteId) -> Incoming | None:
        ledger = self._ledgers.get(id.sender)
        return ledger.live.get(id.number) if ledger and id.receiver == ledger.receiver else None

    def answer(self, id: WriteId) -> Answer | None:
        """What there is to say of a write. None if it has yet to come."""
        ledger = self._ledgers.get(id.sender)
        if id.receiver != (ledger.receiver if ledger else self.incarnation):
            return Answer(id, State.UNKNOWN, "the receiver has restarted")
        if not ledger:
            return None
        if write := ledger.live.get(id.number):
            return Answer(id, write.state, "", (write.placed_at, write.verified_at, None))
        if id.number < ledger.low_water:
            return Answer(id, State.UNKNOWN, "its sender heard the outcome, which was forgotten")
        if id.number < ledger.forgotten_below and id.number not in ledger.answers:
            return Answer(id, State.UNKNOWN, "the receiver had no room to keep the outcome")
        return ledger.answers.get(id.number)

    # Inputs.

    def connected(self, sender: int) -> int:
        """Returns the incarnation to tell it."""
        ledger = self._ledger(sender)
        ledger.connected = True
        return ledger.receiver

    def handle(self, origin: int, message: ToReceiver, inline: bytes = b"") -> None:
        ledger = self._ledger(origin)
        ledger.heard_at = self._site.now()
        if isinstance(message, Begin):
            self._move_on(ledger, message.low_water)
            self._begin(origin, message.manifest, inline if message.inline else None)
        elif isinstance(message, Drained):
            if write := ledger.draining.pop(message.id.number, None):
                self._release(write)
        else:
            self._request(origin, message.id, message.wish)

    def placed(self, id: WriteId, chunk: int, key: int) -> None:
        """The transport has placed the whole of a write under this key."""
        if (write := self.find(id)) and write.keys.get(chunk) == key:
            self._ledgers[id.sender].heard_at = self._site.now()
            self._seal(write, chunk)
            self._check(write, [chunk])

    def judged(self, id: WriteId, objection: str | None) -> None:
        if not (write := self.find(id)):
            return
        if objection is not None:
            self._end(write, State.ABORTED, objection)
        elif write.manifest.two_phase:
            write.state = State.PREPARED
            self._tell(id.sender, id)
            self._review(self._neighbours(write))
        else:
            self._commit(write)

    def disconnected(self, sender: int) -> None:
        """Its writes stay, to be resumed. Nothing that is still on its way can reach them."""
        if ledger := self._ledgers.get(sender):
            ledger.connected = False
            for write in ledger.live.values():
                self._seal_all(write)
            while ledger.draining:
                self._release(ledger.draining.popitem()[1])

    def expire(self, before: float) -> None:
        """Only the side that decides may turn a timeout into an abort, so prepared writes stay."""
        for write in list(self.writes()):
            since = write.judged_since
            if write.state is State.TENTATIVE and self._ledgers[write.id.sender].heard_at < before:
                self._end(write, State.ABORTED, "the receiver gave up waiting for its chunks")
            elif write.state is State.REFLECTING and since is not None and since < before:
                self._end(write, State.ABORTED, "a validator did not finish in time")

    def resolve(self, write: Incoming, commit: bool) -> None:
        """Ends a prepared write."""
        if commit:
            self._commit(write)
        else:
            self._end(write, State.ABORTED, "the sender called it off")

    def stop(self) -> None:
        for write in reversed(list(self.writes())):  # so that none gets its turn
            if self.find(write.id):
                state = State.UNKNOWN if write.state is State.PREPARED else State.ABORTED
                self._end(write, state, "the receiver has closed")

    # Ledgers.

    def _ledger(self, sender: int) -> Ledger:
        if not (ledger := self._ledgers.get(sender)):
            ledger = Ledger(self.incarnation, self._site.now())
            if len(self._ledgers) >= self._forget_at:
                self._forget_absent()
            self._ledgers[sender] = ledger
        return ledger

    def _forget_absent(self) -> None:
        ledgers = self._ledgers
        absent = [sender for sender, each in ledgers.items() if not (each.connected or each.live)]
        for sender in sorted(absent, key=lambda sender: ledgers[sender].heard_at)[:-MAX_ABSENT]:
            del ledgers[sender]
            self.incarnation = (self.incarnation + 1) % 2**63  # so that it is told "unknown"
        self._forget_at = len(ledgers) + MAX_ABSENT

    # Tentative.

    def _move_on(self, ledger: Ledger, low_water: int) -> None:
        if low_water <= ledger.low_water:
            return
        # A sender that has been to another receiver gives up its writes without a word to this one.
        for number in list(takewhile(lambda number: number < low_water, ledger.live)):
            if (write := ledger.live.get(number)) and write.state is State.TENTATIVE:
                self._end(write, State.ABORTED, "its sender has gone on without it")
        ledger.low_water = low_water
        ledger.answers = {n: answer for n, answer in ledger.answers.items() if n >= low_water}

    def _begin(self, origin: int, manifest: Manifest, inline: bytes | None) -> None:
        id = manifest.id
        if (write := self.find(id)) and write.state is State.TENTATIVE:
            write.suspect = True
            self._seal_all(write)
            self._grant(write, [n for n, done in enumerate(write.verified) if not done])
            return
        if answer := self.answer(id):
            self._site.send(origin, answer)
            return

        write, ledger = Incoming(manifest), self._ledgers[id.sender]
        try:
            if not manifest.is_sound():
                raise Refused("its description does not match its digest")
            if id.number < ledger.newest:
                raise Refused("a later write has overtaken it")
            self._site.stage(write, inline)
        except Refused as refusal:
            self._record(origin, Answer(id, State.ABORTED, str(refusal)))
            return
        ledger.live[id.number], ledger.newest = write, id.number
        for region in write.regions:
            self._queues.setdefault(region, []).append(write)
        everything = range(write.missing)
        if inline is None and everything:
            self._grant(write, everything)
        else:
            self._check(write, everything)

    def _grant(self, write: Incoming, chunks: Sequence[int]) -> None:
        keys = tuple([self._site.open(write, chunk) for chunk in chunks])
        write.keys.update(zip(chunks, keys, strict=True))
        self._site.send(write.id.sender, Grant(write.id, tuple(chunks), keys))

    def _seal(self, write: Incoming, chunk: int) -> None:
        """Before the chunk is read back: what has been verified, no write can reach."""
        self._site.revoke(write.keys.pop(chunk))

    def _seal_all(self, write: Incoming) -> None:
        for chunk in list(write.keys):
            self._seal(write, chunk)

    def _check(self, write: Incoming, chunks: Sequence[int]) -> None:
        site, digests, damaged = self._site, write.manifest.digests, []
        write.placed_at = site.now()
        for chunk in chunks:
            right = site.read_back(write, chunk) == digests[chunk]
            write.missing += write.verified[chunk] - right
            write.arrived[chunk], write.verified[chunk] = True, right
            if not right:
                damaged.append(chunk)
        if damaged:
            self._repair(write, damaged)
        elif write.missing:
            site.send(write.id.sender, Verified(write.id, chunks[0]))
        elif write.suspect and len(chunks) < len(digests):
            self._check(write, range(len(digests)))
        else:
            write.state, write.verified_at = State.REFLECTING, site.now()
            self._review([write])
            if write.state is State.REFLECTING:
                self._tell(write.id.sender, write.id)

    def _repair(self, write: Incoming, chunks: list[int]) -> None:
        write.suspect, write.damage = True, write.damage or Counter()
        write.damage.update(chunks)
        worst = max(chunks, key=write.damage.__getitem__)
        if write.damage[worst] < MAX_DAMAGE:
            self._grant(write, chunks)
            return
        reason = (
            f"chunk {worst} failed its digest {MAX_DAMAGE} times: "
            "the source has changed since it was hashed, or memory or the path is faulty"
        )
        self._end(write, State.ABORTED, reason)

    # Reflecting.

    def _neighbours(self, write: Incoming) -> list[Incoming]:
        return [other for region in write.regions for other in self._queues.get(region, ())]

    def _review(self, writes: list[Incoming]) -> None:
        """Gives the validators those whose turn has come. A loop, as each may release the next."""
        self._to_review += [write for write in writes if write.state is State.REFLECTING]
        if self._reviewing:
            return
        try:
            self._reviewing = True
            while self._to_review:
                write = self._to_review.popleft()
                if write.state is State.REFLECTING and write.judged_since is None:
                    self._take_turn(write)
        finally:
            self._reviewing = False

    def _take_turn(self, write: Incoming) -> None:
        """One write of a region is judged at a time, and one sender's in the order sent."""
        sender, number = write.id.sender, write.id.number
        for other in self._neighbours(write):
            if other.id.sender == sender:
                if other.id.number < number or other.judged_since is not None:
                    return
            elif other.state is State.PREPARED:  # waiting for it could deadlock
                self._end(write, State.ABORTED, "another sender's write holds the region")
                return
            elif other.judged_since is not None:
                return
        write.judged_since = self._site.now()
        self._site.validate(write)

    # The end.

    def _request(self, origin: int, id: WriteId, wish: Wish) -> None:
        write = self.find(id)
        if self.answer(id) is None:
            self._ledger(id.sender)  # made if need be, to hold the abort
            self._record(origin, Answer(id, State.ABORTED, "it never reached the receiver"))
            return
        if write and write.state is State.PREPARED:
            if wish in (Wish.COMMIT, Wish.ABORT):
                self.resolve(write, wish is Wish.COMMIT)
        elif write and wish in (Wish.CANCEL, Wish.ABORT):
            self._end(write, State.ABORTED, "the sender called it off")
        if not write or self.find(id) or origin != id.sender:  # else its end has been told
            self._tell(origin, id)

    def _commit(self, write: Incoming) -> None:
        try:
            self._site.publish(write)
        except Refused as refusal:  # nothing was published, yet a prepared write may not abort
            prepared = write.state is State.PREPARED
            self._end(write, State.UNKNOWN if prepared else State.ABORTED, str(refusal))
        except BaseException:
            self._end(write, State.UNKNOWN, "the receiver was interrupted while publishing")
            raise
        else:
            self._end(write, State.COMMITTED)

    def _end(self, write: Incoming, state: State, reason: str = "") -> None:
        id, write.state = write.id, state
        ledger = self._ledgers[id.sender]
        published_at = self._site.now() if state is State.COMMITTED else None
        times = (write.placed_at, write.verified_at, published_at)
        self._record(id.sender, Answer(id, state, reason, times))
        del ledger.live[id.number]
        for region in write.regions:
            self._queues[region].remove(write)
        if write.keys:  # data may be on its way, and a stale key would end the connection
            ledger.draining[id.number] = write
        else:
            self._release(write)
        self._review(self._neighbours(write))

    def _release(self, write: Incoming) -> None:
        self._seal_all(write)
        self._site.discard(write)

    def _record(self, listener: int, answer: Answer) -> None:
        ledger = self._ledgers[answer.id.sender]
        ledger.answers[answer.id.number] = answer
        if len(ledger.answers) > MAX_ANSWERS:
            del ledger.answers[oldest := next(iter(ledger.answers))]
            ledger.forgotten_below = max(ledger.forgotten_below, oldest + 1)
        self._site.send(listener, answer)

    def _tell(self, listener: int, id: WriteId) -> None:
        if answer := self.answer(id):
            self._site.send(listener, answer)
