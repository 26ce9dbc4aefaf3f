"""Answers a TCP port, and passes on the callers that show the token.

Each caller has its own thread, so a silent one delays nobody. Strangers, who have yet to show the
token, are limited in number: a new one displaces the oldest of the host that has most.
"""

import contextlib
import errno
import itertools
import logging
import selectors
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable

from plait.errors import ConfigError, PlaitError
from plait.transport.addresses import HostPort, IPAddress, family_of, join_host_port
from plait.transport.channels import TcpChannel
from plait.transport.reactor import log

MAX_STRANGERS = 128
_MAX_WARNINGS = 100  # after which strangers could fill a disk, or a pipe that nobody reads
_LAST_WORDS = 1  # seconds for a caller's thread to end


class Reception:
    """Calls `serve` on the caller's thread. An error that it raises is logged.

    Args:
        timeout: Seconds for each caller, unless `serve` renews them.
        expected: Callers that may all come at once, and so are not to displace each other.
    """

    def __init__(
        self,
        addresses: list[IPAddress],
        port: int,
        serve: Callable[[TcpChannel], None],
        *,
        token: str | None,
        timeout: float,
        expected: int = 0,
    ) -> None:
        self._serve, self._token, self._timeout = serve, token, timeout
        self._most_strangers = MAX_STRANGERS + expected
        self._servers = _open_servers(addresses, port)
        self.address: HostPort = self._servers[0].getsockname()[:2]
        self._lock = threading.Lock()
        self._callers: dict[TcpChannel, threading.Thread] = {}
        self._strangers: dict[TcpChannel, str] = {}  # with their hosts, oldest first
        self._turned_away = itertools.count()
        self._closed = False
        self._stop, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._listen, name="plait-listener", daemon=True)

    @property
    def admitted(self) -> int:
        """How many callers have shown the token, and are being served."""
        with self._lock:
            return len(self._callers) - len(self._strangers)

    def start(self) -> None:
        self._thread.start()

    def stop_listening(self) -> None:
        """Frees the port. Those who have called are still served."""
        if not self._servers:
            return
        # A forked child holds copies of these sockets, so closing ours would not end them.
        self._stop.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        for sock in (*self._servers, self._stop, self._stopped):
            with sock, contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        self._servers = []

    def close(self) -> None:
        self._closed = True
        self.stop_listening()
        with self._lock:
            callers = dict(self._callers)
        _dismiss(callers)

    def _listen(self) -> None:
        with selectors.PollSelector() as selector:
            for sock in (*self._servers, self._stopped):
                selector.register(sock, selectors.EVENT_READ, sock)
            while True:
                for key, _ in selector.select():
                    if key.data is self._stopped:
                        return
                    try:
                        self._greet(*key.data.accept())
                    except (OSError, RuntimeError):  # gone, or out of descriptors or threads
                        time.sleep(0.01)

    def _greet(self, sock: socket.socket, source: HostPort) -> None:
        channel = TcpChannel(join_host_port(*source[:2]), self._timeout, sock)
        thread = threading.Thread(
            target=self._attend, args=(channel,), name="plait-setup", daemon=True
        )
        self._make_room()
        with self._lock:
            self._strangers[channel], self._callers[channel] = source[0], thread
        try:
            thread.start()
        except RuntimeError:
            self._forget(channel)
            raise

    def _make_room(self) -> None:
        with self._lock:
            if len(self._strangers) < self._most_strangers:
                return
            [(busiest, _)] = Counter(self._strangers.values()).most_common(1)
            oldest = next(each for each, host in self._strangers.items() if host == busiest)
            thread = self._callers[oldest]
        _dismiss({oldest: thread})

    def _attend(self, channel: TcpChannel) -> None:
        try:
            with channel.blame():
                channel.authenticate(self._token, listening=True)
                with self._lock:
                    del self._strangers[channel]
                self._serve(channel)
        except PlaitError as error:
            if not self._closed:
                level = logging.WARNING if next(self._turned_away) < _MAX_WARNINGS else logging.INFO
                log.log(level, "turned a caller away: %s", error)
        finally:
            self._forget(channel)

    def _forget(self, channel: TcpChannel) -> None:
        with self._lock:
            self._strangers.pop(channel, None)
            del self._callers[channel]
        channel.close()


def _dismiss(callers: dict[TcpChannel, threading.Thread]) -> None:
    for channel in callers:
        channel.interrupt()
    for thread in callers.values():
        thread.join(_LAST_WORDS)  # one that is probing planes ends by itself a little later


def _open_servers(addresses: list[IPAddress], port: int) -> list[socket.socket]:
    """Listens on one port at every address."""
    servers = []
    with contextlib.ExitStack() as opened:
        for address in addresses:
            where = (str(address), port)
            try:
                server = socket.create_server(where, family=family_of(address), backlog=1024)
            except OSError as error:
                reasons = {
                    errno.EADDRINUSE: "the port is in use",
                    errno.EADDRNOTAVAIL: "that is not an address of this host",
                    errno.EACCES: "that port needs privileges",
                }
                reason = reasons.get(error.errno or 0, error.strerror)
                raise ConfigError(f"cannot listen on {join_host_port(*where)}: {reason}") from None
            servers.append(opened.enter_context(server))
            server.setblocking(False)
            port = server.getsockname()[1]
        opened.pop_all()
    return servers
