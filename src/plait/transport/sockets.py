"""Opens and tunes an endpoint's UDP sockets, for the core to take over."""

from __future__ import annotations

import contextlib
import errno
import os
import resource
import secrets
import socket
from collections.abc import Iterable
from dataclasses import dataclass

from plait import _core
from plait.errors import ConfigError
from plait.transport.addresses import IPAddress, LocalPlane, family_of
from plait.transport.srv6 import open_tunnel

# Linux's numbers for options that Python's socket module does not name.
_UDP_NO_CHECK6_RX, UDP_SEGMENT, _UDP_GRO = 102, 103, 104
_IP_MTU_DISCOVER, _IP_MTU, _IPV6_MTU_DISCOVER, _IPV6_MTU, _NEVER_FRAGMENT = 10, 14, 23, 24, 2
_IPV6_AUTOFLOWLABEL = 70
_SO_RXQ_OVFL = 40
_RTMGRP_LINK = 1

_SOURCE_PORT_RANGES = (range(49152, 65536), range(32768, 49152))  # RoCE's own, then an overflow
_SPARE_DESCRIPTORS = 256

ANY_SOURCE_PORT = range(1)
"""A peer with only this is known by its address, unless another peer has the packet's port."""


@dataclass(frozen=True, slots=True)
class Attachment:
    """One end of one plane: it receives on `port`, and sends from a range of source ports."""

    address: IPAddress
    port: int
    first_source_port: int
    source_ports: int

    @property
    def sources(self) -> range:
        return range(self.first_source_port, self.first_source_port + self.source_ports)

    def with_any_source(self) -> Attachment:
        return Attachment(self.address, self.port, ANY_SOURCE_PORT.start, len(ANY_SOURCE_PORT))

    def is_confusable_with(self, other: Attachment) -> bool:
        """Whether a packet could come from either."""
        ours, theirs = self.sources, other.sources
        return (
            self.address == other.address and ours.start < theirs.stop and theirs.start < ours.stop
        )

    def to_core(self, routes: Iterable[IPAddress] = ()) -> _core.Attachment:
        ports = self.port, self.first_source_port, self.source_ports
        return _core.Attachment(self.address.packed, *ports, [route.packed for route in routes])


@dataclass(frozen=True, slots=True)
class OpenPlanes:
    attachments: list[Attachment]
    sockets: list[_core.PlaneSockets]
    link_monitor: int
    """A descriptor that becomes readable when any interface changes, or -1."""

    def close(self) -> None:
        """For where no driver will."""
        descriptors = {self.link_monitor}
        for plane in self.sockets:
            descriptors.update(plane.senders, (plane.receiver, plane.tunnel))
        for descriptor in descriptors - {-1}:
            os.close(descriptor)


def open_planes(
    planes: list[LocalPlane],
    *,
    udp_port: int,
    entropies: int,
    buffer: int,
    offload: bool,
    srv6: bool,
) -> OpenPlanes:
    """For each plane: a receiving socket, `entropies` sending ones, and for SRv6 a raw one."""
    with contextlib.ExitStack() as opened:
        try:
            receivers = [
                opened.enter_context(_open_receiver(plane, udp_port, buffer, offload))
                for plane in planes
            ]
            tunnels = [
                opened.enter_context(open_tunnel(plane, receiver.getsockname()[1], buffer))
                for plane, receiver in zip(planes, receivers, strict=True)
                if srv6
            ]
            for tunnel in tunnels:
                _tune_receiver(tunnel, buffer)
            senders = _open_senders(planes, entropies, buffer)
        except OSError as error:
            raise ConfigError(f"cannot open the endpoint's sockets: {error.strerror}") from None

        attachments, sockets = [], []
        for index, (plane, receiver) in enumerate(zip(planes, receivers, strict=True)):
            own = senders[index * entropies : (index + 1) * entropies]
            ports = receiver.getsockname()[1], own[0].getsockname()[1]
            attachments.append(Attachment(plane.address, *ports, entropies))
            sockets.append(_hand_over(attachments[-1], receiver, own, offload))
            sockets[-1].tunnel = tunnels[index].detach() if srv6 else -1
        return OpenPlanes(attachments, sockets, _open_link_monitor())


def _hand_over(
    local: Attachment, receiver: socket.socket, senders: list[socket.socket], offload: bool
) -> _core.PlaneSockets:
    plane = _core.PlaneSockets()
    plane.local = local.to_core()
    # The kernel reports twice the size, because it counts its own overhead too.
    plane.receive_buffer = receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2
    plane.segmentation = offload and _try_option(senders[0], socket.SOL_UDP, UDP_SEGMENT, 0)
    plane.receiver = receiver.detach()
    plane.senders = [sender.detach() for sender in senders]
    return plane


def _try_option(sock: socket.socket, level: int, option: int, value: int | bytes) -> bool:
    try:
        sock.setsockopt(level, option, value)
    except OSError:
        return False
    return True


def _new_socket(plane: LocalPlane) -> socket.socket:
    try:
        return socket.socket(family_of(plane.address), socket.SOCK_DGRAM)
    except OSError as error:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if error.errno != errno.EMFILE or soft == hard:
            raise
    wanted = 2 * soft + _SPARE_DESCRIPTORS
    limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
    return _new_socket(plane)


def _bound_socket(plane: LocalPlane, port: int, *, sending: bool) -> socket.socket:
    sock = _new_socket(plane)
    try:
        if sending and plane.by_name and plane.interface:  # unprivileged since Linux 5.7
            _try_option(sock, socket.SOL_SOCKET, socket.SO_BINDTODEVICE, plane.interface.encode())
        sock.bind((str(plane.address), port))
    except OSError:
        sock.close()
        raise
    return sock


def _open_receiver(plane: LocalPlane, port: int, buffer: int, offload: bool) -> socket.socket:
    try:
        sock = _bound_socket(plane, port, sending=False)
    except OSError as error:
        if error.errno == errno.EADDRNOTAVAIL:
            raise ConfigError(f"{plane.address} is not an address of this host") from None
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(f"UDP port {port} on {plane.address} is in use") from None
        raise
    _tune_receiver(sock, buffer)
    if plane.address.version == 6:
        _try_option(sock, socket.SOL_UDP, _UDP_NO_CHECK6_RX, 1)  # MRC sends checksum 0
    if offload:
        _try_option(sock, socket.SOL_UDP, _UDP_GRO, 1)
    return sock


def _tune_receiver(sock: socket.socket, buffer: int) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer)
    _try_option(sock, socket.SOL_SOCKET, _SO_RXQ_OVFL, 1)
    if sock.family == socket.AF_INET:
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_RECVTOS, 1)
    else:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVTCLASS, 1)


def _open_sender(plane: LocalPlane, port: int, buffer: int) -> socket.socket:
    sock = _bound_socket(plane, port, sending=True)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, buffer)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 0)  # nobody reads it
    # The iCRC covers the IPv4 ID, which is predictable only with don't-fragment set.
    if plane.address.version == 4:
        sock.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _NEVER_FRAGMENT)
    else:
        sock.setsockopt(socket.IPPROTO_IPV6, _IPV6_MTU_DISCOVER, _NEVER_FRAGMENT)
        _try_option(sock, socket.IPPROTO_IPV6, _IPV6_AUTOFLOWLABEL, 0)
    return sock


def _open_senders(planes: list[LocalPlane], entropies: int, buffer: int) -> list[socket.socket]:
    """Binds one unbroken range of source ports, so that a peer can know us by two numbers."""
    owners = [plane for plane in planes for _ in range(entropies)]
    for ports in _SOURCE_PORT_RANGES:
        starts = list(range(ports.start, ports.stop - len(owners) + 1, len(owners)))
        secrets.SystemRandom().shuffle(starts)
        for start in starts:
            with contextlib.ExitStack() as opened:
                try:
                    senders = [
                        opened.enter_context(_open_sender(plane, port, buffer))
                        for port, plane in enumerate(owners, start)
                    ]
                except OSError as error:
                    if error.errno == errno.EADDRINUSE:
                        continue
                    raise
                opened.pop_all()
                return senders
    raise ConfigError(f"no {len(owners)} UDP ports in a row are free: use fewer entropies")


def _open_link_monitor() -> int:
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as sock:
            sock.bind((0, _RTMGRP_LINK))
            return sock.detach()
    except OSError:  # some sandboxes have no netlink; silence finds a dead link too
        return -1


def route_mtu(plane: LocalPlane, peer: IPAddress) -> int | None:
    """The MTU of this host's route to the peer, or None if there is no route just now."""
    option = (socket.IPPROTO_IP, _IP_MTU) if peer.version == 4 else (socket.IPPROTO_IPV6, _IPV6_MTU)
    try:
        with _bound_socket(plane, 0, sending=True) as sock:
            sock.connect((str(peer), 9))  # sends nothing
            return sock.getsockopt(*option)
    except OSError:
        return None
