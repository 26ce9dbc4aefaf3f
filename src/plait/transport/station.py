"""What an endpoint's connections share: the driver, the regions, and the table of peers."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from plait import _core
from plait.errors import ClosedError, ConfigError
from plait.profiles import SECOND, AnyProfile, engine_settings
from plait.profiles.dialects import dialect_of
from plait.transport.mailbox import Mailbox
from plait.transport.medium import Medium, Peer
from plait.transport.reactor import Reactor
from plait.transport.regions import RegionTable
from plait.transport.sockets import Attachment

if TYPE_CHECKING:
    from plait.transport.connection import Connection
    from plait.transport.messages import Message

_FIRST_QP = 256  # the lowest numbers are reserved
# A waiter notices silence one pulse late, so the engine gives up that much before the timeout.
_PULSES_PER_TIMEOUT = 20


def give_up_after(timeout: float) -> float:
    """How long the engine of an endpoint with this timeout bears a silent peer."""
    return timeout - 2 * timeout / _PULSES_PER_TIMEOUT


def settings_for(
    profile: AnyProfile, attachments: Sequence[Attachment], timeout: float
) -> _core.MrcSettings | _core.MetaRoceSettings:
    return engine_settings(
        profile,
        planes=len(attachments),
        entropies=attachments[0].source_ports,
        first_source_port=attachments[0].first_source_port,
        give_up_after=round(give_up_after(timeout) * SECOND),
    )


def _widen(planes: tuple[Attachment, ...]) -> tuple[Attachment, ...]:
    return tuple(plane.with_any_source() for plane in planes)


class Station:
    def __init__(
        self, medium: Medium, *, protocol: str, profile: AnyProfile, timeout: float
    ) -> None:
        self.medium, self.driver, self.attachments = medium, medium.driver, medium.attachments
        self.protocol, self.profile, self.dialect = protocol, profile, dialect_of(profile)
        self.timeout, self.pulse = timeout, timeout / _PULSES_PER_TIMEOUT
        self.lookup_ids = itertools.count()
        self.regions = RegionTable(medium)
        self._peers: dict[tuple[Attachment, ...], Peer] = {}
        self._qps: set[int] = set()
        self.closing = False
        self.before_closing: list[Callable[[float], None]] = []  # each is given the timeout
        self.services: dict[str, Callable[[Connection, Message], Message]] = {}
        """By name: what answers a peer that wants a stream to a layer above."""
        self.reactor = Reactor(medium)
        medium.start(self.reactor)

    def check_open(self) -> None:
        if self.closing:
            raise ClosedError("the endpoint is closed")

    def require_verbs(self, feature: str) -> None:
        if not self.dialect.has_verbs:
            raise ConfigError(
                f'protocol "{self.protocol}" has no {feature}: protocol="metaroce" offers it'
            )

    def stop(self) -> None:
        """The last step of closing, at which several threads may arrive."""
        try:
            if not self.reactor.closed:
                self.medium.stop()
        finally:
            with self.reactor.lock:
                self.regions.clear()

    def disown(self) -> None:
        """For a forked child, which has none of the threads and must not speak for its parent.

        Any lock may have been held at the fork, so nothing may call the driver from now on.
        """
        reactor = self.reactor
        self.closing = reactor.closed = reactor.forked = True
        reactor.lock = threading.RLock()
        self.medium.disown()
        self.regions.forget()
        for connection in reactor.connections.values():
            connection._disown()

    def reserve(self, planes: tuple[Attachment, ...]) -> tuple[int, Mailbox, Peer]:
        """A queue pair number, a mailbox and a peer for one new connection."""
        with self.reactor.lock:
            self.check_open()
            while (qp := self.medium.random.getrandbits(24)) < _FIRST_QP or qp in self._qps:
                pass
            # An endpoint that is attached by hand too stays one peer, to keep all its packets.
            peer = self._take(qp, wide if (wide := _widen(planes)) in self._peers else planes)
            return qp, Mailbox(self.medium, qp, self.dialect.mail_tag), peer

    def reserve_given(self, planes: tuple[Attachment, ...], qp: int) -> Peer:
        """The same for a connection that is set up by hand. Call with the reactor's lock held."""
        self.check_open()
        self.reactor.dispatch()  # so that nothing is left to report of the number's last owner
        if qp in self._qps:
            raise ConfigError(f"this endpoint has a queue pair {qp} already")
        for known in self._peers:
            if planes in (known, _widen(known)) or known == _widen(planes):
                return self._take(qp, known)
        for known in self._peers:
            for new, old in zip(planes, known, strict=False):
                if new.is_confusable_with(old):
                    raise ConfigError(
                        f"packets from {new.address} could be another peer's: "
                        "give each peer there its own source_ports"
                    )
        return self._take(qp, planes)

    def _take(self, qp: int, planes: tuple[Attachment, ...]) -> Peer:
        if planes not in self._peers:
            self._peers[planes] = Peer(self.medium.add_peer(planes), planes)
        self._peers[planes].users += 1
        self._qps.add(qp)
        return self._peers[planes]

    def release(self, qp: int, mailbox: Mailbox | None, peer: Peer) -> None:
        """Gives back what `reserve` took."""
        with self.reactor.lock:
            self.driver.disconnect(qp)
            if mailbox:
                mailbox.close()
            self.reactor.connections.pop(qp, None)
            self._qps.discard(qp)
            peer.users -= 1
            if not peer.users:
                del self._peers[peer.planes]
                if not self.closing:
                    self.medium.remove_peer(peer.node)
            self.driver.wake()
