"""A process's presence on the fabric."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from plait import _core
from plait.errors import ConfigError
from plait.profiles import AnyProfile, resolve_profile
from plait.profiles.values import check_range
from plait.text import StrPath
from plait.transport import addresses, by_hand
from plait.transport.addresses import HostPort, IPAddress
from plait.transport.channels import Store, StoreChannel, TcpChannel, require_token
from plait.transport.connection import IMMEDIATE_CREDITS, Connection, close_all
from plait.transport.faults import Faults, fault_settings
from plait.transport.handshake import establish
from plait.transport.lifetime import open_endpoints
from plait.transport.listener import Listener
from plait.transport.reactor import seconds
from plait.transport.recording import check_snaplen
from plait.transport.regions import ACCESS, Region
from plait.transport.sockets import open_planes
from plait.transport.srv6 import Paths, read_routes
from plait.transport.station import Station
from plait.transport.stats import EndpointStats, metaroce_stats
from plait.transport.udp import Udp

MAX_ENTROPIES = 256
_DAY = 86_400


def check_timeout(timeout: float) -> None:
    check_range("timeout", timeout, 0.01, _DAY)


class Endpoint:
    """One address on each plane, shared by any number of connections and threads.

    Args:
        planes: Local addresses or interfaces, paired with a peer's by position.
        protocol: ``"mrc"`` or ``"metaroce"``.
        profile: ``"host"``, ``"spec"`` or the protocol's `Profile` or `MetaRoceProfile`.
        token: The secret that peers must share. The default is ``PLAIT_TOKEN``. Set-up on
            anything but loopback needs one.
        timeout: Seconds within which a silent peer is given up, and set-up must end.
        faults: Faults to inject, for tests.
        udp_port: The port that packets come to. By default any free one.
        entropies: Source ports, over all planes. Each is one path through a hashing fabric.
        burst: The most packets to send on one path in a row. 1 sprays packet by packet.
        socket_buffer: Bytes to ask for. The kernel grants at most ``net.core.rmem_max``.
        offload: Whether to use UDP segmentation and receive offload where the kernel has them.
        dscp: Code points by traffic class, such as ``{"control": 48}``. All are 0 by default.
        pcap: A file in which to capture the packets that this endpoint sends and receives.
        snaplen: The most bytes to capture of each packet. By default all.
        srv6: For each address of a peer, the outer addresses of the paths to it; or a file of them.
            The default is ``PLAIT_SRV6``, or else plain UDP.
    """

    def __init__(
        self,
        planes: str | Iterable[str] = "127.0.0.1",
        *,
        protocol: str = "mrc",
        profile: str | AnyProfile = "host",
        token: str | None = None,
        timeout: float = 10,
        faults: Faults | None = None,
        udp_port: int = 0,
        entropies: int = MAX_ENTROPIES,
        burst: int = 60,
        socket_buffer: int = 8 << 20,
        offload: bool = True,
        dscp: Mapping[str, int] | None = None,
        pcap: StrPath | None = None,
        snaplen: int | None = None,
        srv6: Paths | StrPath | None = None,
    ) -> None:
        if not hasattr(_core, "UdpDriver"):
            raise ConfigError("endpoints need Linux")
        profile, local = resolve_profile(profile, protocol), addresses.resolve_planes(planes)
        check_timeout(timeout)
        check_range("udp_port", udp_port, 0, 65535)
        check_range("entropies", entropies, len(local), MAX_ENTROPIES)
        check_range("burst", burst, 1, 64)
        check_range("socket_buffer", socket_buffer, 16 << 10, 1 << 30)
        check_snaplen(pcap, snaplen)
        routes = read_routes(srv6)
        dscp = _complete_dscp(dscp or (routes.dscp if routes else {}))
        injected = fault_settings(faults or Faults(), len(local))

        self._token = token or os.environ.get("PLAIT_TOKEN") or None
        opened = open_planes(
            local,
            udp_port=udp_port,
            entropies=entropies // len(local),
            buffer=socket_buffer,
            offload=offload,
            srv6=routes is not None,
        )
        medium = Udp(
            local,
            opened,
            profile=profile,
            timeout=timeout,
            burst=burst,
            dscp=dscp,
            routes=routes,
        )
        medium.driver.set_faults(injected)
        self._attach(Station(medium, protocol=protocol, profile=profile, timeout=timeout))
        open_endpoints.add(self)
        if pcap is not None:  # last, so that no other mistake costs the file's old contents
            with contextlib.ExitStack() as on_error:
                on_error.push(self)
                medium.record(pcap, snaplen)
                on_error.pop_all()

    def _attach(self, station: Station) -> None:
        self._station = station
        self._listeners: list[Listener] = []

    @property
    def protocol(self) -> str:
        return self._station.protocol

    @property
    def planes(self) -> tuple[str, ...]:
        """This endpoint's address on each plane."""
        return tuple(str(plane.address) for plane in self._station.attachments)

    def register(
        self,
        buffer: Any,
        name: str | None = None,
        *,
        access: str | Iterable[str] = tuple(ACCESS),
        key: int | None = None,
    ) -> Region:
        """Lets peers use `buffer`. With a name, they can find it by `Connection.region`.

        Args:
            access: Some of ``"write"``, ``"read"`` and ``"atomic"``. With only ``"read"`` the
                buffer may be read-only. Atomics work only if it starts at a multiple of 8 bytes.
            key: The R_Key, for set-up by hand. By default, one that nobody can guess.
        """
        with self._station.reactor.lock:
            self._station.check_open()
            return self._station.regions.add(buffer, name, access, key)

    def listen(self, address: int | str | HostPort = 0) -> Listener:
        """Listens for set-up on a TCP port: of the given host, or else of every plane."""
        host, port = addresses.split_host_port(address)
        own = list(dict.fromkeys(plane.address for plane in self._station.attachments))
        where = addresses.resolve_host(host)[:1] if host else own
        self._require_token(where)
        with self._station.reactor.lock:  # or a `close` on another thread could overlook it
            self._station.check_open()
            listener = Listener(self._station, where, port, self._token, self._listeners.remove)
            self._listeners.append(listener)
        return listener

    def connect(self, address: int | str | HostPort, timeout: float | None = None) -> Connection:
        """Connects to a listening peer, retrying for `timeout` (by default, the endpoint's)."""
        self._station.check_open()
        host, port = addresses.split_host_port(address)
        host = host or self.planes[0]
        where = addresses.resolve_host(host)
        self._require_token(where)
        channel = TcpChannel(addresses.join_host_port(host, port), self._setup_timeout(timeout))
        channel.check_wanted = self._station.check_open
        with contextlib.closing(channel), channel.blame():
            channel.dial(where, port)
            channel.authenticate(self._token, listening=False)
            return establish(self._station, channel)

    def meet(self, store: Store, name: str, peer: str, timeout: float | None = None) -> Connection:
        """Connects through a store instead of TCP. The peer calls this with the names swapped.

        A pair of names serves once. Whoever can read the store can write to this endpoint's
        regions, so the store takes the token's place.
        """
        self._station.check_open()
        if name == peer:
            raise ConfigError(f"the two ends need different names, and both are {name!r}")
        channel = StoreChannel(store, name, peer, self._setup_timeout(timeout))
        channel.check_wanted = self._station.check_open
        with channel.blame():
            return establish(self._station, channel)

    def attach(
        self,
        addresses: str | Iterable[str],
        *,
        qp: int,
        peer_qp: int,
        psn: int = 0,
        peer_psn: int = 0,
        udp_port: int | Sequence[int] | None = None,
        source_ports: range | Sequence[range] | None = None,
        pmtu: int = 4096,
        tags: by_hand.Tags | None = None,
        immediates: int | None = IMMEDIATE_CREDITS,
        rtt_us: float = 200,
        **peer_limits: int,
    ) -> Connection:
        """Sets up a connection by hand, with no exchange, so the peer can be any implementation.

        Args:
            addresses: The peer's, for each plane in use.
            qp: This end's queue pair number.
            psn: The first that this end sends. On MetaRoCE it is ``CSN << 16 | MSN``.
            udp_port: The peer's, or one for each plane. By default, the protocol's own.
            source_ports: Those that the peer sends from, or a range for each plane. By default any.
            tags: Those that exist (by default all), or a dict of each one's ``(psn, peer_psn)``.
            immediates: How many may wait to be taken. With None, each consumes a `recv`.
            rtt_us: A guess, which serves until the first measurement.
            peer_limits: For MetaRoCE, `peer_flows`, `peer_max_reads`, `peer_max_messages` and
                `peer_send_last`. For MRC, `peer_mpr`, `peer_max_wimm`, `peer_dynamic_mpr` and
                `peer_service_time`.
        """
        station = self._station
        planes = by_hand.peer_planes(station, self._find_peer(addresses), udp_port, source_ports)
        setup = by_hand.describe(
            station,
            qps=(qp, peer_qp),
            psns=(psn, peer_psn),
            pmtu=pmtu,
            tags=tags,
            limits=peer_limits,
        )
        return by_hand.attach(station, planes, setup, rtt_us=rtt_us, immediates=immediates)

    def inject(self, faults: Faults) -> None:
        """Replaces the injected faults. ``Faults()`` heals the network."""
        with self._station.reactor.lock:
            self._station.check_open()
            self._station.medium.inject(faults)

    def stats(self) -> EndpointStats:
        station = self._station
        with station.reactor.lock:
            station.check_open()
            planes = tuple(map(station.medium.port_stats, range(len(station.attachments))))
            drops = station.driver.drops()
            metaroce = metaroce_stats(station.driver) if station.dialect.has_verbs else None
        return EndpointStats(
            planes, drops.malformed, drops.corrupt, drops.stale, drops.foreign, metaroce
        )

    def close(self, timeout: float | None = 10) -> None:
        """Closes every listener, connection and region. Requests get `timeout` to finish.

        If several threads call it, the first to run out of time ends the wait for all.
        """
        station, limit = self._station, seconds(timeout)
        with station.reactor.lock:
            if station.reactor.closed:
                return
            station.closing = True
            connections = list(station.reactor.connections.values())
        with contextlib.ExitStack() as last:  # these run even if Ctrl-C ends the wait
            last.callback(open_endpoints.discard, self)
            last.callback(station.stop)
            for listener in list(self._listeners):
                last.callback(listener.close)
            for close in list(station.before_closing):
                close(limit)
            close_all(connections, limit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close(0) if error_type else self.close()

    def __repr__(self) -> str:
        return f"<Endpoint {', '.join(self.planes)}{', closed' if self._station.closing else ''}>"

    def _find_peer(self, given: str | Iterable[str]) -> list[IPAddress]:
        return addresses.parse_peer(given)

    def _setup_timeout(self, timeout: float | None) -> float:
        return self._station.timeout if timeout is None else min(seconds(timeout), _DAY)

    def _require_token(self, setup: list[IPAddress]) -> None:
        require_token(self._token, (*setup, *(p.address for p in self._station.attachments)))


def _complete_dscp(given: Mapping[str, int]) -> dict[str, int]:
    """A class that is not given looks like plain data, so that nothing reads as trimmed."""
    names = list(_core.TrafficClass.__members__)
    for name, value in given.items():
        if name not in names:
            raise ConfigError(f"unknown traffic class {name!r}: choose from {', '.join(names)}")
        check_range(f"the DSCP of {name}", value, 0, 63)
    plain = given.get("no_trim", 0)
    trimmable = given.get("trimmable", plain)
    return dict.fromkeys(names, plain) | {"trimmable_retransmission": trimmable} | dict(given)
