"""Every rule fires on the packet that breaks it, and on nothing that cannot be judged."""

import pytest

from plait.capture import metaroce, mrc
from plait.capture.metaroce import Op, Status
from plait.capture.mrc import RoceOp
from plait.capture.rules import JUDGES
from tests.capture.build import (
    ack,
    back,
    data,
    frames_of,
    nack,
    part,
    piece,
    read,
    roce,
    sack,
    udp,
    write,
)

RESENT = {"retransmission": 1, "ack_request": 1, "timestamp": 9999}
SECOND = 10**9


def echo(**values):
    defaults = {"qp": 2, "source_qp": 7, "identifier": 3, "timestamp": 77, "payload": b"ping"}
    return metaroce.Packet(Op.CONTROL, **defaults | values)


def reply(**values):
    return back(echo(**{"control_type": 1, "qp": 7, "source_qp": 2} | values))


def response(opcode=Op.READ_RESPONSE, size=8, **values):
    return back(data(0, size, **{"opcode": opcode, "qp": 7, "source_qp": 2, "msn": 5} | values))


def sealed_stub(packet, size):
    """The packet's first bytes, with a right CRC."""
    if isinstance(packet, metaroce.Packet):
        return udp(metaroce.seal(metaroce.encode(packet)[:size]), dport=metaroce.PORT)
    body = mrc.encode(packet)[:size]
    envelope = bytes(udp(body + bytes(4)))[:28]
    return udp(body + mrc.icrc(envelope, body).to_bytes(4, "little"))


# In each case the last packet is the one at fault.
METAROCE = [
    ("crc", [data(bad_crc=True)]),
    ("crc", [udp(data(5), data(6, bad_crc=True), data(7))]),
    ("udp-checksum", [udp(data(), chksum=0x1234)]),
    ("reserved", [data(reserved=-1)]),
    ("reserved", [ack(reserved=-1)]),
    ("alignment", [data(size=5, padding=b"")]),
    ("padding", [data(size=0, opcode=Op.SEND, pad=3)]),
    ("opcode", [data(opcode=0xD3)]),
    ("version", [data(version=1)]),
    ("qp-swap", [data(), ack(qp=2, source_qp=7, timestamp=1005)]),
    ("qp-swap", [echo(), reply(qp=2, source_qp=7)]),
    ("headers", [sealed_stub(data(), 40)]),
    ("una", [data(una=6)]),
    ("resend-flags", [data(retransmission=1)]),
    ("resend-content", [data(), data(msn=6, **RESENT)]),
    ("resend-content", [data(), data(msn=6)]),
    ("resend-timestamp", [data(), data(**RESENT | {"timestamp": 1005})]),
    ("msn", [piece(0), piece(1, opcode=Op.SEND)]),
    ("csn", [piece(0, opcode=Op.SEND), piece(1, opcode=Op.SEND, csn=1)]),
    ("response-msn", [data(), response()]),
    ("response-msn", [data(size=0, opcode=Op.READ), response(Op.ATOMIC_RESPONSE, 0)]),
    ("empty-write", [data(size=0)]),
    ("no-payload", [data(opcode=Op.READ)]),
    ("no-payload", [data(opcode=Op.RNR_CANCEL)]),
    ("reth", [piece(0), piece(1, address=1024)]),
    ("reth", [piece(0), piece(1, key=1)]),
    ("overrun", [piece(0), piece(2)]),
    ("overrun", [data(length=4)]),
    ("overrun", [data(size=0, opcode=Op.READ, length=4), response()]),
    ("payload-size", [piece(0, 1000)]),
    ("payload-size", [piece(0), piece(2, 948)]),
    ("payload-size", [data(size=8196, opcode=Op.SEND)]),
    ("mtu", [piece(0), data(6, 2048)]),
    ("immediate-opcode", [piece(0), piece(2, 952, opcode=Op.WRITE_IMMEDIATE)]),
    ("immediate-opcode", [piece(1, opcode=Op.WRITE_IMMEDIATE)]),
    ("immediate-opcode", [piece(2, 952, opcode=Op.WRITE_BEFORE_IMMEDIATE)]),
    ("send-last", [piece(0, opcode=Op.SEND_LAST), piece(1, opcode=Op.SEND)]),
    ("send-last", [piece(1, opcode=Op.SEND), piece(0, 1000, opcode=Op.SEND)]),
    ("atomic-posn", [data(size=0, opcode=Op.COMPARE_SWAP, posn=1)]),
    ("atomic-compare", [data(size=0, opcode=Op.FETCH_ADD, compare=1)]),
    ("status", [ack(status=0x64)]),
    ("rnr-backoff", [ack(status=Status.HRNR + 16)]),
    ("max-fsn", [ack(max_fsn=4)]),
    ("cumulative-order", [ack(5), ack(4, status=1, max_fsn=7, sack=0b100)]),
    ("cumulative-order", [ack(5), data(6), data(7), ack(4, timestamp=1007)]),
    ("cdmsn-order", [ack(5, cdmsn=3), ack(6, cdmsn=2)]),
    ("nak-fields", [ack(status=0x62, max_fsn=6)]),
    ("nak-fields", [data(), ack(status=0x61, cdmsn=4)]),
    ("nak-flow", [ack(status=0x60, flow=0, rate=8)]),
    ("nak-flow", [ack(status=0x60, flow=9, rate=400)]),
    ("nak-rate", [ack(status=0x63, rate=400)]),
    ("hrnr-vectors", [ack(status=Status.HRNR, vectors_size=32)]),
    ("sack-vector", [ack(status=1, max_fsn=7, vectors_size=0)]),
    ("brnr-vectors", [ack(status=Status.BRNR, vectors_size=8)]),
    ("vector-overlap", [ack(status=Status.BRNR, max_fsn=7, sack=2, rnr=3)]),
    ("vector-bits", [ack(status=1, max_fsn=7, sack=1 << 30)]),
    ("echo-error", [echo(error=1)]),
    ("echo-error", [reply(error=2)]),
    ("echo-reply", [echo(), reply(payload=b"pong")]),
    ("echo-reply", [echo(tag=1), reply()]),
]
MRC = [
    ("crc", [write(bad_crc=True)]),
    ("crc", [part(3, payload=bytes(8), length=3080, bad_crc=True)]),
    ("crc", [udp(part(0, bad_crc=True), part(1), part(2))]),
    ("version", [write(version=1)]),
    ("alignment", [write(payload=b"12345", length=5, padding=b"")]),
    ("opcode", [write(opcode=0xCC)]),
    ("headers", [sealed_stub(write(), 24)]),
    ("reserved", [sack(reserved=-1)]),
    ("timestamp", [write(ts=1)]),
    ("timestamp", [sack(ts=1)]),
    ("payload-size", [write(length=12)]),
    ("payload-size", [part(1, payload=bytes(1000))]),
    ("payload-size", [part(3, payload=bytes(1000))]),
    ("mtu", [part(0), write(200, payload=bytes(2048), length=2048)]),
    ("opcode-order", [part(0), write(101)]),
    ("opcode-order", [part(1), write(100)]),
    ("message-fields", [part(0), part(2, key=1)]),
    ("message-fields", [part(0), part(1, msn=2)]),
    ("address", [part(0), part(2, address=0)]),
    ("rqmsn", [part(0), part(3, opcode=mrc.Op.LAST_IMMEDIATE, rqmsn=1)]),
    ("resend-content", [write(), write(rtx=1, address=8)]),
    ("resend-flag", [write(), udp(write(), sport=0xC001)]),
    ("syndrome", [mrc.Packet(mrc.Op.ACK, syndrome=0x60)]),
    ("udp-checksum", [udp(write(), chksum=0x1234)]),
    ("no-payload", [sack(payload=b"more")]),
    ("control-psn", [sack(psn=7)]),
    ("control-psn", [nack(psn=7)]),
    ("control-qp", [sack(spdcid=0)]),
    ("cc-type", [sack(cc_type=2)]),
    ("cc-type", [nack(cc_type=0)]),
    ("path-mark", [sack(m=3)]),
    ("nack-reason", [nack(reason=3)]),
    ("cack-order", [sack(100, rcvd_bytes=5), sack(99, rcvd_bytes=6)]),
    ("endpoint", [mrc.Packet(mrc.Op.REQUEST, qp=3)]),
    ("endpoint", [mrc.Packet(mrc.Op.RESPONSE, qp=2, op=2)]),
]
ROCE = [
    ("crc", [roce(RoceOp.SEND_ONLY, 8, bad_crc=True)]),
    ("version", [roce(RoceOp.SEND_ONLY, version=2)]),
    ("alignment", [roce(RoceOp.SEND_ONLY, 5, padding=b"")]),
    ("headers", [sealed_stub(roce(RoceOp.WRITE_ONLY), 16)]),
    ("no-payload", [roce(RoceOp.READ, 4)]),
    ("payload-size", [roce(RoceOp.WRITE_ONLY, 8, length=12)]),
    ("payload-size", [roce(RoceOp.SEND_LAST, 0)]),
    ("mtu", [roce(RoceOp.SEND_FIRST, 1024), roce(RoceOp.SEND_MIDDLE, 512, 101)]),
    ("opcode-order", [roce(RoceOp.SEND_FIRST, 1024), roce(RoceOp.WRITE_LAST, 8, 101)]),
]
CASES = {"metaroce": METAROCE, "mrc": MRC, "roce": ROCE}


@pytest.mark.parametrize(
    ("protocol", "rule", "packets"),
    [pytest.param(p, *case, id=f"{p}-{case[0]}") for p in CASES for case in CASES[p]],
)
def test_the_rule_fires(protocol, rule, packets):
    capture = read(frames_of(*packets))
    assert capture.broken == [(len(packets), rule)]
    assert {seen.protocol for seen in capture.seen} == {protocol}


@pytest.mark.parametrize("protocol", JUDGES)
def test_every_rule_has_a_case(protocol):
    rules = JUDGES[protocol].RULES
    assert {name for name, _ in CASES[protocol]} == set(rules)


FINE = {
    "a write out of order": [piece(2, 952), piece(0), piece(1)],
    "undeclared padding": [data(size=8, length=5)],
    "an empty write with immediate": [data(size=0, opcode=Op.WRITE_IMMEDIATE)],
    "an empty read": [data(size=0, opcode=Op.READ), response(size=0)],
    "a resend before its original": [data(**RESENT), data()],
    "copies": [data(), data(), ack(), ack(), write(), write()],
    "a resend after an HRNR": [data(), ack(status=Status.HRNR), data(by_timeout=1, timestamp=9)],
    "a resend after an HRNR that was missed": [data(), data(timestamp=9999)],
    "the same, with T set": [data(), data(by_timeout=1, timestamp=9999)],
    "the same, of a hole": [data(), ack(4, status=1, max_fsn=6, sack=2), data(timestamp=9999)],
    "a message sent again after a BRNR": [
        data(opcode=Op.SEND),
        ack(4, status=Status.BRNR + 3, max_fsn=5, rnr=1, vectors_size=36),
        data(6, opcode=Op.SEND, msn=5),
    ],
    "ACKs that overtake": [data(5), data(6), ack(6, timestamp=1006), ack(5, timestamp=1005)],
    "a merged capture, with data after the ACKs of it": [
        *(data(4), ack(6, timestamp=1006)),
        *(data(5, una=4), ack(5, timestamp=1005)),
    ],
    "an ACK of data that was missed": [data(5), ack(90, timestamp=4000)],
    "a NAK from a receiver with no state": [ack(4, status=0x63, max_fsn=9)],
    "FSNs that wrap": [data(0xFFFF), data(0, una=0xFFFF), ack(0xFFFF), ack(0)],
    "a new connection with the same numbers": [
        *(data(0), data(1), ack(1, timestamp=1001)),
        *(data(0, 12, timestamp=5000), ack(0, timestamp=5000), data(1, 12, timestamp=5001)),
    ],
    "the same QPs on other hosts": [data(), udp(data(size=12), source="192.0.2.9")],
    "an echo": [echo(), reply(), reply(identifier=4, payload=b"else")],
    "an MRC write out of order": [part(3), part(1), part(0), part(2), part(1, rtx=1)],
    "PSNs that wrap": [part(i, first_psn=mrc.PSNS - 2) for i in range(4)],
    "SACKs that overtake": [sack(100, rcvd_bytes=6), sack(99, rcvd_bytes=5)],
    "a probe's reply": [sack(psn=0, pr=1)],
    "spdcid the other way round": [sack(spdcid=0x22, dpdcid=0x11)],
    "a trim's NACK": [udp(nack(), len=4140)],
    "a checksum left to the NIC": [udp(write(), chksum=0x8449)],
    "go-back-N": [roce(op, 1024, 100 + op) for op in (0, 1, 2, 1, 2)],
    "a vendor's opcode": [roce(0xE3, 40)],
}


@pytest.mark.parametrize("packets", FINE.values(), ids=FINE)
def test_no_false_alarm(packets):
    capture = read(frames_of(*packets))
    assert (capture.packets, capture.broken) == (len(packets), [])


@pytest.mark.parametrize(
    "packets",
    [
        [data(), data(size=12, key=9)],
        [data(5, msn=9), data(6, msn=10), data(7, msn=9, key=9)],
        [write(), write(address=8)],
        [sack(100, rcvd_bytes=5), sack(99, rcvd_bytes=6)],
        [ack(5, cdmsn=3), ack(6, cdmsn=2)],
    ],
)
def test_numbers_may_start_again_after_a_silence(packets):
    assert read(frames_of(*packets)).broken
    assert not read(frames_of(*packets, gap=SECOND)).broken


def test_a_snap_length_hides_the_crc_but_not_the_headers():
    packets = piece(0, bad_crc=True), piece(1, key=1), part(0, bad_crc=True), part(1, version=1)
    assert read(frames_of(*packets, snap=96)).broken == [(2, "reth"), (4, "version")]


def test_no_snap_length_makes_a_violation():
    packets = [packet for packets in FINE.values() for packet in packets[:1]]
    for frame in frames_of(*packets, udp(part(0), part(1)), udp(piece(0), piece(1))):
        cuts = ((*frame[:3], frame[3][:snap], frame[4]) for snap in [*range(110), 1090, 1120])
        assert not any(read([cut]).broken for cut in cuts)
