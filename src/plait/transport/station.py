"""What an endpoint's connections share: the driver, the regions, and the table of peers."""

from __future__ import annotations

import itertools
import secrets
import threading
from collections.abc import Mapping
from dataclasses import dataclass

from plait import _core
from plait.errors import ClosedError
from plait.profiles import Profile, engine_settings
from plait.transport.addresses import LocalPlane, links_up
from plait.transport.mailbox import Mailbox
from plait.transport.reactor import Reactor
from plait.transport.regions import RegionTable
from plait.transport.sockets import Attachment, OpenPlanes

_FIRST_QP = 256  # the lowest numbers are reserved
# A waiter notices silence one pulse late, so the engine gives up that much before the timeout.
_PULSES_PER_TIMEOUT = 20


@dataclass(slots=True)
class Peer:
    """Another endpoint. Several connections may lead to it."""

    node: int
    planes: tuple[Attachment, ...]
    users: int = 0


class Station:
    def __init__(
        self,
        planes: list[LocalPlane],
        opened: OpenPlanes,
        *,
        protocol: str,
        profile: Profile,
        timeout: float,
        burst: int,
        dscp: Mapping[str, int],
    ) -> None:
        self.planes, self.attachments = planes, opened.attachments
        self.protocol, self.profile = protocol, profile
        self.timeout, self.pulse = timeout, timeout / _PULSES_PER_TIMEOUT
        self.receive_buffer = min(plane.receive_buffer for plane in opened.sockets)
        self.probe_ids = itertools.count()

        settings = engine_settings(
            profile,
            planes=len(planes),
            entropies=self.attachments[0].source_ports,
            first_source_port=self.attachments[0].first_source_port,
            give_up_after=round((timeout - 2 * self.pulse) * 1e9),
        )
        code_points = [dscp[name] for name in _core.TrafficClass.__members__]
        self.driver = _core.UdpDriver(
            settings, secrets.randbits(64), opened.sockets, opened.link_monitor, code_points, burst
        )
        self.regions = RegionTable(self.driver)
        self._peers: dict[tuple[Attachment, ...], Peer] = {}
        self._qps: set[int] = set()
        self.closing = False
        self.reactor = Reactor(self.driver, self._follow_links)
        self._follow_links()

    def _follow_links(self) -> None:
        for port, up in enumerate(links_up(self.planes)):
            self.driver.set_port(port, up)

    def check_open(self) -> None:
        if self.closing:
            raise ClosedError("the endpoint is closed")

    def disown(self) -> None:
        """For a forked child, which has none of the threads and must not speak for its parent.

        Any lock may have been held at the fork, so nothing may call the driver from now on.
        """
        reactor = self.reactor
        self.closing = reactor.closed = reactor.forked = True
        reactor.lock = threading.RLock()
        self.regions.forget()
        for connection in reactor.connections.values():
            connection._disown()

    def reserve(self, planes: tuple[Attachment, ...]) -> tuple[int, Mailbox, Peer]:
        """A queue pair number, a mailbox and a peer for one new connection."""
        with self.reactor.lock:
            self.check_open()
            while (qp := secrets.randbits(24)) < _FIRST_QP or qp in self._qps:
                pass
            self._qps.add(qp)
            if planes not in self._peers:
                node = self.driver.add_peer([plane.to_core() for plane in planes])
                self._peers[planes] = Peer(node, planes)
            self._peers[planes].users += 1
            return qp, Mailbox(self.driver, qp), self._peers[planes]

    def release(self, qp: int, mailbox: Mailbox, peer: Peer) -> None:
        """Gives back what `reserve` took."""
        with self.reactor.lock:
            self.driver.disconnect(qp)
            mailbox.close()
            self.reactor.connections.pop(qp, None)
            self._qps.discard(qp)
            peer.users -= 1
            if not peer.users:
                del self._peers[peer.planes]
                if not self.closing:
                    self.driver.remove_peer(peer.node)
            self.driver.wake()
