"""Sets up a connection with each caller that has the token, and keeps it until it is accepted."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from typing import Self

from plait.errors import ClosedError, WaitTimeoutError
from plait.transport.addresses import HostPort, IPAddress, join_host_port
from plait.transport.channels import TcpChannel
from plait.transport.connection import Connection, close_all
from plait.transport.handshake import establish
from plait.transport.operations import DEFAULT_TIMEOUT
from plait.transport.reactor import seconds
from plait.transport.reception import Reception
from plait.transport.station import Station

MAX_BACKLOG = 1024  # callers that have shown the token, and are not accepted yet


class Listener:
    """Made by `Endpoint.listen`. As with TCP, a peer can connect before `accept` is called."""

    def __init__(
        self,
        station: Station,
        addresses: list[IPAddress],
        port: int,
        token: str | None,
        on_close: Callable[[Listener], None],
    ) -> None:
        self._station, self._on_close = station, on_close
        self._changed = threading.Condition()
        self._ready: deque[Connection] = deque()
        self._closed = False
        self._reception = Reception(
            addresses, port, self._set_up, token=token, timeout=station.timeout
        )
        self.address: HostPort = self._reception.address
        """Where to connect. It has the real port when 0 was asked for."""
        self._reception.start()

    def accept(self, timeout: float | None = DEFAULT_TIMEOUT) -> Connection:
        """The next peer. Callers that fail set-up are logged and passed over."""
        self._station.check_open()
        limit = min(seconds(timeout), threading.TIMEOUT_MAX)
        with self._changed:
            if not self._changed.wait_for(lambda: self._ready or self._closed, limit):
                where = join_host_port(*self.address)
                raise WaitTimeoutError(f"waited {timeout:g} s for a peer to connect to {where}")
            if not self._ready:
                raise ClosedError("the listener is closed")
            return self._ready.popleft()

    def close(self) -> None:
        """Stops listening. Connections that were accepted stay open."""
        if self._station.reactor.forked:
            return
        with self._changed:
            if self._closed:
                return
            self._closed = True
            self._changed.notify_all()
        self._reception.close()
        with self._changed:
            unwanted, self._ready = list(self._ready), deque()
        close_all(unwanted, 0)
        self._on_close(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _set_up(self, channel: TcpChannel) -> None:
        if self._is_full():
            self._drop_departed()
        if self._is_full():
            channel.refuse("too many connections are waiting to be accepted")
            return
        connection = establish(self._station, channel)
        with self._changed:
            if wanted := not self._closed:
                self._ready.append(connection)
                self._changed.notify()
        if not wanted:
            connection.close(0)

    def _is_full(self) -> bool:
        return self._reception.admitted + len(self._ready) > MAX_BACKLOG

    def _drop_departed(self) -> None:
        """A program that only serves regions need never accept, and its peers come and go."""
        with self._station.reactor.lock, self._changed:
            departed = [connection for connection in self._ready if connection._ended()]
            self._ready = deque(each for each in self._ready if not each._ended())
            for connection in self._ready:
                connection._check_pulse()  # so that a dead one has ended by the next time
        close_all(departed, 0)
