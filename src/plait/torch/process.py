"""What the groups of one process share: the endpoint and the background thread."""

import atexit
import contextlib
import ipaddress
import os
import sys
import threading
from collections.abc import Sequence
from multiprocessing.util import Finalize

import torch.distributed as dist

from plait.collectives.checks import DEFAULT_LEVEL, level_named
from plait.collectives.communicator import Communicator
from plait.errors import ConfigError
from plait.profiles import resolve_profile
from plait.torch.completer import Completer
from plait.torch.interfaces import choose_address, locate, match_interfaces
from plait.torch.roll_call import call_roll, host_of
from plait.torch.work import Line
from plait.transport.endpoint import Endpoint, check_timeout
from plait.transport.lifetime import hush_daemons

GRACE = 10.0  # seconds for unfinished work, when a group is shut down


class Process:
    def __init__(self) -> None:
        self._reset()
        atexit.register(self._leave_all)
        os.register_at_fork(after_in_child=self._disown)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._lines: list[Line] = []
        self._endpoints: list[Endpoint] = []  # a second only if the first is on loopback
        self._completer = Completer()
        self._finalizer: object = None

    def join(self, store: dist.Store, rank: int, names: Sequence[str], timeout: float) -> Line:
        """Connects this rank to the others of a new group."""
        pattern = os.environ.get("PLAIT_SOCKET_IFNAME", "").strip()
        listed = match_interfaces(pattern) if pattern else None
        protocol, patience, verify = _protocol(), _patience(), _verify()
        own = locate(host_of(store))
        roll = call_roll(store, rank, names, own, timeout)
        planes = listed or [str(choose_address(own, roll.everyone))]
        with self._lock, contextlib.ExitStack() as on_error:
            on_error.callback(self._release_if_idle)
            if not self._endpoints or (not listed and self._must_leave_loopback(planes[0])):
                self._endpoints.append(Endpoint(planes, protocol=protocol, timeout=patience))
            communicator = on_error.enter_context(
                Communicator(
                    self._endpoints[-1],
                    roll.store,
                    rank,
                    len(names),
                    timeout=timeout,
                    verify=verify,
                )
            )
            roll.store.finish(rank, len(names), timeout)
            on_error.pop_all()

            communicator._group.names = list(names)
            self._completer.start()
            if not self._finalizer:  # a child of multiprocessing may end without `atexit`
                self._finalizer = Finalize(None, self._leave_all, exitpriority=0)
            self._lines.append(line := Line(communicator, self._completer, timeout))
            return line

    def leave(self, line: Line, grace: float) -> None:
        with self._lock:
            if line not in self._lines:
                return
            self._lines.remove(line)
            try:
                line.close(grace)
            finally:
                self._release_if_idle()

    def _must_leave_loopback(self, wanted: str) -> bool:
        """As when earlier groups were within this host, and the world is another backend's."""
        present = ipaddress.ip_address(self._endpoints[-1].planes[0])
        return present.is_loopback and not ipaddress.ip_address(wanted).is_loopback

    def _release_if_idle(self) -> None:
        if self._lines:
            return
        while self._endpoints:
            self._endpoints.pop().close(0)
        self._completer.stop()

    def _leave_all(self) -> None:
        hush_daemons()
        crashed = hasattr(sys, "last_value")
        for line in self._lines[::-1]:
            self.leave(line, 0 if crashed else GRACE)

    def _disown(self) -> None:
        """A forked child has none of the threads, and must not speak for its parent."""
        for line in self._lines:
            line.lock = threading.RLock()
        self._reset()


def _protocol() -> str:
    protocol = os.environ.get("PLAIT_PROTOCOL", "").strip().lower() or "mrc"
    try:
        resolve_profile("host", protocol)
    except ConfigError as error:
        raise ConfigError(f"PLAIT_PROTOCOL: {error}") from None
    return protocol


def _verify() -> str:
    name = os.environ.get("PLAIT_VERIFY", "").strip().lower() or DEFAULT_LEVEL
    return level_named(name, "PLAIT_VERIFY").name


def _patience() -> float:
    text = os.environ.get("PLAIT_TIMEOUT", "").strip() or "5"
    try:
        check_timeout(float(text))
    except ValueError:
        raise ConfigError(f"PLAIT_TIMEOUT must be 0.01 to 86400 seconds, not {text!r}") from None
    return float(text)


PROCESS = Process()
