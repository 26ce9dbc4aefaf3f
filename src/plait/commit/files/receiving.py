"""The receiving end: it serves one sender after another."""

import contextlib
from collections import deque
from pathlib import Path
from typing import Self

from plait.commit import Candidate, Outcome, Receiver
from plait.commit.files import dialogue as notes
from plait.commit.files import manifest as manifests
from plait.commit.files.blocks import BLOCK_SIZE, Layout
from plait.commit.files.dialogue import HEADER, Dialogue
from plait.commit.files.failures import FileError
from plait.commit.files.intake import Gate, Intake
from plait.commit.files.manifest import Manifest
from plait.commit.files.partial import Partial, claim, open_destination
from plait.commit.files.replica import Replica
from plait.commit.files.scribe import Scribe
from plait.commit.files.transfer import Transfer
from plait.errors import ConfigError, PlaitError, ProtocolError
from plait.transport.endpoint import Endpoint
from plait.transport.listener import Listener

MAX_QUEUE = 1024  # senders who are told to wait. Later ones stay with the listener
_MAX_STAGING = 512 << 20  # bytes. The sender whose turn it is needs about 64 MiB


class Server:
    """Receives into `home`. A sender has `timeout` seconds to say what it has come for."""

    def __init__(self, endpoint: Endpoint, listener: Listener, home: Path, timeout: float) -> None:
        open_destination(home, ConfigError).close()
        self._listener, self._home, self._timeout = listener, home, timeout
        self._queue: deque[Dialogue] = deque()
        self._gate = Gate()
        self._receiver = Receiver(endpoint)
        self._receiver._site.quota.limit = _MAX_STAGING
        for name, size in ((notes.MANIFEST, manifests.MAX_SIZE), (notes.BLOCKS, BLOCK_SIZE)):
            self._receiver.declare(name, b"", validators=[self._admit], max_size=HEADER.size + size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._receiver.close()

    def next_sender(self, timeout: float | None) -> Dialogue:
        if self._queue:
            return self._queue.popleft()
        return Dialogue(self._listener.accept(timeout), self._tend_queue)

    def serve(self, dialogue: Dialogue, transfer: Transfer) -> None:
        """Raises unless the outcome is "committed". Either way `transfer` has the outcome."""
        try:
            with dialogue:
                self._converse(dialogue, transfer)
        except BaseException as error:
            self._gate.close()
            transfer.end(error)
            dialogue.give_up(
                transfer.reason or "", in_doubt=transfer.outcome is not Outcome.ABORTED
            )
            self._receiver._drop_unfinished()
            raise
        dialogue.connection.close()

    def _converse(self, dialogue: Dialogue, transfer: Transfer) -> None:
        manifest = self._greet(dialogue)
        transfer.describe(manifest)
        transfer.stage = "waiting"
        patience = 2 * self._timeout  # for another receiver to notice that its sender has died
        with (
            open_destination(self._home) as home,  # anew, since it may have been moved or removed
            claim(home, manifest.name, patience, dialogue.note_progress) as partial,
        ):
            self._fill(dialogue, partial, manifest, transfer)
            dialogue.say(notes.Sealed())
            dialogue.expect(notes.Publish)
            _publish(partial, transfer)
            with contextlib.suppress(PlaitError):  # the sender's loss, not ours
                dialogue.say(notes.Published())
            partial.clear()
        transfer.end()

    def _admit(self, candidate: Candidate) -> None:
        self._gate.admit(candidate.name, candidate.array.data.cast("B"))

    def _tend_queue(self) -> None:
        """Tells the senders who wait their turn that the one before them is getting on."""
        with contextlib.suppress(PlaitError):
            while len(self._queue) < MAX_QUEUE:
                self._queue.append(Dialogue(self._listener.accept(0), self._tend_queue))
        for waiting in list(self._queue):
            try:
                waiting.say(notes.Working())
            except PlaitError:
                self._queue.remove(waiting)
                waiting.connection.close(0)

    def _greet(self, dialogue: Dialogue) -> Manifest:
        offer = dialogue.expect(notes.Offer, self._timeout)
        if offer.version != notes.VERSION:
            raise ProtocolError(
                f"the sender speaks version {offer.version} and the receiver {notes.VERSION}"
            )
        arrived: list[Manifest] = []

        def take(_number: int, _digest: bytes, data: memoryview) -> None:
            try:
                arrived[:] = [Manifest.decode(data)]
            except ConfigError as error:  # the sender's mistake, not that of the user here
                raise ProtocolError(str(error)) from None

        ticket = self._gate.issue_ticket()
        self._gate.open(notes.MANIFEST, take)
        dialogue.say(notes.Welcome(ticket))
        while not arrived:
            dialogue.listen(notes.POLL / 20)
            self._gate.check()
            dialogue.check_patience()
        self._gate.close()
        return arrived[0]

    def _fill(
        self, dialogue: Dialogue, partial: Partial, manifest: Manifest, transfer: Transfer
    ) -> None:
        transfer.stage = "preparing"
        gate, layout = self._gate, Layout(manifest)
        replica = Replica(partial.new, manifest, dialogue.note_progress)
        held = layout.count_within(replica.prepare())

        with Scribe(replica, gate.fail) as scribe, contextlib.closing(gate):
            intake, seen = Intake(layout, replica, scribe, transfer), (0, 0, 0)

            def check(culprit: str) -> None:
                nonlocal seen
                gate.check()
                progress = transfer.bytes_sent, transfer.bytes_resumed, scribe.verified
                if progress != seen:
                    seen = progress
                    dialogue.note_progress()
                dialogue.check_patience(culprit)

            gate.open(notes.BLOCKS, intake.take)
            dialogue.say(notes.Holding(held))
            while not dialogue.poll(notes.Sent, notes.POLL):
                check("the transfer")
            gate.close()
            gate.check()
            if not intake.complete:
                raise ProtocolError(f"{dialogue.peer} did not send every block")
            transfer.stage = "verifying"
            while not scribe.wait(notes.POLL):
                check("the receiver's disk")
        replica.seal()


def _publish(partial: Partial, transfer: Transfer) -> None:
    transfer.outcome = Outcome.IN_DOUBT
    try:
        partial.publish()
    except FileError:
        if not partial.visible:
            transfer.outcome = Outcome.ABORTED
        raise
    transfer.outcome = Outcome.COMMITTED
