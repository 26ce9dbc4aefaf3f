"""A MetaRoCE peer that does each step only when a check tells it to."""

from collections import Counter, defaultdict
from itertools import count
from typing import Any

from plait.capture.metaroce import FSNS, Op, Packet, Status, decode, encode
from plait.capture.recent import distance
from plait.conform.device import Device, Marks, Work
from plait.conform.requirements import UntestedError, ViolationError
from plait.conform.tester import Tester, summarise

_NAMES = {op.value: op.name for op in Op}
_RESPONSES = (Op.READ_RESPONSE, Op.ATOMIC_RESPONSE)
_RATE = 100  # Gb/s, in rate hints


def is_data(packet: Packet) -> bool:
    return packet.opcode not in (Op.ACK, Op.RNR_CANCEL, Op.CONTROL)


def is_ack(packet: Packet) -> bool:
    """Whether it reports the state of a flow, as a BRNR does too."""
    return packet.opcode == Op.ACK and packet.kind in (Status.ACK, Status.SACK, Status.BRNR)


def is_nak(packet: Packet) -> bool:
    return packet.opcode == Op.ACK and not is_ack(packet)


def covers(ack: Packet, packet: Packet) -> bool:
    if not is_ack(ack) or ack.flow != packet.flow:
        return False
    beyond = distance(packet.fsn, ack.cumulative, FSNS)
    return beyond <= 0 or (ack.status != Status.ACK and bool(ack.sack >> beyond - 1 & 1))


def refuses(ack: Packet, packet: Packet) -> bool:
    beyond = distance(packet.fsn, ack.cumulative, FSNS)
    named = beyond > 0 and bool(ack.rnr >> beyond - 1 & 1)
    return is_ack(ack) and ack.kind == Status.BRNR and ack.flow == packet.flow and named


def same_data(packet: Packet, other: Packet) -> bool:
    return is_data(packet) and packet["tag msn posn"] == other["tag msn posn"]


class MetaRoceTester(Tester[Packet]):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.tag = self.description.tags[0]
        own, theirs = self.description.tester.psn, self.description.device.psn
        self._timestamps = count(1000, 1000)
        # As a sender.
        self.next_fsn: Counter[int] = Counter()
        self.next_msn = defaultdict[int, int](lambda: own % FSNS)
        self.next_csn = defaultdict[int, int](lambda: own // FSNS)
        self._unacknowledged: list[Packet] = []
        # As a receiver.
        self._expected: Counter[int] = Counter()
        self._held = defaultdict[int, set[int]](set)
        self._delivered = defaultdict[int, int](lambda: (theirs - 1) % FSNS)
        self._awaited = defaultdict[int, list[set[int]]](list)  # the POSNs of each posted message
        self._refused: list[Packet] = []

    def encode(self, packet: Packet, marks: Marks) -> bytes:
        description = self.description
        defaults = {"qp": description.device.qp, "source_qp": description.tester.qp}
        waiting = (other.fsn for other in self._unacknowledged if other.flow == packet.flow)
        defaults["una"] = next(waiting, packet.fsn)
        return encode(packet.replace(**defaults | vars(packet)))

    def hear(self, data: bytes) -> Packet:
        packet = decode(data)
        self._unacknowledged = [sent for sent in self._unacknowledged if not covers(packet, sent)]
        return packet

    def show(self, packet: Packet) -> str:
        name = _NAMES.get(packet.opcode, f"opcode {packet.opcode:#x}")
        if packet.opcode == Op.ACK:
            name = f"ACK {packet.status:#04x}"
            return summarise(name, packet, "flow cumulative max_fsn sack rnr tag cdmsn")
        return summarise(name, packet, "flow fsn tag msn posn" if is_data(packet) else "tag")

    def greet(self) -> None:
        self.deliver(self.small())

    def settle(self) -> None:
        self.deliver(*map(self.again, self._unacknowledged))
        self.take_all()

    # The tester sends

    def number(self, packet: Packet, flow: int = 0) -> Packet:
        """Gives it the flow's next FSN."""
        fsn, self.next_fsn[flow] = self.next_fsn[flow], (self.next_fsn[flow] + 1) % FSNS
        packet = packet.replace(flow=flow, fsn=fsn, timestamp=next(self._timestamps))
        self._unacknowledged.append(packet)
        return packet

    def abandon(self, packet: Packet) -> None:
        """Lets UNA pass it."""
        self._unacknowledged = [
            sent for sent in self._unacknowledged if sent["flow fsn"] != packet["flow fsn"]
        ]

    def again(self, packet: Packet) -> Packet:
        return packet.replace(retransmission=1, ack_request=1, timestamp=next(self._timestamps))

    def message(
        self, last: int, data: bytes = b"", *, flow: int = 0, **fields: Any
    ) -> list[Packet]:
        """Numbered packets, of which `last` is the final opcode. Each asks for an ACK."""
        fields = {"tag": self.tag, "ack_request": 1} | fields
        tag, body = fields["tag"], last
        if last in (Op.SEND, Op.SEND_LAST, Op.SEND_IMMEDIATE):
            body = Op.SEND
        elif last == Op.WRITE_IMMEDIATE:
            body = Op.WRITE_BEFORE_IMMEDIATE
        if body in (Op.SEND, Op.WRITE_BEFORE_IMMEDIATE, Op.READ_IMMEDIATE):
            fields["csn"], self.next_csn[tag] = self.next_csn[tag], (self.next_csn[tag] + 1) % FSNS
        fields["msn"], self.next_msn[tag] = self.next_msn[tag], (self.next_msn[tag] + 1) % FSNS
        pieces = [data[at : at + self.mtu] for at in range(0, len(data), self.mtu)] or [b""]
        opcodes = [body] * (len(pieces) - 1) + [last]
        return [
            self.number(Packet(opcode, piece, posn=posn, **fields), flow)
            for posn, (opcode, piece) in enumerate(zip(opcodes, pieces, strict=True))
        ]

    def access(self, opcode: int, data: bytes = b"", at: int = 0, **fields: Any) -> list[Packet]:
        """A message that names the region, from offset `at`."""
        reth = {"address": self.region.address + at, "key": self.region.key, "length": len(data)}
        return self.message(opcode, data, **reth | fields)

    def write(self, data: bytes, at: int = 0, **fields: Any) -> list[Packet]:
        opcode = Op.WRITE_IMMEDIATE if "immediate" in fields else Op.WRITE
        return self.access(opcode, data, at, **fields)

    def small(self, **fields: Any) -> Packet:
        return self.write(self.noise(16), **fields)[0]

    def deliver(self, *packets: Packet, **marks: Any) -> list[Packet]:
        """Sends them, and returns the first ACK to cover each."""
        self.send(*packets, **marks)
        return [self.expect_ack(packet) for packet in packets]

    def expect_ack(self, packet: Packet) -> Packet:
        what = f"an ACK of FSN {packet.fsn} on flow {packet.flow}"
        answer = self.expect(what, lambda ack: covers(ack, packet) or is_nak(ack))
        if is_nak(answer):
            raise ViolationError(what, self.show(answer))
        return answer

    def expect_cdmsn(self, packet: Packet) -> None:
        """CDMSN may lag, but a duplicate solicits it (§4.2.5)."""
        wanted = packet.tag, packet.msn
        for _ in range(10):
            self.send(self.again(packet))
            answers = self.answers(self.description.patience / 10)
            if any(is_ack(ack) and ack["tag cdmsn"] == wanted for ack in answers):
                return
        raise self.miss(f"CDMSN {packet.msn} on tag {packet.tag}")

    def response(self, request: Packet) -> list[Packet]:
        """Acknowledges the response to a read or an atomic, and returns it in order."""
        opcode = Op.ATOMIC_RESPONSE if request.opcode >= Op.FETCH_ADD else Op.READ_RESPONSE
        pieces: dict[int, Packet] = {}
        for packet in self.answers(earlier=True):
            if packet["opcode tag msn"] == (opcode, request.tag, request.msn):
                pieces[packet.posn] = packet
                self.reply(self.ack(packet))
                if len(pieces) * self.mtu >= request.length:
                    return [pieces[posn] for posn in sorted(pieces)]
        raise self.miss(f"a whole {opcode.name} with MSN {request.msn}")

    def read(self, at: int, size: int, opcode: int = Op.READ, **fields: Any) -> bytes:
        (request,) = self.access(opcode, at=at, length=size, **fields)
        self.send(request)
        return b"".join(packet.payload for packet in self.response(request))

    def memory(self, offset: int, size: int) -> bytes:
        if "memory" in self.device.controls or "read" in self.description.lacks:
            return super().memory(offset, size)
        return self.read(offset, size)

    # The device sends

    def post(self, work: Work) -> None:
        self.mark()
        packets = 1 if work.verb == "read" else -(-work.size // self.mtu)
        self._awaited[work.tag].append(set(range(packets)))
        self.device.post(work)

    def first(self, verb: Any = "write", size: int = 16, **options: Any) -> Packet:
        """Posts work, and returns its first packet, unacknowledged."""
        work = Work(verb, size, self.tag)._replace(**options)
        msn = (self._delivered[work.tag] + len(self._awaited[work.tag]) + 1) % FSNS
        self.post(work)
        return self.expect(
            f"a {verb} with MSN {msn} on tag {work.tag}",
            lambda packet: is_data(packet) and packet["tag msn posn"] == (work.tag, msn, 0),
        )

    def flight(self, packets: int) -> list[Packet]:
        """Posts a write of so many packets, and returns them unacknowledged."""
        first = self.first(size=packets * self.mtu)
        flight = {first.fsn: first}
        for packet in self.answers():
            if is_data(packet) and packet.msn == first.msn:
                if packet.flow != first.flow or packet.retransmission:
                    break
                flight[packet.fsn] = packet
            if len(flight) == packets:
                return sorted(flight.values(), key=lambda each: distance(each.fsn, first.fsn, FSNS))
        raise UntestedError(f"needs {packets} packets in flight on one flow, and had {len(flight)}")

    def ack(self, trigger: Packet, *others: Packet) -> Packet:
        """Takes these packets in, and returns the ACK that tells the truth. It is not sent."""
        flow, held = trigger.flow, self._held[trigger.flow]
        if distance(trigger.una, self._expected[flow], FSNS) > 0:
            self._expected[flow] = trigger.una
        for packet in (*others, trigger):
            held.add(packet.fsn)
            self._take(packet)
        while self._expected[flow] in held:
            self._expected[flow] = (self._expected[flow] + 1) % FSNS
        offsets = (distance(fsn, self._expected[flow], FSNS) for fsn in held)
        sack = sum(1 << offset for offset in offsets if 0 < offset < 256)
        return self.report(trigger, sack.bit_length(), sack=sack, status=int(sack > 0))

    def _take(self, packet: Packet) -> None:
        awaited = self._awaited[packet.tag]
        index = distance(packet.msn, self._delivered[packet.tag], FSNS) - 1
        if packet.opcode not in _RESPONSES and 0 <= index < len(awaited):
            awaited[index].discard(packet.posn)
        while awaited and not awaited[0]:
            del awaited[0]
            self._delivered[packet.tag] = (self._delivered[packet.tag] + 1) % FSNS

    def report(self, trigger: Packet, reach: int = 0, **fields: Any) -> Packet:
        """An ACK with the flow's cumulative FSN, and a max FSN that is `reach` beyond it."""
        cumulative = self._expected[trigger.flow] - 1
        ack = Packet(Op.ACK, flow=trigger.flow, tag=trigger.tag, timestamp=trigger.timestamp)
        state = {"cumulative": cumulative, "max_fsn": cumulative + reach, "rate": _RATE}
        return ack.replace(**state | {"cdmsn": self._delivered[trigger.tag]} | fields)

    def brnr(self, packet: Packet, backoff: int) -> Packet:
        self._refused.append(packet)
        offset = distance(packet.fsn, self._expected[packet.flow], FSNS)
        return self.report(packet, offset + 1, status=Status.BRNR + backoff, rnr=1 << offset)

    def nak(self, packet: Packet, status: int) -> Packet:
        named = {"cumulative": packet.fsn, "max_fsn": packet.fsn, "cdmsn": packet.msn}
        return self.report(packet, status=status, rate=0, **named)

    def resent(self, packet: Packet) -> Packet:
        """Waits for the same data to come again."""
        what = f"FSN {packet.fsn} of flow {packet.flow} to be sent again"
        return self.expect(what, lambda other: other is not packet and same_data(other, packet))

    def take_all(self) -> list[Packet]:
        """Acknowledges whatever has come or comes, until all that was posted is in."""
        taken = []
        answers, backlog = self.answers(earlier=True), len(self.heard)
        while backlog > 0 or any(self._awaited.values()):
            backlog -= 1
            if not (packet := next(answers, None)):
                raise self.miss("the rest of what was posted")
            refused = any(packet["flow fsn"] == other["flow fsn"] for other in self._refused)
            if is_data(packet) and not refused:
                taken.append(packet)
                self.reply(self.ack(packet))
        return taken
