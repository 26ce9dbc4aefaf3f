"""Endpoints on simulated hosts. Only the way in which they find each other is their own."""

from __future__ import annotations

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import cast

from plait.errors import ClosedError, ConfigError, SetupError, WaitTimeoutError
from plait.transport.addresses import HostPort, IPAddress, join_host_port, split_host_port
from plait.transport.channels import Store
from plait.transport.connection import Connection, close_all
from plait.transport.endpoint import Endpoint
from plait.transport.handshake import set_up
from plait.transport.listener import Listener
from plait.transport.operations import DEFAULT_TIMEOUT
from plait.transport.reactor import seconds
from plait.transport.station import Station

_FIRST_FREE_PORT = 32768


@dataclass
class Directory:
    """Stands for DNS and TCP."""

    resolve: Callable[[str], str]
    """From any name or address of a host to its usual name."""
    listeners: dict[HostPort, SimulatedListener]


@dataclass
class LocalEnd:
    peer: str
    timeout: float

    def time_left(self) -> float:
        return self.timeout

    def refuse(self, reason: str) -> None:
        """The error that follows reaches the caller by itself."""

    def blame(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()  # every end is this very code


class SimulatedListener(Listener):
    def __init__(
        self, station: Station, address: HostPort, on_close: Callable[[Listener], None]
    ) -> None:
        self._station, self.address, self._on_close = station, address, on_close
        self._ready, self._closed = deque(), False

    def accept(self, timeout: float | None = DEFAULT_TIMEOUT) -> Connection:
        self._station.check_open()
        reactor = self._station.reactor
        if not reactor.wait_until(lambda: self._ready or self._closed, seconds(timeout)):
            where = join_host_port(*self.address)
            raise WaitTimeoutError(f"waited {timeout:g} s for a peer to connect to {where}")
        if not self._ready:
            raise ClosedError("the listener is closed")
        return self._ready.popleft()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._on_close(self)
            unwanted, self._ready = list(self._ready), deque()
            close_all(unwanted, 0)


class SimulatedEndpoint(Endpoint):
    def __init__(self, station: Station, name: str, directory: Directory) -> None:
        self._attach(station)
        self._name, self._directory = name, directory

    def listen(self, address: int | str | HostPort = 0) -> Listener:
        self._station.check_open()
        host, port = self._locate(address)
        listeners = self._directory.listeners
        port = port or next(
            free for free in itertools.count(_FIRST_FREE_PORT) if (host, free) not in listeners
        )
        if host != self._name or (host, port) in listeners:
            why = "the port is in use" if host == self._name else f"this host is {self._name}"
            raise ConfigError(f"cannot listen on {join_host_port(host, port)}: {why}")
        listeners[host, port] = SimulatedListener(self._station, (host, port), self._forget)
        self._listeners.append(listeners[host, port])
        return listeners[host, port]

    def connect(self, address: int | str | HostPort, timeout: float | None = None) -> Connection:
        """Takes no virtual time. The peer must be listening, as nothing else runs meanwhile."""
        self._station.check_open()
        where, limit = self._locate(address), self._setup_timeout(timeout)
        name = join_host_port(*where)
        if where[0] == self._name:
            raise ConfigError(f"{self._name} cannot connect to itself: the fabric has no loopback")
        if not (listener := self._directory.listeners.get(where)):
            raise SetupError(f"cannot reach {name}: nothing is listening there")
        ours, theirs = _set_up_both(
            (self._station, LocalEnd(name, limit)),
            (listener._station, LocalEnd(self._name, limit)),
        )
        listener._ready.append(theirs)
        return ours

    def meet(self, store: Store, name: str, peer: str, timeout: float | None = None) -> Connection:
        raise ConfigError("meet needs both ends to run at once: on virtual time, use connect")

    def _find_peer(self, given: str | Iterable[str]) -> list[IPAddress]:
        found = super()._find_peer(given)
        hosts = {self._directory.resolve(str(address)) for address in found}
        if len(hosts) > 1 or self._name in hosts:
            raise ConfigError(f"the addresses must be those of one host, other than {self._name}")
        return found

    def _locate(self, address: int | str | HostPort) -> HostPort:
        host, port = split_host_port(address)
        return self._directory.resolve(host) if host else self._name, port

    def _forget(self, listener: Listener) -> None:
        del self._directory.listeners[listener.address]
        self._listeners.remove(listener)


def _set_up_both(*ends: tuple[Station, LocalEnd]) -> list[Connection]:
    """Steps the two ends in turn, and gives each what the other has said."""
    with contextlib.ExitStack() as unfinished:
        both = [unfinished.enter_context(contextlib.closing(set_up(*end))) for end in ends]
        messages, connections = [next(steps) for steps in both], []
        while messages:
            answers, messages = messages[::-1], []
            for steps, answer in zip(both, answers, strict=True):
                try:
                    messages.append(steps.send(answer))
                except StopIteration as done:
                    connections.append(cast(Connection, done.value))
        return connections
