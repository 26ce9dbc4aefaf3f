"""Takes the driver's events and hands each to its owner, on whichever thread gets there first."""

from __future__ import annotations

import itertools
import logging
import math
import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from plait import _core
from plait.errors import ClosedError, ConfigError

if TYPE_CHECKING:
    from plait.transport.connection import Connection
    from plait.transport.medium import Medium

log = logging.getLogger("plait")

_COMPLETED = int(_core.EventKind.completed)
_RECEIVED = int(_core.EventKind.received)
_CONGESTION = int(_core.EventKind.congestion)
_IMMEDIATE = int(_core.EventKind.immediate)


def seconds(timeout: float | None) -> float:
    """A timeout as a number. None means no limit."""
    if timeout is None:
        return math.inf
    if not timeout >= 0:
        raise ConfigError(f"a timeout must be zero or more seconds, not {timeout!r}")
    return timeout


def end_if_failed(driver: _core.Host, qp: int, status: int) -> None:
    """For our own messages. On MetaRoCE a failure stops only their tag, but we need that one."""
    if status and _core.Status(status) not in (_core.Status.flushed, _core.Status.closed):
        driver.fail(qp, _core.Status(status))


class Reactor:
    def __init__(self, medium: Medium) -> None:
        self.medium, self.driver, self.now = medium, medium.driver, medium.now
        self._wait, self._longest_wait = medium.wait, medium.longest_wait
        self.lock = threading.RLock()  # guards all Python state of the endpoint
        self.connections: dict[int, Connection] = {}
        self.path_probes: dict[int, Callable[[float], None]] = {}  # by id; given the answer's time
        self.probe_ids = itertools.count()
        self.closed = self.forked = False
        self._events: deque[tuple[int, int, int, Any]] = deque()
        self._handled = 0

    def wait_until(self, ready: Callable[[], object], timeout: float) -> bool:
        """Drives the endpoint until `ready()` holds. False if `timeout` passes first."""
        now = start = self.now()
        deadline = now + timeout
        while True:
            handled, closed = self._handled, self.closed  # first, so no event slips past `ready`
            if ready():
                return True
            if closed:
                raise ClosedError("the endpoint is closed")
            if timeout == math.inf:
                self.medium.check_hope(start)
            self._wait(handled, int(min(deadline - now, self._longest_wait) * 1e9))
            self.dispatch()
            now = self.now()
            if now >= deadline:
                return bool(ready())

    def wait_pulsing(
        self, ready: Callable[[], object], timeout: float, first: float, pulse: Callable[[], float]
    ) -> bool:
        """The same, but calls `pulse` after `first` seconds, and again after those it returns."""
        if self.wait_until(ready, min(timeout, first)):
            return True
        start = self.now()
        deadline = start + timeout - min(timeout, first)
        while True:
            pause, left = pulse(), deadline - self.now()
            if left <= 0:
                return False
            if left == math.inf:
                self.medium.check_hope(start)
            if self.wait_until(ready, min(left, pause)):
                return True

    def pause(self, duration: float) -> None:
        self.wait_until(lambda: self.closed, duration)

    def dispatch(self) -> None:
        events = self._events
        with self.lock:
            total = self.driver.drain(events.append)
            # Ctrl-C can strike in any call, and must neither lose a completion nor repeat one.
            while events:
                kind, qp, value, detail = events[0]
                if kind == _COMPLETED:
                    if detail is not None:
                        detail._finish(value)  # harmless to repeat
                    else:  # a pulse
                        end_if_failed(self.driver, qp, value)
                    del events[0]
                elif kind == _IMMEDIATE and qp in self.connections:
                    connection, key = self.connections[qp], detail & 0xFFFFFFFF
                    handlers, is_mail = connection._handlers or (), key == connection._mail_key
                    if is_mail or key in handlers:
                        try:
                            del events[0]
                            connection._on_mail(value) if is_mail else connection._serve(key, value)
                        except BaseException:
                            connection._abandon()
                            raise
                    else:
                        del events[0]
                        connection._immediates[detail >> 32].append(value)
                        if connection._wakers:
                            connection._wake()
                elif kind == _RECEIVED:
                    detail[0]._arrive(value, detail[1], detail[2])  # harmless to repeat
                    del events[0]
                elif kind == _CONGESTION:
                    del events[0]  # first, since a user's callback may do anything
                    tuning = self.connections[qp]._tuning if qp in self.connections else None
                    if tuning and tuning.on_signal:
                        tuning.on_signal()
                else:
                    self._handle_rare(_core.EventKind(kind), qp, value, detail)
                    del events[0]
            self._handled = total

    def _handle_rare(self, kind: _core.EventKind, qp: int, value: int, detail: Any) -> None:
        if kind is _core.EventKind.failed and qp in self.connections:
            self.connections[qp]._on_failure(_core.Status(value))
        elif kind is _core.EventKind.tag_failed and qp in self.connections:
            self.connections[qp]._on_tag_refused(detail, _core.Status(value))
        elif kind is _core.EventKind.path_answered and value in self.path_probes:
            self.path_probes.pop(value)(detail / 1e9)
        elif kind is _core.EventKind.links_changed:
            self.medium.follow_links()

    def finish(self) -> None:
        """For the medium to call once its driver has reported everything."""
        self.dispatch()
        self.closed = True
