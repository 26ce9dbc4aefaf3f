"""Things to wait for, from a thread or from a coroutine."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from plait import _core
from plait.errors import WaitTimeoutError
from plait.transport.reactor import seconds

if TYPE_CHECKING:
    from plait.transport.connection import Connection

T = TypeVar("T")
Waker = Callable[[], None]

DEFAULT_TIMEOUT = 600.0
_PENDING = -1


class Waitable(ABC, Generic[T]):
    """Call `wait`, or ``await`` it. Either way a dead peer ends the wait with an error."""

    __slots__ = ("_connection",)
    _connection: Connection

    @abstractmethod
    def done(self) -> bool:
        """Whether `wait` would return, or raise, at once."""

    @abstractmethod
    def _ready(self) -> bool:
        """Like `done`, but takes the result, so that no other waiter can."""

    @abstractmethod
    def _result(self) -> T: ...

    @abstractmethod
    def _wakers(self) -> list[Waker]:
        """The callbacks to run when `done` may have changed."""

    @abstractmethod
    def _describe(self) -> str: ...

    def wait(self, timeout: float | None = DEFAULT_TIMEOUT) -> T:
        """Returns the result, or raises `TransferError`, or `WaitTimeoutError` after `timeout`.

        A timeout cancels nothing: wait again to go on waiting. None means no limit.
        """
        if not self._ready() and not self._connection._wait_until(self._ready, seconds(timeout)):
            raise self._timed_out(timeout)
        return self._result()

    def __await__(self) -> Generator[Any, None, T]:
        return self._wait_async().__await__()

    async def _wait_async(self) -> T:
        import asyncio

        connection, loop, changed = self._connection, asyncio.get_running_loop(), asyncio.Event()
        deadline = loop.time() + DEFAULT_TIMEOUT

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(changed.set)

        with connection._reactor.lock:
            wakers = self._wakers()
            wakers.append(wake)
        try:
            while not self._ready():
                if loop.time() >= deadline:
                    raise self._timed_out(DEFAULT_TIMEOUT)
                if connection._reactor.forked:
                    raise connection._end_error()
                timer = loop.call_later(connection._check_pulse(), changed.set)
                try:
                    await changed.wait()
                finally:
                    timer.cancel()
                changed.clear()
        finally:
            wakers.remove(wake)
        return self._result()

    def _timed_out(self, timeout: float | None) -> WaitTimeoutError:
        return WaitTimeoutError(f"waited {timeout:g} s for {self._describe()}")


class Operation(Waitable[None]):
    """A posted write. Its buffer stays pinned until it completes or fails, waited for or not."""

    __slots__ = ("_status", "_waiting")

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._status = _PENDING
        self._waiting: list[Waker] | None = None

    def done(self) -> bool:
        return self._status != _PENDING

    _ready = done

    def _finish(self, status: int) -> None:
        if self._status == _PENDING:
            self._status = status
        if self._waiting:
            for wake in tuple(self._waiting):
                wake()

    def _result(self) -> None:
        if self._status:
            raise self._connection._error_for(_core.Status(self._status))

    def _wakers(self) -> list[Waker]:
        if self._waiting is None:
            self._waiting = []
        return self._waiting

    def _describe(self) -> str:
        connection = self._connection
        held = ", which has not taken earlier immediates" if connection._writer.backlog else ""
        return f"a write to {connection.peer}{held}"


class NextImmediate(Waitable[int]):
    """The next immediate from a peer. A wait that times out or is cancelled takes none."""

    __slots__ = ("_value",)

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._value: int | None = None

    def done(self) -> bool:
        connection = self._connection
        return self._value is not None or bool(connection._immediates) or connection._ended()

    def _ready(self) -> bool:
        ended = self._connection._ended()  # read first: the last immediates come before the end
        if self._value is None and self._connection._immediates:
            self._value = self._connection._take_immediate()
        return ended or self._value is not None

    def _result(self) -> int:
        if self._value is None:
            raise self._connection._end_error()
        return self._value

    def _wakers(self) -> list[Waker]:
        return self._connection._waker_list()

    def _describe(self) -> str:
        return f"an immediate from {self._connection.peer}"
