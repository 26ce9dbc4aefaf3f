"""What each connection did, one direction at a time.

No header names a connection's other planes. So packets between new addresses join a connection if
they have its queue pair numbers and carry on its sequence.
"""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from plait.capture import metaroce, mrc
from plait.capture.datagrams import CE
from plait.capture.describe import address_text
from plait.capture.recent import Recent, distance
from plait.capture.recognition import METAROCE, MRC, ROCE, Sighting

MOST_CONNECTIONS = 16384  # further ones are summed up as one
_MOST_PATHS, _MOST_PLANES = 4096, 256  # that are counted for a connection
_OTHERS = "others"
_NEAR = 1 << 15  # the widest window of MRC
_RESPONSES = range(mrc.RoceOp.READ_RESPONSE_FIRST, mrc.RoceOp.READ_RESPONSE_ONLY + 1)
_ROCE_FEEDBACK = frozenset((mrc.RoceOp.ACK, mrc.RoceOp.ATOMIC_ACK, mrc.RoceOp.CNP))
_MRC_FEEDBACK = frozenset((mrc.Op.SACK, mrc.Op.NACK, mrc.Op.ACK))
_UNNUMBERED = frozenset((metaroce.Op.ACK, metaroce.Op.RNR_CANCEL, metaroce.Op.CONTROL))


class _Sequence:
    """The numbers that were seen lately in one sequence space."""

    __slots__ = ("_chunks", "_modulus", "highest")

    def __init__(self, first: int, modulus: int) -> None:
        self.highest, self._modulus = first, modulus
        self._chunks: dict[int, int] = {}

    def ahead(self, number: int) -> int:
        return distance(number, self.highest, self._modulus)

    def __contains__(self, number: int) -> bool:
        number = self.highest + self.ahead(number)
        return bool(self._chunks.get(number >> 8, 0) >> (number & 255) & 1)

    def add(self, number: int) -> tuple[bool, bool]:
        """Whether it had been seen, and whether a higher one had."""
        ahead = distance(number, self.highest, self._modulus)
        number = self.highest + ahead
        if ahead > 0:
            self.highest = number
        chunk, bit = self._chunks.get(number >> 8, 0), 1 << (number & 255)
        self._chunks[number >> 8] = chunk | bit
        if not chunk and len(self._chunks) > _NEAR >> 8:
            del self._chunks[next(iter(self._chunks))]
        return chunk & bit != 0, ahead < 0


@dataclass(slots=True, eq=False)
class Connection:
    """The data that one end sends, and the feedback on it."""

    protocol: str
    source_qp: int | None = None
    qp: int | None = None
    planes: dict[tuple[bytes, bytes], None] = field(default_factory=dict)
    paths: set[int] = field(default_factory=set)
    sequences: dict[int, _Sequence] = field(default_factory=dict)
    start: int | None = None
    end: int = 0
    data_packets: int = 0
    payload_bytes: int = 0
    retransmits: int = 0
    reordered: int = 0
    duplicates: int = 0
    trims: int = 0
    ecn_marks: int = 0
    echoed_marks: int = 0
    acks: int = 0
    naks: int = 0

    def report(self) -> dict[str, Any]:
        duration = 0 if self.start is None else self.end - self.start
        return {
            "protocol": self.protocol,
            "source_qp": self.source_qp,
            "qp": self.qp,
            "planes": [
                {"source": address_text(source), "destination": address_text(destination)}
                for source, destination in self.planes
            ],
            "paths": len(self.paths),
            "duration_us": duration / 1000,
            "goodput_gbps": 8 * self.payload_bytes / duration if duration else None,
            "data_packets": self.data_packets,
            "payload_bytes": self.payload_bytes,
            "retransmits": self.retransmits,
            "reordered": self.reordered,
            "duplicates": self.duplicates,
            "trims": self.trims,
            "ecn_marks": self.ecn_marks,
            "echoed_marks": self.echoed_marks,
            "acks": self.acks,
            "naks": self.naks,
        }


class _Clues(NamedTuple):
    """What a packet tells of its connection, seen in the direction of the data."""

    plane: tuple[bytes, bytes]
    source_qp: int | None
    qp: int | None  # MRC's feedback has only its low 16 bits
    space: int
    number: int | None
    is_new: bool  # data that is sent for the first time


class Connections:
    def __init__(self) -> None:
        self.all: list[Connection] = []
        self._index: Recent[Hashable, deque[Connection]] = Recent(2 * MOST_CONNECTIONS)
        # The connection of the packets between two addresses, and where they were first captured.
        self._known: Recent[Hashable, tuple[Connection, int | bytes]] = Recent(2 * MOST_CONNECTIONS)

    def add(self, seen: Sighting) -> None:
        packet, protocol = seen.packet, seen.protocol
        if seen.intact is False or (packet.cut and not _has_its_number(seen)):
            return
        opcode = packet.opcode
        if protocol == METAROCE:
            if opcode not in _UNNUMBERED:
                self._add_data(seen, packet.flow, packet.fsn, packet.retransmission)
            elif opcode == metaroce.Op.ACK:
                self._add_feedback(seen, packet.status > metaroce.Status.SACK, packet.ce_count)
        elif opcode in mrc.WRITES:
            self._add_data(seen, 0, packet.psn, packet.rtx)
        elif opcode in _MRC_FEEDBACK or opcode in _ROCE_FEEDBACK:
            refusal = opcode == mrc.Op.NACK or packet.syndrome >> 5 != 0
            self._add_feedback(seen, refusal, packet.m == 1 or opcode == mrc.RoceOp.CNP)
        elif protocol == ROCE and opcode < 0x40:  # a read's response is numbered by its request
            self._add_data(seen, opcode in _RESPONSES, packet.psn, False)

    def _add_data(self, seen: Sighting, space: int, number: int, resent: int) -> None:
        datagram, packet = seen.datagram, seen.packet
        plane = datagram.source, datagram.destination
        key = plane, datagram.port, packet.qp, packet.source_qp
        if not (known := self._known.get(key)):
            source_qp = packet.source_qp if seen.protocol == METAROCE else None
            clues = _Clues(plane, source_qp, packet.qp, space, number, not resent)
            self._known[key] = known = self._find(seen.protocol, clues), datagram.interface
            known[0].qp = None if known[0].protocol == _OTHERS else packet.qp  # all 24 bits
        connection, interface = known

        if not (sequence := connection.sequences.get(space)):
            sequence = connection.sequences[space] = _Sequence(number, _modulus(seen.protocol))
        numbered = not seen.trimmed and connection.protocol != _OTHERS
        repeated, late = sequence.add(number) if numbered else (False, False)
        flagless = seen.protocol == ROCE
        if repeated and (datagram.interface != interface or not (resent or flagless)):
            connection.duplicates += 1
            return
        connection.data_packets += 1 + seen.hidden
        if resent or repeated:
            connection.retransmits += 1
        elif late:
            connection.reordered += 1
        if seen.trimmed:
            connection.trims += 1
        elif not repeated:
            connection.payload_bytes += packet.payload_size
            if seen.hidden:
                rest = datagram.size - seen.segment * seen.size
                connection.payload_bytes += rest - seen.hidden * (seen.size - packet.payload_size)
        if datagram.traffic_class & CE == CE:
            connection.ecn_marks += 1 + seen.hidden
        if len(connection.paths) < _MOST_PATHS:
            path = plane, datagram.source_port, datagram.flow_label, datagram.tunnel
            connection.paths.add(hash(path))
        if connection.start is None or datagram.time < connection.start:
            connection.start = datagram.time
        if datagram.time > connection.end:
            connection.end = datagram.time

    def _add_feedback(self, seen: Sighting, refusal: bool, marks: int) -> None:
        datagram, packet = seen.datagram, seen.packet
        plane = datagram.destination, datagram.source
        key = plane, datagram.port, packet.qp, packet.source_qp, "feedback"
        if not (known := self._known.get(key)):
            connection = self._find(seen.protocol, _clues_in_feedback(seen, plane))
            self._known[key] = known = connection, datagram.interface
        connection, interface = known
        if datagram.interface == interface:
            connection.echoed_marks += marks
            connection.naks += refusal
            connection.acks += not refusal and packet.opcode != mrc.RoceOp.CNP

    def _find(self, protocol: str, clues: _Clues) -> Connection:
        keys: list[Hashable] = [(protocol, clues.plane)]
        if clues.qp is not None:
            keys.append((protocol, "to", clues.qp & 0xFFFF))
        if clues.source_qp is not None:
            keys.append((protocol, "from", clues.source_qp))
        candidates = [connection for key in keys for connection in self._index.get(key) or ()]
        gaps = {c: gap for c in candidates if (gap := _gap(c, clues)) is not None}
        if gaps:
            connection = min(gaps, key=gaps.__getitem__)
        elif len(self.all) < MOST_CONNECTIONS:
            self.all.append(connection := Connection(protocol))
        else:
            if len(self.all) == MOST_CONNECTIONS:
                self.all.append(Connection(_OTHERS))
            return self.all[-1]

        if connection.qp is None:
            connection.qp = clues.qp
        if connection.source_qp is None:
            connection.source_qp = clues.source_qp
        if len(connection.planes) < _MOST_PLANES:
            connection.planes[clues.plane] = None
        if clues.number is not None and clues.space not in connection.sequences:
            connection.sequences[clues.space] = _Sequence(clues.number, _modulus(protocol))
        for key in keys:
            self._index[key] = listed = self._index.get(key) or deque(maxlen=64)
            if connection not in listed:
                listed.append(connection)
        return connection


def _modulus(protocol: str) -> int:
    return metaroce.FSNS if protocol == METAROCE else mrc.PSNS


def _has_its_number(seen: Sighting) -> bool:
    return not vars(seen.packet).keys().isdisjoint(("psn", "retransmission", "status"))


def _clues_in_feedback(seen: Sighting, plane: tuple[bytes, bytes]) -> _Clues:
    packet = seen.packet
    if seen.protocol == METAROCE:
        return _Clues(plane, packet.qp, packet.source_qp, packet.flow, packet.cumulative, False)
    qp = None
    if seen.protocol == MRC and "dpdcid" in vars(packet):  # the standard has them both ways round
        qp = packet.spdcid if packet.dpdcid == packet.qp & 0xFFFF else packet.dpdcid
    psn = None if packet.opcode == mrc.RoceOp.CNP else packet.cack_psn or packet.psn
    return _Clues(plane, packet.qp, qp, 0, psn, False)


def _gap(connection: Connection, clues: _Clues) -> int | None:
    """How far the packet is from the connection's latest, or None if it is not one of its own."""
    agree = []
    if connection.qp is not None and clues.qp is not None:
        low_bits_only = connection.protocol == MRC and min(connection.qp, clues.qp) <= 0xFFFF
        agree.append((connection.qp ^ clues.qp) & (0xFFFF if low_bits_only else -1) == 0)
    if connection.source_qp is not None and clues.source_qp is not None:
        agree.append(connection.source_qp == clues.source_qp)
    same_plane = clues.plane in connection.planes
    if not all(agree) or not (same_plane or (agree and connection.protocol != ROCE)):
        return None
    sequence = connection.sequences.get(clues.space)
    if sequence is None or clues.number is None:
        return _NEAR + (not same_plane)
    if clues.is_new and clues.number in sequence:
        return None
    gap = abs(sequence.ahead(clues.number))
    if agree and same_plane:
        return -1
    return gap if gap < _NEAR else None
