"""What Linux tells any user of its links, as it tells ``ip`` and ``ethtool``."""

import ctypes
import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from plait.doctor.machine import Offload

# From linux/rtnetlink.h and linux/if_link.h.
_RTM_NEWLINK, _RTM_GETLINK, _NLM_F_REQUEST = 16, 18, 1
_IFLA_LINKINFO, _IFLA_MAX_MTU, _IFLA_INFO_KIND, _TYPE_MASK = 18, 51, 1, 0x3FFF
_REQUEST = struct.Struct("=IHH8x4xi8x")  # nlmsghdr, then ifinfomsg; a reply starts alike
_ATTRIBUTE = struct.Struct("=HH")

# From linux/ethtool.h.
_SIOCETHTOOL, _GSTRINGS, _GSSET_INFO, _GFEATURES = 0x8946, 0x1B, 0x37, 0x3A
_FEATURE_SET, _NAME_BYTES = 4, 32
_BLOCK = struct.Struct("=4I")  # of 32 features: changeable, requested, active, never changed

_FEATURES = {  # any one of each will do
    "udp_segmentation": ("tx-udp-segmentation",),
    "gro": ("rx-gro",),
    "tx_checksum": ("tx-checksum-ip-generic", "tx-checksum-ipv4"),
    "rx_checksum": ("rx-checksum",),
    "scatter_gather": ("tx-scatter-gather",),
}


class Link(NamedTuple):
    max_mtu: int | None = None
    kind: str | None = None


def read_link(name: str) -> Link:
    request = _REQUEST.pack(
        _REQUEST.size, _RTM_GETLINK, _NLM_F_REQUEST, socket.if_nametoindex(name)
    )
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.settimeout(1)
        kernel.send(request)
        reply = kernel.recv(1 << 16)
    if len(reply) < _REQUEST.size or _REQUEST.unpack_from(reply)[1] != _RTM_NEWLINK:
        raise OSError("netlink refused")
    found = dict(_attributes(reply[_REQUEST.size :]))
    (max_mtu,) = struct.unpack("=I", found.get(_IFLA_MAX_MTU, bytes(4)))
    kind = dict(_attributes(found.get(_IFLA_LINKINFO, b""))).get(_IFLA_INFO_KIND, b"")
    return Link(max_mtu or None, _text(kind) or None)


def _attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    while len(data) >= _ATTRIBUTE.size:
        length, kind = _ATTRIBUTE.unpack_from(data)
        yield kind & _TYPE_MASK, data[_ATTRIBUTE.size : length]
        data = data[max(_ATTRIBUTE.size, length + -length % 4) :]


def read_offloads(name: str) -> dict[str, Offload]:
    sets = _ethtool(name, struct.pack("=IIQ", _GSSET_INFO, 0, 1 << _FEATURE_SET), 4)
    (count,) = struct.unpack("=I", sets)
    names = _ethtool(name, struct.pack("=III", _GSTRINGS, _FEATURE_SET, count), count * _NAME_BYTES)
    blocks = -(-count // 32)
    states = _ethtool(name, struct.pack("=II", _GFEATURES, blocks), blocks * _BLOCK.size)
    return parse_offloads(names, states)


def parse_offloads(names: bytes, states: bytes) -> dict[str, Offload]:
    blocks = list(_BLOCK.iter_unpack(states))
    on, off = set(), set()
    for index, (name,) in enumerate(struct.iter_unpack(f"{_NAME_BYTES}s", names)):
        changeable, _, active, _ = (word >> index % 32 & 1 for word in blocks[index // 32])
        if active:
            on.add(_text(name))
        elif changeable:
            off.add(_text(name))

    def best(features: tuple[str, ...]) -> Offload:
        found = [Offload("on", feature) for feature in features if feature in on]
        found += [Offload("off", feature) for feature in features if feature in off]
        return found[0] if found else Offload("absent", features[0])

    return {offload: best(features) for offload, features in _FEATURES.items()}


def _ethtool(name: str, command: bytes, room: int) -> bytes:
    """The kernel writes its answer after the command."""
    data = ctypes.create_string_buffer(command, len(command) + room)
    request = struct.pack("16sP24x", os.fsencode(name), ctypes.addressof(data))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        fcntl.ioctl(sock, _SIOCETHTOOL, request)
    return data.raw[len(command) :]


def _text(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode(errors="replace")
