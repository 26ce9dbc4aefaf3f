"""The SRv6 carrier's part in Python: the table of paths, and the raw socket (MRC §9.4)."""

from __future__ import annotations

import ctypes
import json
import os
import socket
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from ipaddress import IPv6Address
from typing import Any

from plait.errors import ConfigError
from plait.text import StrPath, check_version, read_json, suggest
from plait.transport.addresses import IPAddress, LocalPlane

VERSION = 1
OUTER_HEADER = 40
VARIABLE = "PLAIT_SRV6"

Paths = Mapping[Any, Iterable[Any]]
"""For a peer's address on a plane, the outer address of each path to it."""

_KEYS = ("version", "dscp", "paths")
_IPV6_HDRINCL, _SO_ATTACH_FILTER = 36, 26
_INNER_PORT_OFFSET = 42


@dataclass(frozen=True)
class Routes:
    paths: Mapping[IPAddress, tuple[IPv6Address, ...]]
    dscp: Mapping[str, int] = field(default_factory=dict)

    def to_json(self) -> str:
        paths = {str(peer): list(map(str, outer)) for peer, outer in self.paths.items()}
        return json.dumps({"version": VERSION, "dscp": self.dscp, "paths": paths}, indent=1) + "\n"


def read_routes(given: Paths | StrPath | None) -> Routes | None:
    if isinstance(given, Mapping):
        return Routes(_checked(given))
    if not (path := given or os.environ.get(VARIABLE)):
        return None
    data = read_json(path, any_case=True)
    try:
        return _from_json(data if isinstance(data, dict) else {})
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _from_json(data: dict[str, Any]) -> Routes:
    check_version(data.get("version"), VERSION, "SRv6 paths")
    if not isinstance(data.get("paths"), dict):
        raise ConfigError('expected an object with "paths"')
    for key in data:
        if key not in _KEYS:
            raise ConfigError(f"{key!r:.60} is an unknown key{suggest(key, _KEYS)}")
    if not isinstance(dscp := data.get("dscp", {}), dict):
        raise ConfigError('"dscp" must be an object')
    return Routes(_checked(data["paths"]), dscp)


def _checked(paths: Paths) -> dict[IPAddress, tuple[IPv6Address, ...]]:
    def address(text: object) -> IPv6Address:
        try:
            return IPv6Address(str(text).strip())
        except ValueError:
            raise ConfigError(f"{text!r:.60} in the SRv6 paths is not an IPv6 address") from None

    def listed(outer: object) -> Iterable[object]:
        return outer if isinstance(outer, Iterable) and not isinstance(outer, str) else [outer]

    checked: dict[IPAddress, tuple[IPv6Address, ...]] = {}
    for written, outer in paths.items():
        if (peer := address(written)) in checked:
            raise ConfigError(f"{peer} is in the SRv6 paths twice")
        checked[peer] = tuple(map(address, listed(outer)))
    return checked


def open_tunnel(plane: LocalPlane, udp_port: int, buffer: int) -> socket.socket:
    """Sends whole packets, and receives what comes inside an outer header for that port."""
    if plane.address.version != 6 or not plane.interface:
        raise ConfigError(f"SRv6 needs an interface's IPv6 address, and {plane.address} is none")
    try:
        sock = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_IPV6)
    except PermissionError:
        raise ConfigError("SRv6 needs a raw socket: run as root, or with CAP_NET_RAW") from None
    try:
        sock.setsockopt(socket.IPPROTO_IPV6, _IPV6_HDRINCL, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, plane.interface.encode())
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, buffer)
        _admit_only(sock, udp_port)
    except OSError:
        sock.close()
        raise
    return sock


def _admit_only(sock: socket.socket, udp_port: int) -> None:
    """Or the packets of the host's other endpoints would fill its buffer."""
    load_half, jump_if_equal, keep_bytes = 0x28, 0x15, 0x06  # classic BPF
    program = [
        (load_half, 0, 0, _INNER_PORT_OFFSET),
        (jump_if_equal, 0, 1, udp_port),
        (keep_bytes, 0, 0, 0xFFFF),
        (keep_bytes, 0, 0, 0),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    sock.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, header)
