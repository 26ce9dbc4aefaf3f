"""This host's addresses and interfaces, and ``HOST:PORT`` as people write it."""

import ipaddress
import socket
from collections.abc import Iterable
from dataclasses import dataclass

import psutil

from plait import _core
from plait.errors import ConfigError

IPAddress = ipaddress.IPv4Address | ipaddress.IPv6Address
HostPort = tuple[str, int]


@dataclass(frozen=True, slots=True)
class LocalPlane:
    address: IPAddress
    interface: str | None
    """The interface that has the address, if one is listed with it."""
    by_name: bool
    """The user named the interface, so packets must leave through it whatever the routes say."""


def family_of(address: IPAddress) -> socket.AddressFamily:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6


def interface_addresses() -> dict[str, list[IPAddress]]:
    """Each interface's addresses, IPv4 first. Link-local IPv6 is of no use between hosts."""
    table: dict[str, list[IPAddress]] = {name: [] for _, name in socket.if_nameindex()}
    for name, entries in psutil.net_if_addrs().items():
        families = (socket.AF_INET, socket.AF_INET6)
        found = [ipaddress.ip_address(e.address) for e in entries if e.family in families]
        usable = [a for a in found if a.version == 4 or not a.is_link_local]
        table[name] = sorted(usable, key=lambda address: address.version)
    return table


def resolve_planes(names: str | Iterable[str]) -> list[LocalPlane]:
    """Planes from addresses and interface names, as a list or joined by commas."""
    listed = names.split(",") if isinstance(names, str) else [str(name) for name in names]
    if not 1 <= len(listed) <= _core.MAX_PLANES:
        raise ConfigError(f"an endpoint needs 1 to {_core.MAX_PLANES} planes, not {len(listed)}")
    interfaces = interface_addresses()
    return [_resolve_plane(name.strip(), interfaces) for name in listed]


def _resolve_plane(name: str, interfaces: dict[str, list[IPAddress]]) -> LocalPlane:
    if name in interfaces:
        if not interfaces[name]:
            raise ConfigError(f"interface {name!r} has no IP address")
        return LocalPlane(interfaces[name][0], name, by_name=True)
    try:
        address = ipaddress.ip_address("127.0.0.1" if name == "localhost" else name.strip("[]"))
    except ValueError:
        known = ", ".join(interfaces)
        raise ConfigError(f"no interface or address {name!r}: this host has {known}") from None
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    if not can_be_plane(address):
        raise ConfigError(f"{name!r} cannot be a plane: give an interface or one of its addresses")
    owner = next((key for key, owned in interfaces.items() if address in owned), None)
    return LocalPlane(address, owner, by_name=False)


def parse_peer(addresses: str | Iterable[str]) -> list[IPAddress]:
    """A peer's address on each plane, as a list or joined by commas."""
    found = []
    for text in addresses.split(",") if isinstance(addresses, str) else map(str, addresses):
        try:
            address = ipaddress.ip_address(text.strip().strip("[]"))
        except ValueError:
            raise ConfigError(f"{text!r} is not an IP address") from None
        if not can_be_plane(address):
            raise ConfigError(f"{text!r} cannot be a peer's address")
        found.append(address)
    return found


def can_be_plane(address: IPAddress) -> bool:
    link_local = address.version == 6 and (address.is_link_local or address.scope_id)
    return not (address.is_unspecified or address.is_multicast or link_local)


def links_up(planes: Iterable[LocalPlane]) -> list[bool]:
    """Whether each plane's interface has a carrier."""
    status = psutil.net_if_stats()
    return [
        plane.interface is None or (plane.interface in status and status[plane.interface].isup)
        for plane in planes
    ]


def interface_mtu(plane: LocalPlane) -> int | None:
    status = psutil.net_if_stats().get(plane.interface or "")
    return status.mtu if status else None


def split_host_port(where: int | str | HostPort) -> tuple[str | None, int]:
    """Accepts ``7470``, ``"7470"``, ``"node2:7470"``, ``"[fd00::2]:7470"`` or a pair."""
    if isinstance(where, tuple) and len(where) == 2:
        host, port = str(where[0]), str(where[1])
    else:
        host, _, port = str(where).strip().rpartition(":")
        if ":" in host and not host.startswith("["):
            raise ConfigError(f"{where!r} is ambiguous: write an IPv6 address as [ADDRESS]:PORT")
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise ConfigError(f"{where!r} has no port from 0 to 65535: write it as HOST:PORT")
    return host.strip("[]") or None, int(port)


def join_host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def resolve_host(host: str) -> list[IPAddress]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot find host {host!r}: {error.args[-1]}") from None
    addresses = dict.fromkeys(ipaddress.ip_address(entry[4][0]) for entry in found)
    return sorted(addresses, key=lambda address: address.version)


def source_address_for(host: str) -> IPAddress:
    """The local address that the routing table would use to reach `host`."""
    target = resolve_host(host)[0]
    with socket.socket(family_of(target), socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((str(target), 9))  # sends nothing
        except OSError as error:
            raise ConfigError(f"no route to {host}: {error.strerror}") from None
        return ipaddress.ip_address(probe.getsockname()[0])
