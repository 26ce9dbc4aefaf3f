"""From a frame to its UDP datagram, through the link layer, IP and any tunnel of IP in IP."""

import struct
from dataclasses import dataclass

from plait.capture.files import Frame

CE = 3  # of the two ECN bits

_ETHERNET, _COOKED, _COOKED_2 = 1, 113, 276
# By link type: where the EtherType is, if there is one, and where the link's header ends.
LINKS = {
    _ETHERNET: (12, 14),
    _COOKED: (14, 16),
    _COOKED_2: (0, 20),
    **dict.fromkeys((0, 108), (None, 4)),  # BSD loopback
    **dict.fromkeys((12, 14, 101, 228, 229), (None, 0)),  # raw IP
}
_IP_TYPES = (b"\x08\x00", b"\x86\xdd")
_VLAN_TYPES = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")

_UDP, _ROUTING, _FRAGMENT, _AUTHENTICATION = 17, 43, 44, 51
_TUNNELS = (4, 41)
_EXTENSIONS = (0, _ROUTING, _FRAGMENT, _AUTHENTICATION, 60)
_SRH = 4  # a routing type
_MOST_LAYERS = 16  # of VLAN tags, of IP headers, and of one IP header's extensions

_IPV4 = struct.Struct(">BBHHHBB2x4s4s").unpack_from
_IPV6 = struct.Struct(">IHBB16s16s").unpack_from
_UDP_HEADER = struct.Struct(">4H").unpack_from


@dataclass(slots=True)
class Datagram:
    time: int
    interface: int | bytes  # tells apart the copies of a packet that crosses the capturing host
    vlans: tuple[int, ...]
    tunnel: tuple[bytes, ...]  # each outer destination, followed by its SRH's segments
    traffic_class: int  # the outermost header's, which is the one that switches change
    flow_label: int
    hop_limit: int
    source: bytes
    destination: bytes
    source_port: int
    port: int
    checksum: int
    envelope: bytes  # the innermost IP header, and all up to the end of the UDP header
    data: bytes  # as much of the payload as was captured
    size: int  # of the payload on the wire
    stated_size: int  # by the UDP length, which a trim leaves as it was

    @property
    def has_extensions(self) -> bool:
        return len(self.source) == 16 and len(self.envelope) > 48

    def has_wrong_checksum(self) -> bool:
        """False wherever there is no telling."""
        whole = len(self.data) == self.stated_size
        if not self.checksum or not whole or self.has_extensions:
            return False
        # A ones' complement sum of 16-bit words is the remainder by 0xFFFF.
        addresses = int.from_bytes(self.source + self.destination) + _UDP
        pseudo_header = addresses + 8 + self.size
        if self.checksum % 0xFFFF in (pseudo_header % 0xFFFF, addresses % 0xFFFF):
            return False  # the sending host left the rest of the sum to its NIC
        covered = self.envelope[-8:] + self.data + bytes(self.size % 2)
        return (pseudo_header + int.from_bytes(covered)) % 0xFFFF != 0


def find_datagram(frame: Frame) -> Datagram | None:
    """None for anything but UDP, and for UDP that is cut off before its header ends."""
    time, link, index, data, wire_size = frame
    if link not in LINKS:
        return None
    type_at, at = LINKS[link]
    vlans: tuple[int, ...] = ()
    if type_at is not None:
        ether_type = data[type_at : type_at + 2]
        while ether_type in _VLAN_TYPES and len(vlans) < _MOST_LAYERS:
            vlans += (int.from_bytes(data[at : at + 2]) & 0xFFF,)
            ether_type, at = data[at + 2 : at + 4], at + 4
        if ether_type not in _IP_TYPES:
            return None
    interface = data[:12] if link in (_COOKED, _COOKED_2) else index
    try:
        return _from_ip(time, interface, vlans, data, at, wire_size)
    except (struct.error, IndexError):
        return None


def _from_ip(
    time: int, interface: int | bytes, vlans: tuple[int, ...], data: bytes, at: int, end: int
) -> Datagram | None:
    tunnel: tuple[bytes, ...] = ()
    outer_class = None
    for _ in range(_MOST_LAYERS):
        start, label = at, 0
        segments: tuple[bytes, ...] = ()
        if data[at] >> 4 == 4 and data[at] & 15 >= 5:
            first, tos, length, _, fragment, hops, protocol, source, destination = _IPV4(data, at)
            at += 4 * (first & 15)
            more, offset = fragment & 0x2000, fragment & 0x1FFF
        elif data[at] >> 4 == 6:
            first, length, protocol, hops, source, destination = _IPV6(data, at)
            tos, label, length = first >> 20 & 0xFF, first & 0xFFFFF, length and length + 40
            protocol, at, fragment, segments = _walk_extensions(data, protocol, at + 40)
            more, offset = fragment & 1, fragment >> 3
        else:
            return None
        if offset:
            return None
        if length and start + length < end:  # an offloaded frame above 64 KiB states no length
            end = start + length
        if outer_class is None:
            outer_class = tos
        if protocol == _UDP:
            break
        if protocol not in _TUNNELS:
            return None
        tunnel += (destination, *segments)
    else:
        return None

    source_port, port, length, checksum = _UDP_HEADER(data, at)
    at += 8
    stated = length - 8 if length >= 8 else end - at
    size = stated if more or stated < end - at else end - at  # a first fragment is like a snap
    if size < 0:
        return None
    return Datagram(
        time, interface, vlans, tunnel, outer_class, label, hops, source, destination, source_port,
        port, checksum, data[start:at], data[at : min(end, at + size)], size, stated,
    )  # fmt: skip


def _walk_extensions(
    data: bytes, protocol: int, at: int
) -> tuple[int, int, int, tuple[bytes, ...]]:
    """What follows IPv6's extension headers, and where; a fragment's field; an SRH's segments."""
    fragment = 0
    segments: tuple[bytes, ...] = ()
    for _ in range(_MOST_LAYERS):
        if protocol not in _EXTENSIONS:
            break
        size = 8 + data[at + 1] * (4 if protocol == _AUTHENTICATION else 8)
        if protocol == _FRAGMENT:
            fragment, size = int.from_bytes(data[at + 2 : at + 4]), 8
        elif protocol == _ROUTING and data[at + 2] == _SRH:
            last = at + 8 + 16 * data[at + 4]  # the list runs backwards
            segments = tuple(data[i : i + 16] for i in range(last, at, -16))
        protocol, at = data[at], at + size
    return protocol, at, fragment, segments
