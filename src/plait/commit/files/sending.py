"""The sending end: it streams a source's blocks, and decides whether they are published."""

import contextlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from plait.commit import Outcome, Sender, Write
from plait.commit.files import dialogue as notes
from plait.commit.files.blocks import BLOCK_SIZE, new_buffer
from plait.commit.files.dialogue import HEADER, Dialogue, PeerFailedError
from plait.commit.files.source import Source
from plait.commit.files.transfer import Transfer
from plait.errors import PlaitError
from plait.transport.endpoint import Endpoint

_LONGEST = HEADER.size + BLOCK_SIZE
_WINDOW = 12  # blocks under way
_READ_AHEAD = 3


def send(endpoint: Endpoint, address: str, source: Source, transfer: Transfer) -> None:
    """Raises unless the outcome is "committed". Either way `transfer` has the outcome."""
    transfer.describe(source.manifest)
    dialogue = None
    try:
        with Dialogue(endpoint.connect(address)) as dialogue:
            _converse(dialogue, source, transfer)
    except BaseException as error:
        if isinstance(error, PeerFailedError) and not error.in_doubt:
            transfer.outcome = Outcome.ABORTED
        transfer.end(error)
        if dialogue:
            dialogue.give_up(transfer.reason or "")
        raise
    transfer.end()
    with contextlib.suppress(PlaitError):
        dialogue.listen(notes.POLL)  # the receiver hangs up once it has tidied its folder
    dialogue.connection.close()


def _converse(dialogue: Dialogue, source: Source, transfer: Transfer) -> None:
    transfer.stage = "waiting"
    dialogue.say(notes.Offer(notes.VERSION))
    stream = _Stream(dialogue, dialogue.expect(notes.Welcome).ticket, transfer)
    transfer.stage = "preparing"
    stream.send_manifest(source.encoded_manifest)
    stream.send_blocks(source, dialogue.expect(notes.Holding).blocks)

    transfer.stage = "verifying"
    dialogue.say(notes.Sent())
    source.check_unchanged(dialogue.note_progress)
    dialogue.expect(notes.Sealed)
    dialogue.listen()  # a receiver that has left by now leaves no doubt
    transfer.outcome = Outcome.IN_DOUBT
    dialogue.say(notes.Publish())
    dialogue.expect(notes.Published)
    transfer.outcome = Outcome.COMMITTED


class _Flight(NamedTuple):
    write: Write
    message: memoryview
    """The header and the block, of which a claim has sent only the first."""
    is_claim: bool


class _Stream:
    def __init__(self, dialogue: Dialogue, ticket: int, transfer: Transfer) -> None:
        self._dialogue, self._ticket, self._transfer = dialogue, ticket, transfer
        self._sender = Sender(dialogue.connection, chunk_size=_LONGEST)
        self._flights: deque[_Flight] = deque()
        self._spare: list[memoryview] = []

    def send_manifest(self, encoded: bytes) -> None:
        message = HEADER.pack(self._ticket, 0, b"") + encoded
        self._committed(self._sender.write(notes.MANIFEST, message))

    def send_blocks(self, source: Source, held: int) -> None:
        with ThreadPoolExecutor(1, "plait-disk") as disk:  # this thread is busy moving packets
            reads: deque[Future[memoryview]] = deque()
            for number in range(count := source.layout.count):
                while (ahead := number + len(reads)) < min(count, number + _READ_AHEAD):
                    reads.append(disk.submit(self._read, source, ahead))
                while len(self._flights) == _WINDOW:
                    self._land()
                while not wait([reads[0]], notes.POLL).done:
                    self._dialogue.listen()
                    self._dialogue.check_patience("the sender's disk")
                self._launch(reads.popleft().result(), is_claim=number < held)
        while self._flights:
            self._land()

    def _read(self, source: Source, number: int) -> memoryview:
        block = source.layout.block(number)
        buffer = self._spare.pop() if self._spare else new_buffer(_LONGEST)
        digest = source.read(block, buffer[HEADER.size :])
        HEADER.pack_into(buffer, 0, self._ticket, number, digest)
        return buffer[: HEADER.size + block.size]

    def _launch(self, message: memoryview, *, is_claim: bool) -> None:
        self._transfer.stage = "resuming" if is_claim else "sending"
        write = self._sender.write(notes.BLOCKS, message[: HEADER.size] if is_claim else message)
        self._flights.append(_Flight(write, message, is_claim))

    def _land(self) -> None:
        write, message, is_claim = self._flights.popleft()
        if not self._committed(write, is_claim=is_claim):
            self._launch(message, is_claim=False)
            return
        if is_claim:
            self._transfer.bytes_resumed += len(message) - HEADER.size
        else:
            self._transfer.bytes_sent += len(message) - HEADER.size
        self._spare.append(memoryview(message.obj))

    def _committed(self, write: Write, *, is_claim: bool = False) -> bool:
        """False for a claim that the receiver's disk did not bear out."""
        while not write.done():
            if not write.wait(notes.POLL):
                self._dialogue.listen()
                self._dialogue.check_patience()
        result = write.wait()
        if result.outcome is Outcome.COMMITTED or (is_claim and result.reason == notes.NOT_HELD):
            self._dialogue.note_progress()
            return result.outcome is Outcome.COMMITTED
        self._dialogue.listen(notes.FAREWELL)  # the cause is on its way, or the peer is gone
        raise PeerFailedError(self._dialogue.peer, notes.Failed(str(result.reason)))
