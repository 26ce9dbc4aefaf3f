"""An MRC 1.0 codec that shares nothing with the engine's, so that each checks the other."""

import struct
import zlib
from enum import IntEnum
from types import SimpleNamespace

ROCE_PORT = 4791
PSNS = 1 << 24
ENDPOINT_QP = 2
TICK = 128  # nanoseconds in a timestamp's unit


class Op(IntEnum):
    FIRST = 0xC6
    MIDDLE = 0xC7
    LAST = 0xC8
    LAST_IMMEDIATE = 0xC9
    ONLY = 0xCA
    ONLY_IMMEDIATE = 0xCB
    ACK = 0xD1
    REQUEST = 0xD8
    RESPONSE = 0xD9
    SACK = 0xDC
    NACK = 0xDD
    PROBE = 0xDE


class Reason(IntEnum):
    TRIMMED = 0x01
    TRIMMED_LASTHOP = 0x02
    NO_BITMAP = 0x06
    NO_PKT_BUFFER = 0x07
    NO_RESOURCE = 0x0A
    PSN_OOR_WINDOW = 0x0B
    UNEXP_EVENT = 0x19


class Syndrome(IntEnum):
    ACK = 0x1F
    INVALID_REQUEST = 0x61
    REMOTE_ACCESS = 0x62
    REMOTE_OPERATION = 0x63


WRITES = range(Op.FIRST, Op.ONLY_IMMEDIATE + 1)
PORT_STATUS, EV_PROBE = 0, 1

# Each field's name and bits, from the top. A field with no name is reserved.
BTH = "opcode:8 :2 pad:2 version:4 pkey:16 :8 qp:24 ar:1 :1 rtx:1 ts:1 :4 psn:24"
METH = "rqmsn:16 msn:16"
TSETH = "timestamp:16 tsr:1 :11 ftype:4"
RETH = "address:64 key:32 length:32"
IMMDT = "immediate:32"
AETH = "syndrome:8 msn:24"
SETH = (
    ":9 m:2 :3 pr:1 :1 ack_psn_offset:16 entropy:32 spdcid:16 dpdcid:16 :8 cack_psn:24"
    " cc_type:4 :4 mpr:8 sack_offset:16 bitmap:64"
)
CC_STATE = "timestamp:16 :1 ooo_count:15 restore:1 penalty:7 rcvd_bytes:24"
NETH = (
    ":16 reason:8 vendor_info:8 entropy:32 spdcid:16 dpdcid:16 :8 nack_psn:24"
    " cc_type:4 :12 timestamp:16"
)
PETH = f":24 vendor_info:8 probe_id:16 :16 spdcid:16 dpdcid:16 {TSETH}"
ERTH = f":14 op:2 :8 vendor_info:8 port_mask:32 :32 {TSETH}"
EETH = ":12 op:2 :210 timestamp:16 :48"

SIGNED = {"ack_psn_offset", "sack_offset"}
CONTROL_HEADERS = {
    Op.ACK: AETH,
    Op.REQUEST: ERTH,
    Op.RESPONSE: EETH,
    Op.SACK: f"{SETH} {CC_STATE}",
    Op.NACK: NETH,
    Op.PROBE: PETH,
}


def fields(layout):
    return [(name, int(bits)) for name, bits in (field.split(":") for field in layout.split())]


def layout_of(opcode, ts=0):
    if opcode not in WRITES:
        return f"{BTH} {CONTROL_HEADERS.get(opcode, '')}"
    immediate = opcode in (Op.LAST_IMMEDIATE, Op.ONLY_IMMEDIATE)
    return " ".join((BTH, METH, TSETH * ts, RETH, IMMDT * immediate))


class Packet(SimpleNamespace):
    """Header fields by name, and `payload`. Fields that are left out go on the wire as 0."""

    def __init__(self, opcode, payload=b"", **values):
        super().__init__(opcode=opcode, payload=payload, **values)

    def __getitem__(self, names):
        """`packet["psn rtx"]` is `(packet.psn, packet.rtx)`."""
        return tuple(getattr(self, name) for name in names.split())

    @property
    def reported(self):
        """The PSNs above cack_psn that a SACK's bitmap has set."""
        offsets = (self.sack_offset + i for i in range(64) if self.bitmap >> i & 1)
        return [(self.cack_psn + offset) % PSNS for offset in offsets if offset > 0]


def icrc(source, destination, source_port, body, ip_id=0):
    """`body` runs from the BTH to the end of the pad, and the addresses are packed."""
    length = 8 + len(body) + 4
    if len(source) == 4:
        ip = struct.pack(">BBHHHBBH", 0x45, 0xFF, 20 + length, ip_id, 0x4000, 0xFF, 17, 0xFFFF)
    else:
        ip = struct.pack(">IHBB", 0x6FFF_FFFF, length, 17, 0xFF)
    udp = struct.pack(">HHHH", source_port, ROCE_PORT, length, 0xFFFF)
    covered = b"\xff" * 8 + ip + source + destination + udp + body[:4] + b"\xff" + body[5:]
    return zlib.crc32(covered).to_bytes(4, "little")


def encode(packet):
    """Everything from the BTH up to the iCRC."""
    pad = -len(packet.payload) % 4
    values = {"pkey": 0xFFFF, "pad": pad} | vars(packet)
    number = size = 0
    for name, bits in fields(layout_of(packet.opcode, values.get("ts", 0))):
        number = number << bits | values.get(name, 0) % (1 << bits)
        size += bits
    return number.to_bytes(size // 8) + packet.payload + bytes(pad)


def decode(body):
    """The reverse of `encode`. It insists that reserved bits and the pad are 0."""
    layout = fields(layout_of(body[0], body[8] >> 4 & 1))
    left = sum(bits for _, bits in layout)
    number, rest = int.from_bytes(body[: left // 8]), body[left // 8 :]
    values = {}
    for name, bits in layout:
        left -= bits
        value = number >> left & (1 << bits) - 1
        if name:
            values[name] = value - (value >> 15 << 16) if name in SIGNED else value
        else:
            assert value == 0, f"reserved bits are set in {body.hex()}"
    size = len(rest) - values["pad"]
    assert len(rest) % 4 == 0
    assert not any(rest[size:])
    return Packet(Op(values.pop("opcode")), rest[:size], **values)


def nominal_size(packet):
    """The UDP length plus 40."""
    return 8 + len(encode(packet)) + 4 + 40


def only(opcode, packets):
    return [packet for packet in packets if packet.opcode == opcode]


def writes(packets):
    return [packet for packet in packets if packet.opcode in WRITES]


def psns(packets):
    return [packet.psn for packet in writes(packets)]
