"""All that differs between an endpoint on sockets and one in the simulator."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING

from plait import _core

if TYPE_CHECKING:
    from ipaddress import IPv6Address

    from plait.transport.faults import Faults
    from plait.transport.reactor import Reactor
    from plait.transport.sockets import Attachment
    from plait.transport.stats import PortStats
    from plait.transport.survey import Finding


@dataclass(slots=True)
class Peer:
    """Another endpoint. Several connections may lead to it."""

    node: int
    planes: tuple[Attachment, ...]
    users: int = 0
    findings: Sequence[Finding] = ()
    """Of the latest survey."""
    surveyed_at: float = -math.inf


class Medium(ABC):
    """A driver with its clock and its random source."""

    driver: _core.Host
    attachments: list[Attachment]
    random: Random
    receive_buffer: int
    """Bytes that each port can queue; 0 if that is not known."""
    now: Callable[[], float]
    """Seconds, on the driver's clock."""
    clock: str
    """Names that clock. Times can be compared between endpoints that give the same name."""
    wait: Callable[[int, int], None]
    """Makes progress for at most so many nanoseconds (the second), or until the driver has had
    more events than the first."""
    longest_wait: float
    """The most seconds to ask of `wait`."""

    @abstractmethod
    def start(self, reactor: Reactor) -> None:
        """From now on, has the reactor dispatch the events that nobody is waiting for."""

    @abstractmethod
    def stop(self) -> None:
        """Ends every connection, so that each write is reported, and has the reactor finish."""

    @abstractmethod
    def offload(self, job: Callable[[], None]) -> None:
        """Runs a user's code where it cannot hold up the endpoint."""

    @abstractmethod
    def add_peer(self, planes: tuple[Attachment, ...]) -> int:
        """Returns its node."""

    @abstractmethod
    def remove_peer(self, node: int) -> None: ...

    @abstractmethod
    def survey(self, peer: Peer, timeout: float) -> list[Finding]:
        """What each plane to the peer carries, and how soon."""

    @abstractmethod
    def inject(self, faults: Faults) -> None: ...

    @abstractmethod
    def port_stats(self, port: int) -> PortStats: ...

    def source_ports(self, port: int) -> range:
        """One for each entropy value."""
        return self.attachments[port].sources

    def routes_to(self, peer: Attachment) -> Sequence[IPv6Address]:
        """Outer addresses, of which a packet's source port picks one."""
        return ()

    def follow_links(self) -> None:  # noqa: B027
        """Tells the driver which ports are up, if it cannot see that for itself."""

    def disown(self) -> None:  # noqa: B027
        """In a forked child: lets go of what the parent may want back."""

    def check_hope(self, since: float) -> None:  # noqa: B027
        """Raises if it can tell that a wait without a timeout, begun at `since`, will not end."""
