"""How plait talks to the plait at the other end: telling, hearing, asking, and the pulse."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from plait import _core, errors
from plait.transport.mailbox import Mailbox
from plait.transport.messages import Message, MessageError
from plait.transport.verbs import Verbs

if TYPE_CHECKING:
    from plait.transport.station import Station

_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.1  # seconds before a question is asked again


class Messenger(Verbs):
    """A connection that was set up by hand has no mailbox, and sends none of this."""

    __slots__ = ("_last_pulse", "_mail_key", "_mailbox")

    def __init__(
        self,
        station: Station,
        qp: int,
        mailbox: Mailbox | None,
        *,
        peer: str,
        pmtu: int,
        credits: int,
        tags: Sequence[int],
    ) -> None:
        super().__init__(station, qp, peer=peer, pmtu=pmtu, credits=credits, tags=tags)
        self._mailbox, self._mail_key = mailbox, mailbox.key if mailbox else None
        self._last_pulse = 0.0

    @abstractmethod
    def _abandon(self) -> None: ...

    @property
    def _mail(self) -> Mailbox:
        assert self._mailbox
        return self._mailbox

    def _send(self, message: Message) -> None:
        with self._reactor.lock:
            if self._ended():
                raise self._end_error()
            try:
                self._post_mail(message)
            except BaseException:
                self._abandon()
                raise
            if self._failure:
                raise self._end_error()

    def _post_mail(self, message: Message) -> None:
        try:
            self._mail.send(message)
        except MessageError as error:
            self._reject(error)

    def _receive(self, kind: str, timeout: float, **fields: object) -> Message:
        """Takes the oldest message of this kind that has these values."""
        wanted, found = {"kind": kind, **fields}, []

        def take() -> bool:
            with self._reactor.lock:
                if message := self._mail.take(wanted):
                    found.append(message)
                return bool(found) or self._ended()

        if not self._wait_until(take, timeout):
            raise errors.WaitTimeoutError(f"waited {timeout:g} s for a {kind} from {self.peer}")
        if not found:
            raise self._end_error()
        return found[0]

    def _ask(self, question: Message, timeout: float) -> Message:
        """Asks for a region or a service until the peer has it, or for `timeout`."""
        reactor, pause = self._reactor, _FIRST_PAUSE
        start = reactor.now()
        deadline = start + timeout
        while True:
            # An interrupted lookup leaves an answer that may go stale.
            ask = next(self._station.lookup_ids)
            self._send(question | {"ask": ask})
            # The question queues behind earlier writes, which may be long.
            patience = max(self._station.timeout, deadline - reactor.now())
            answer = self._receive("region", patience, ask=ask)
            left = deadline - reactor.now()
            if "key" in answer or "reserved" in answer or left <= 0:
                return answer
            if left == math.inf:
                reactor.medium.check_hope(start)
            reactor.pause(min(pause, left))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _reject(self, error: MessageError) -> None:
        self._fail(errors.ProtocolError(f"{self.peer} sent {error}"))
        self._reactor.driver.fail(self._qp, _core.Status.peer_invalid_request)

    def _check_pulse(self) -> float:
        """Only a write finds out that a peer is dead, so one who waits sends an empty one now and
        then. Returns the seconds until the next is due."""
        now, pulse = self._reactor.now(), self._station.pulse
        if now >= self._last_pulse + pulse:
            self._last_pulse = now
            if self._mailbox:
                self._mailbox.pulse()
        return self._last_pulse + pulse - now
