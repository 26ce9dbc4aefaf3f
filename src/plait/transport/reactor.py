"""Takes the driver's events and hands each to its owner, on whichever thread gets there first."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from plait import _core
from plait.errors import ClosedError, ConfigError

if TYPE_CHECKING:
    from plait.transport.connection import Connection

log = logging.getLogger("plait")

_WRITTEN = int(_core.EventKind.written)
_IMMEDIATE = int(_core.EventKind.immediate)
_SLICE = 0.1  # how long the core may keep Python from seeing Ctrl-C


def seconds(timeout: float | None) -> float:
    """A timeout as a number. None means no limit."""
    if timeout is None:
        return math.inf
    if not timeout >= 0:
        raise ConfigError(f"a timeout must be zero or more seconds, not {timeout!r}")
    return timeout


class Reactor:
    now = staticmethod(time.monotonic)  # the driver's clock too

    def __init__(self, driver: _core.UdpDriver, on_links_changed: Callable[[], None]) -> None:
        self.driver = driver
        self.lock = threading.RLock()  # guards all Python state of the endpoint
        self.connections: dict[int, Connection] = {}
        self.path_probes: dict[int, Callable[[float], None]] = {}  # by id; given the answer's time
        self.closed = self.forked = False
        self._on_links_changed = on_links_changed
        self._events: deque[tuple[int, int, int, Any]] = deque()
        self._handled = 0
        self._thread = threading.Thread(target=self._serve, name="plait-events", daemon=True)
        self._thread.start()

    def wait_until(self, ready: Callable[[], object], timeout: float) -> bool:
        """Drives the endpoint until `ready()` holds. False if `timeout` passes first."""
        now = self.now()
        deadline = now + timeout
        while True:
            handled = self._handled  # read first, so that no event can slip past `ready`
            if ready():
                return True
            if self.closed:
                raise ClosedError("the endpoint is closed")
            self.driver.wait(handled, int(min(deadline - now, _SLICE) * 1e9))
            self.dispatch()
            now = self.now()
            if now >= deadline:
                return bool(ready())

    def pause(self, duration: float) -> None:
        self.wait_until(lambda: False, duration)

    def dispatch(self) -> None:
        events = self._events
        with self.lock:
            total = self.driver.drain(events.append)
            # Ctrl-C can strike in any call, and must neither lose a completion nor repeat one.
            while events:
                kind, qp, value, detail = events[0]
                if kind == _WRITTEN:
                    if detail is not None:
                        detail._finish(value)  # harmless to repeat
                    del events[0]
                elif kind == _IMMEDIATE and qp in self.connections:
                    connection = self.connections[qp]
                    if detail == connection._mailbox.key:
                        try:
                            del events[0]
                            connection._on_mail(value)
                        except BaseException:
                            connection._abandon()
                            raise
                    else:
                        del events[0]
                        connection._immediates.append(value)
                        if connection._wakers:
                            connection._wake()
                else:
                    self._handle_rare(_core.EventKind(kind), qp, value, detail)
                    del events[0]
            self._handled = total

    def _handle_rare(self, kind: _core.EventKind, qp: int, value: int, detail: Any) -> None:
        if kind is _core.EventKind.failed and qp in self.connections:
            self.connections[qp]._on_failure(_core.Status(value))
        elif kind is _core.EventKind.path_answered and value in self.path_probes:
            self.path_probes.pop(value)(detail / 1e9)
        elif kind is _core.EventKind.links_changed:
            self._on_links_changed()

    def _serve(self) -> None:
        """Releases buffers, answers mail and wakes coroutines while nobody is waiting."""
        while self.driver.wait_for_unclaimed_events():
            self.dispatch()

    def close(self) -> None:
        self.driver.close()
        self.dispatch()
        self.closed = True
        if threading.current_thread() is not self._thread:
            self._thread.join()
