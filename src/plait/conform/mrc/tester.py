"""An MRC peer that does each step only when a check tells it to."""

from ipaddress import ip_address
from typing import Any

from plait.capture.mrc import PSNS, WRITES, Op, Packet, Route, Syndrome, crc_ok, decode, encode
from plait.capture.recent import distance
from plait.conform.device import Device, Marks, Work
from plait.conform.requirements import UntestedError, ViolationError
from plait.conform.tester import Tester, summarise

BYTES_UNIT = 256  # of rcvd_bytes
_NAMES = {op.value: op.name for op in Op}
_SHOWN: dict[int, str] = {
    Op.SACK: "cack_psn ack_psn_offset sack_offset bitmap pr",
    Op.NACK: "nack_psn reason",
    Op.ACK: "psn syndrome msn",
}
_ENDS = (Op.LAST, Op.LAST_IMMEDIATE, Op.ONLY, Op.ONLY_IMMEDIATE)


def nominal_size(data: bytes) -> int:
    """The UDP length plus 40 (§8)."""
    return len(data) + 48


def is_sack(packet: Packet) -> bool:
    return packet.opcode == Op.SACK


def is_nak(packet: Packet) -> bool:
    return packet.opcode == Op.ACK and packet.syndrome > Syndrome.ACK


def trigger_of(sack: Packet) -> int | None:
    return (sack.cack_psn + sack.ack_psn_offset) % PSNS if is_sack(sack) and not sack.pr else None


def covers(sack: Packet, packet: Packet) -> bool:
    """By any of a SACK's three reports."""
    named = packet.psn == trigger_of(sack) or packet.psn in sack.reported
    return is_sack(sack) and (named or distance(packet.psn, sack.cack_psn, PSNS) <= 0)


def completes(ack: Packet, packet: Packet) -> bool:
    positive = ack.opcode == Op.ACK and not is_nak(ack)
    return positive and distance(packet.psn, ack.psn, PSNS) <= 0


def _is_write(packet: Packet, psn: int) -> bool:
    return packet.opcode in WRITES and packet.psn == psn


def is_copy(packet: Packet, other: Packet) -> bool:
    return _is_write(packet, other.psn) and packet is not other


class MrcTester(Tester[Packet]):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        own, theirs = self.description.tester, self.description.device
        self._own, self._theirs = (ip_address(end.address).packed for end in (own, theirs))
        # As a requester. The standard gives no first MSN or RQMSN; implementations use 1.
        self.next_psn, self._msn, self._rqmsn = own.psn, 0, 0
        self._unacknowledged: list[Packet] = []
        # As a responder.
        self._cack = (theirs.psn - 1) % PSNS
        self._held: dict[int, Packet] = {}
        self._received_bytes = self._posted = self._completed = 0

    def encode(self, packet: Packet, marks: Marks) -> bytes:
        _, port = self.description.socket_of(self.description.device)
        route = Route(self._own, self._theirs, self.link.source_ports[marks.path], port)
        return encode(packet.replace(**{"qp": self.description.device.qp} | vars(packet)), route)

    def crc_ok(self, packet: Packet) -> bool:
        """A socket hides the IPv4 ID, so any will do."""
        arrival = self.arrival(packet)
        _, port = self.description.socket_of(self.description.tester)
        routes = (
            Route(self._theirs, self._own, arrival.source_port, port, ip_id)
            for ip_id in range(1 << 16 if len(self._own) == 4 else 1)
        )
        return any(crc_ok(arrival.data, route) for route in routes)

    def hear(self, data: bytes) -> Packet:
        packet = decode(data)
        if is_sack(packet):
            self._unacknowledged = [p for p in self._unacknowledged if not covers(packet, p)]
        return packet

    def show(self, packet: Packet) -> str:
        name = _NAMES.get(packet.opcode, f"opcode {packet.opcode:#x}")
        return summarise(name, packet, _SHOWN.get(packet.opcode, "psn"))

    def greet(self) -> None:
        self.deliver(self.small())

    def settle(self) -> None:
        self.deliver(*(packet.replace(ar=1, rtx=1) for packet in self._unacknowledged))
        self.take_all()

    # The tester sends

    def write(self, data: bytes, at: int = 0, **fields: Any) -> list[Packet]:
        """Numbered packets. Each asks for a SACK."""
        immediate = "immediate" in fields
        self._msn, self._rqmsn = self._msn + 1, self._rqmsn + immediate
        starts = range(0, len(data) or 1, self.mtu)
        opcodes = [Op.ONLY + immediate]
        if len(starts) > 1:
            opcodes = [Op.FIRST, *[Op.MIDDLE] * (len(starts) - 2), Op.LAST + immediate]
        shared = {"ar": 1, "key": self.region.key, "length": len(data), "msn": self._msn}
        packets = []
        for opcode, start in zip(opcodes, starts, strict=True):
            own = {"opcode": opcode, "psn": self.next_psn, "rqmsn": self._rqmsn * immediate}
            place = {"address": self.region.address + at + start}
            payload = data[start : start + self.mtu]
            packets.append(Packet(payload=payload, **shared | own | place | fields))
            self.next_psn = (self.next_psn + 1) % PSNS
        self._unacknowledged += packets
        return packets

    def small(self, **fields: Any) -> Packet:
        return self.write(self.noise(16), **fields)[0]

    def deliver(self, *packets: Packet, **marks: Any) -> list[Packet]:
        """Sends them one by one, and returns the SACK that covers each."""
        sacks = []
        for packet in packets:
            self.send(packet, **marks)
            sacks.append(self.expect_sack(packet))
        return sacks

    def expect_sack(self, packet: Packet) -> Packet:
        what = f"a SACK of PSN {packet.psn}"
        answer = self.expect(what, lambda sack: covers(sack, packet) or is_nak(sack))
        if is_nak(answer):
            raise ViolationError(what, self.show(answer))
        return answer

    def expect_ack(self, packet: Packet) -> Packet:
        what = f"a transport ACK of PSN {packet.psn}"
        return self.expect(what, lambda ack: completes(ack, packet), earlier=True)

    # The device sends

    def post(self, size: int, immediate: int | None = None) -> None:
        self.mark()
        self._posted += 1
        self.device.post(Work("write", size, immediate=immediate))

    def flight(self, packets: int = 1, size: int = 0) -> list[Packet]:
        """Posts a write of so many packets, and returns them unacknowledged."""
        self.post(size or packets * self.mtu)
        psns = [(self._cack + 1 + n) % PSNS for n in range(packets)]
        flight = {psns[0]: self.expect(f"PSN {psns[0]}", lambda p: _is_write(p, psns[0]))}
        answers = self.answers()
        while len(flight) < packets and (packet := next(answers, None)):
            if packet.opcode in WRITES and packet.psn in psns:
                flight.setdefault(packet.psn, packet)
        if len(flight) < packets:
            raise UntestedError(f"needs {packets} packets in flight, and had {len(flight)}")
        return [flight[psn] for psn in psns]

    def _feedback(self, opcode: Op, trigger: Packet, **fields: int) -> Packet:
        ends = {"spdcid": self.description.device.qp, "dpdcid": self.description.tester.qp}
        echoed = {"entropy": self.arrival(trigger).source_port << 16, "rtx": trigger.rtx}
        return Packet(opcode, b"", timestamp=trigger.timestamp, **ends | echoed | fields)

    def sack(self, trigger: Packet) -> Packet:
        """Takes in a write or a probe, and returns the SACK that tells the truth, unsent."""
        probe = trigger.opcode == Op.PROBE
        ahead = distance(trigger.psn, self._cack, PSNS) > 0
        if not probe and ahead and self._held.setdefault(trigger.psn, trigger) is trigger:
            self._received_bytes += nominal_size(self.arrival(trigger).data)
        while packet := self._held.pop((self._cack + 1) % PSNS, None):
            self._cack = packet.psn
            self._completed += packet.opcode in _ENDS
        offsets = [distance(psn, self._cack, PSNS) for psn in self._held]
        return self._feedback(
            Op.SACK,
            trigger,
            psn=0 if probe else self._cack,
            pr=probe,
            ack_psn_offset=trigger.probe_id if probe else distance(trigger.psn, self._cack, PSNS),
            cack_psn=self._cack,
            bitmap=sum(1 << offset for offset in offsets if offset < 64),
            ooo_count=len(offsets),
            rcvd_bytes=-(-self._received_bytes // BYTES_UNIT),
        )

    def nack(self, refused: Packet, reason: int) -> Packet:
        named = {"psn": refused.psn, "nack_psn": refused.psn}
        return self._feedback(Op.NACK, refused, reason=reason, cc_type=2, **named)

    def transport_ack(self) -> Packet:
        return Packet(Op.ACK, psn=self._cack, msn=self._completed, syndrome=Syndrome.ACK)

    def nak(self, packet: Packet, syndrome: int) -> Packet:
        return self.transport_ack().replace(psn=packet.psn, syndrome=syndrome)

    def resent(self, packet: Packet) -> Packet:
        return self.expect(f"PSN {packet.psn} again", lambda other: is_copy(other, packet))

    def take_all(self) -> list[Packet]:
        """Acknowledges whatever has come or comes, until all that was posted is in."""
        taken = []
        answers = self.answers(earlier=True)
        while self._completed < self._posted:
            if not (packet := next(answers, None)):
                raise self.miss("the rest of what was posted")
            if packet.opcode in WRITES and distance(packet.psn, self._cack, PSNS) > 0:
                taken.append(packet)
                self.reply(self.sack(packet))
        if self._posted:
            self.send(self.transport_ack())
        return taken
