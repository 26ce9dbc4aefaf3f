"""Snapshots of an endpoint's and a connection's counters."""

from collections.abc import Iterable
from dataclasses import dataclass

from plait import _core
from plait.transport.sockets import Attachment


@dataclass(frozen=True, slots=True)
class PlaneStats:
    """What one connection has sent on one plane, and how the plane is doing."""

    local: str
    remote: str
    up: bool
    packets: int
    """Data packets, retransmissions included."""
    retransmits: int
    payload_bytes: int
    rtt_us: float
    window_bytes: int
    """Under profile ``spec`` all planes share one window, and each shows it."""
    good_paths: int
    """Entropy values in use. The rest are assumed bad, denied, or skipped for one turn."""
    bad_paths: int


@dataclass(frozen=True, slots=True)
class ConnectionStats:
    planes: tuple[PlaneStats, ...]
    timeouts: int
    probes: int
    nacks: int
    packets_received: int
    duplicates_received: int

    @property
    def packets(self) -> int:
        return sum(plane.packets for plane in self.planes)

    @property
    def retransmits(self) -> int:
        return sum(plane.retransmits for plane in self.planes)


@dataclass(frozen=True, slots=True)
class PortStats:
    """All the packets of one plane's sockets, of any kind and for any peer."""

    address: str
    udp_port: int
    packets_sent: int
    packets_received: int
    send_errors: int
    """Packets that the kernel refused."""
    overflows: int
    """Datagrams that found the receive buffer full."""
    injected_drops: int


@dataclass(frozen=True, slots=True)
class EndpointStats:
    planes: tuple[PortStats, ...]
    malformed: int
    """Datagrams dropped because they were too short, or of another version."""
    corrupt: int
    """Datagrams dropped because their CRC was wrong."""
    stale: int
    """Datagrams dropped because their connection had ended, or they were outside its window."""
    foreign: int
    """Datagrams dropped because they did not come from the connection's peer."""


def connection_stats(
    raw: _core.ConnectionStats, ours: Iterable[Attachment], theirs: Iterable[Attachment]
) -> ConnectionStats:
    planes = tuple(
        PlaneStats(
            local=str(local.address),
            remote=str(remote.address),
            up=plane.up,
            packets=plane.packets,
            retransmits=plane.retransmits,
            payload_bytes=plane.bytes,
            rtt_us=plane.rtt / 1000,
            window_bytes=plane.window,
            good_paths=plane.good,
            bad_paths=plane.bad,
        )
        for plane, local, remote in zip(raw.planes, ours, theirs, strict=False)
    )
    return ConnectionStats(
        planes, raw.timeouts, raw.probes, raw.nacks, raw.packets_received, raw.duplicates
    )
