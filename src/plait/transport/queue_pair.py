"""The state of a connection: what is posted and what has arrived, waiting, and failure."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from plait import _core
from plait.errors import ClosedError, TransferError
from plait.transport import failures
from plait.transport.operations import Request, Waker
from plait.transport.writer import Writer

if TYPE_CHECKING:
    from plait.transport.station import Station

_Status = _core.Status


class QueuePair(ABC):
    __slots__ = (
        "_failure",
        "_immediates",
        "_peer_closed",
        "_qp",
        "_reactor",
        "_refused",
        "_station",
        "_stopped",
        "_tags",
        "_wakers",
        "_writable",
        "_writer",
        "peer",
        "pmtu",
    )

    def __init__(
        self, station: Station, qp: int, *, peer: str, pmtu: int, credits: int, tags: Sequence[int]
    ) -> None:
        self.peer = peer
        """The peer's name, for messages."""
        self.pmtu = pmtu
        """The payload of a full packet, in bytes."""
        self._station, self._reactor, self._qp, self._tags = station, station.reactor, qp, tags
        self._writer = Writer(station.driver, qp, credits, station.dialect.max_packets * pmtu)
        self._immediates: defaultdict[int, list[int]] = defaultdict(list)  # by tag
        self._wakers: list[Waker] | None = None
        self._writable, self._peer_closed = True, False
        self._failure: TransferError | None = None
        # A tag stops in each direction by itself: at a request of ours, or at one of the peer's.
        self._stopped: dict[int, tuple[_core.Status, str]] | None = None
        self._refused: dict[int, _core.Status] | None = None

    @abstractmethod
    def _take_immediate(self, tag: int) -> int | None: ...

    @abstractmethod
    def _check_pulse(self) -> float:
        """For one who waits to call. Returns the seconds until the next call is due."""

    # Waiting.

    def _wait_until(self, ready: Callable[[], object], timeout: float) -> bool:
        return self._reactor.wait_pulsing(ready, timeout, self._station.pulse, self._check_pulse)

    def _waker_list(self) -> list[Waker]:
        if self._wakers is None:
            self._wakers = []
        return self._wakers

    def _wake(self) -> None:
        for wake in tuple(self._wakers or ()):
            wake()

    def _stop_waking(self, waker: Waker) -> None:
        """It may be gone already: a waker that ends the connection wakes the others early."""
        if waker in (wakers := self._waker_list()):
            wakers.remove(waker)

    # The failure of one tag.

    def _on_request_failed(self, request: Request[Any], status: _core.Status) -> None:
        if not self._station.dialect.has_verbs or self._failure or status is _Status.closed:
            return
        tag = request._tag
        if status is not _Status.flushed:
            self._stopped = {tag: (status, request._name), **(self._stopped or {})}
            self._writer.drop_backlog(_Status.flushed, tag)
        if request._has_credit:  # the peer will never take this immediate, nor return its credit
            request._has_credit = False
            self._writer.add_credits(1)

    def _on_tag_refused(self, tag: int, status: _core.Status) -> None:
        self._refused = {tag: status, **(self._refused or {})}
        self._wake()

    def _send_error(self, tag: int) -> TransferError | None:
        """Why this tag takes no more requests, if it has stopped by itself."""
        if not self._stopped or tag not in self._stopped:
            return None
        status, request = self._stopped[tag]
        return failures.stopped(tag, failures.tag_failure(status, self.peer, request))

    def _receive_error(self, tag: int) -> TransferError | None:
        if not self._refused or tag not in self._refused:
            return None
        return failures.stopped(tag, failures.tag_failure(self._refused[tag], self.peer))

    # The failure of the whole.

    def _ended(self) -> bool:
        """Whether nothing more will come from the peer."""
        return self._peer_closed or self._failure is not None

    def _on_failure(self, status: _core.Status) -> None:
        if self._stopped:  # its requests were reported first, and looked like failures of tags
            self._stopped = {tag: why for tag, why in self._stopped.items() if why[0] is not status}
        self._fail(self._error_for(status))

    def _fail(self, error: TransferError) -> None:
        self._failure = self._failure or error
        self._writable = False
        self._writer.drop_backlog(_Status.flushed)
        self._wake()

    def _disown(self) -> None:
        self._failure = ClosedError("a connection cannot be used in a forked child")
        self._writable = False

    # Errors.

    def _request_error(self, request: Request[Any], status: _core.Status) -> TransferError:
        tag, name = request._tag, request._name
        with self._reactor.lock:  # the cause is reported just after the requests that it fails
            stop = (self._receive_error if name == failures.A_RECEIVE else self._send_error)(tag)
            if status is _Status.flushed:
                return failures.abandoned(stop or self._end_error(), name)
            if stop and status is not _Status.closed:
                return failures.tag_failure(status, self.peer, name)
            return self._error_for(status, name)

    def _error_for(self, status: _core.Status, request: str = failures.A_WRITE) -> TransferError:
        if status is _Status.closed and self._peer_closed:
            return ClosedError(f"{self.peer} closed the connection")
        return failures.failure(status, self.peer, request)

    def _end_error(self) -> TransferError:
        if self._failure is None or self._peer_closed:
            return self._error_for(_Status.closed)
        return type(self._failure)(*self._failure.args)  # a fresh one, for a fresh traceback
