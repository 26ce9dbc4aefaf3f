"""What the two ends say to each other. Bulk goes by committed writes, and the rest by mailbox.

    sender                          receiver
    Offer                           Welcome, when this sender's turn has come
    writes the manifest             Holding, once the partial copy is ready for blocks
    writes each block, or a claim   commits it, or refuses a claim that the disk does not bear out
    Sent                            Sealed, once all is read back and synced
    Publish, if nothing changed     Published

Either end may say Failed at any time, and says Working while it keeps the other waiting.
"""

import contextlib
import math
import struct
import time
from collections.abc import Callable
from typing import Self, TypeVar

import msgspec

from plait.commit.files.failures import FileError
from plait.commit.files.interrupts import Interrupts
from plait.commit.protocol import Count
from plait.errors import PlaitError, ProtocolError, TransferError, WaitTimeoutError
from plait.transport.connection import Connection
from plait.transport.messages import printable

VERSION = 1
MANIFEST, BLOCKS = "plait.files.manifest", "plait.files.blocks"  # the receiver's regions
# Starts every write: the ticket, then a block's number and digest. A claim is this alone.
HEADER = struct.Struct("<QQ16s")
NOT_HELD = "the receiver does not hold that block"

PATIENCE = 600.0  # seconds for an end that is alive, and reports no progress
FAREWELL = 2.0  # seconds for a last word to arrive
POLL = 0.1
_BEAT = 1.0
_LONGEST_REASON = 1000


class Note(msgspec.Struct, tag=True):
    pass


class Offer(Note):
    version: Count


class Welcome(Note):
    ticket: Count
    """Tells this sender's writes from those of one before or after."""


class Holding(Note):
    blocks: Count
    """For the first so many, a claim is worth a try."""


class Sent(Note):
    pass


class Sealed(Note):
    pass


class Publish(Note):
    pass


class Published(Note):
    pass


class Working(Note):
    pass


class Failed(Note):
    reason: str
    in_doubt: bool = False


_AnyNote = Offer | Welcome | Holding | Sent | Sealed | Publish | Published | Working | Failed
N = TypeVar("N", bound=Note)


class PeerFailedError(FileError):
    def __init__(self, peer: str, note: Failed) -> None:
        super().__init__(f"{peer} says: {printable(note.reason, _LONGEST_REASON)}")
        self.in_doubt = note.in_doubt


class Dialogue:
    """One end's side. The transport notices a dead peer, and `PATIENCE` a stuck one."""

    def __init__(self, connection: Connection, on_beat: Callable[[], None] = lambda: None) -> None:
        self.connection, self.peer, self._on_beat = connection, connection.peer, on_beat
        self._last_progress = self._last_beat = time.monotonic()
        self._heard: Note | None = None
        self._interrupts = Interrupts()

    def __enter__(self) -> Self:
        self._interrupts.hold()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._interrupts.release()
        if isinstance(error, TransferError):
            with contextlib.suppress(TransferError):
                self.listen()  # the peer may have said why it left

    def say(self, note: Note) -> None:
        self._last_progress = time.monotonic()
        mail = {"kind": "files", "note": msgspec.to_builtins(note)}
        if isinstance(note, Working):
            mail["repeats"] = True  # or a peer in a long sync would find its mailbox full
        self.connection._send(mail)

    def expect(self, kind: type[N], timeout: float = math.inf) -> N:
        deadline = time.monotonic() + timeout
        while (note := self.poll(kind, POLL)) is None:
            if time.monotonic() > deadline:
                raise WaitTimeoutError(f"{self.peer} made no {kind.__name__.lower()} in time")
            self.check_patience()
        return note

    def poll(self, kind: type[N], timeout: float) -> N | None:
        """The next note, which must be of this kind, or None if it has not come."""
        if not self._heard:
            self._take(timeout)
        note, self._heard = self._heard, None
        if note is None or isinstance(note, kind):
            return note
        raise self._out_of_turn(note)

    def listen(self, timeout: float = 0) -> None:
        """Raises if the peer has failed or gone. Any other note is kept for `poll`."""
        while self._take(timeout):
            timeout = 0

    def note_progress(self) -> None:
        """Call it often during long work: now and then it tells the peer."""
        self._interrupts.check()
        self._last_progress = now = time.monotonic()
        if now - self._last_beat >= _BEAT:
            self._last_beat = now
            self.listen()
            self.say(Working())
            self._on_beat()

    def check_patience(self, culprit: str | None = None) -> None:
        if time.monotonic() - self._last_progress > PATIENCE:
            raise WaitTimeoutError(f"{culprit or self.peer} made no progress for {PATIENCE:g} s")

    def give_up(self, reason: str, *, in_doubt: bool = False) -> None:
        """Tells the peer if it is still there, and closes."""
        with contextlib.suppress(PlaitError):
            self.say(Failed(reason[-_LONGEST_REASON:], in_doubt))
        self.connection.close(FAREWELL)

    def _take(self, timeout: float) -> bool:
        self._interrupts.check()
        try:
            mail = self.connection._receive("files", timeout)
        except WaitTimeoutError:
            return False
        try:
            note = msgspec.convert(mail.get("note"), _AnyNote)
        except (msgspec.ValidationError, UnicodeError):
            raise ProtocolError(f"{self.peer} sent a message that cannot be read") from None
        self._last_progress = time.monotonic()
        if isinstance(note, Failed):
            raise PeerFailedError(self.peer, note)
        if not isinstance(note, Working):
            if self._heard:
                raise self._out_of_turn(note)
            self._heard = note
        return True

    def _out_of_turn(self, note: Note) -> ProtocolError:
        return ProtocolError(f"{self.peer} said {type(note).__name__} out of turn")
