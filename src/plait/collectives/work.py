"""A collective, send or receive that is under way."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar, cast

from plait.transport.operations import Waitable, Waker

if TYPE_CHECKING:
    from plait.collectives.group import Group

T = TypeVar("T")

_PENDING = -1


class Work(Waitable[T]):
    """Call `wait`, or ``await`` it. Until then, leave its buffers alone."""

    __slots__ = ("_name", "_status", "_value", "_waiting")
    _connection: Group

    def __init__(self, group: Group, name: str, value: T) -> None:
        self._connection, self._name, self._value = group, name, value
        self._status = _PENDING
        self._waiting: list[Waker] | None = None

    def done(self) -> bool:
        return self._status != _PENDING

    _ready = done

    def _when_done(self, callback: Waker) -> None:
        """It is called once, on any thread, with the endpoint's lock held."""
        with self._connection._reactor.lock:
            callback() if self.done() else self._wakers().append(callback)

    def _finish(self, status: int) -> None:
        if self._status != _PENDING:
            return
        self._connection.pending.pop(self, None)  # first, since Ctrl-C may have this repeated
        self._status = status
        for wake in tuple(self._waiting or ()):
            wake()

    def _arrive(self, status: int, sender: int, _immediate: None) -> None:
        self._value = cast(T, sender)
        self._finish(status)

    def _result(self) -> T:
        if self._status:
            raise self._connection.error_in(self._name)
        return self._value

    def _wakers(self) -> list[Waker]:
        if self._waiting is None:
            self._waiting = []
        return self._waiting

    def _describe(self) -> str:
        awaited = self._connection.awaited()
        return f"{self._name}, which is waiting for {awaited}" if awaited else self._name
