"""Sets up one connection. Both ends run the same steps, over any channel."""

import contextlib
import ipaddress
from collections.abc import Generator, Sequence
from typing import Protocol, TypeVar, cast

from plait import _core
from plait.errors import MismatchError, SetupError
from plait.profiles.dialects import MAX_QP, Dialect
from plait.transport import mailbox as mail
from plait.transport.addresses import can_be_plane
from plait.transport.channels import Channel
from plait.transport.connection import IMMEDIATE_CREDITS, Connection
from plait.transport.medium import Peer
from plait.transport.messages import Message, MessageError, printable, read, read_int
from plait.transport.reactor import log
from plait.transport.sockets import Attachment
from plait.transport.station import Station
from plait.transport.stream import read_ring
from plait.transport.survey import Finding

_SURVEY_LIFE = 1.0  # seconds for which further connections to a peer go by the same survey

T = TypeVar("T")
Steps = Generator[Message, Message, T]
"""Yields each message for the other end, and is sent the one that came from it."""


class OtherEnd(Protocol):
    """What the steps need of a channel, besides the messages."""

    peer: str

    def time_left(self) -> float: ...

    def refuse(self, reason: str) -> None: ...


def establish(station: Station, channel: Channel) -> Connection:
    with contextlib.closing(set_up(station, channel)) as steps:  # closing undoes a half-done one
        message = next(steps)
        while True:
            answer = channel.exchange(message)
            try:
                message = steps.send(answer)
            except StopIteration as done:
                return cast(Connection, done.value)


def set_up(station: Station, channel: OtherEnd) -> Steps[Connection]:
    planes = yield from _exchange_planes(station, channel)
    qp, mailbox, peer = station.reserve(planes)
    connection, dialect = None, station.dialect
    try:
        psn = station.medium.random.getrandbits(dialect.psn_bits)
        # Once this has come, the peer knows our addresses and will answer probes.
        theirs = yield _describe_queue_pair(station, qp, psn, mailbox)
        setup = _read_queue_pair(dialect, theirs)
        mailbox.peer_ring = read_ring(theirs, "mailbox_key", "mailbox_size")
        credits = read_int(theirs, "credits", 1, 1 << 20)

        findings = _survey(station, channel, peer)
        pmtu = min(finding.pmtu for finding in findings)
        their_pmtu = read((yield {"pmtu": pmtu}), "pmtu", int)
        if their_pmtu not in (*dialect.pmtus, pmtu):
            raise MessageError(f"a PMTU that {dialect.title} does not have")
        setup.node, setup.qp, setup.first_psn = peer.node, qp, psn
        setup.pmtu = min(pmtu, their_pmtu)
        setup.plane_rtts = [round((finding.rtt or 0) * 1e9) for finding in findings]

        with station.reactor.lock:
            station.check_open()
            station.driver.connect(setup)
            station.driver.post_receives(qp, IMMEDIATE_CREDITS + mail.MAX_UNREAD_WRITES)
            station.reactor.connections[qp] = connection = Connection(
                station,
                peer,
                qp,
                mailbox,
                peer=channel.peer,
                pmtu=setup.pmtu,
                credits=credits,
                tags=dialect.tags,
            )
        yield {"ready": True}
    except BaseException:
        with station.reactor.lock:
            connection._release() if connection else station.release(qp, mailbox, peer)
        raise
    return connection


def _exchange_planes(station: Station, channel: OtherEnd) -> Steps[tuple[Attachment, ...]]:
    ours = station.attachments
    described = [
        {
            "address": str(plane.address),
            "port": plane.port,
            "first_source_port": plane.first_source_port,
            "source_ports": plane.source_ports,
        }
        for plane in ours
    ]
    hello = yield {"protocol": station.protocol, "planes": described}
    protocol = read(hello, "protocol", str)
    if protocol != station.protocol:
        other = printable(protocol, 20)
        raise MismatchError(
            f"{channel.peer} uses protocol {other}, and this end {station.protocol}"
        )

    listed = read(hello, "planes", list)
    if not listed:
        raise MessageError("no planes")
    theirs = tuple(_read_plane(plane) for plane in listed[: len(ours)])
    for index, (local, remote) in enumerate(zip(ours, theirs, strict=False)):
        if local.address.version != remote.address.version:
            raise MismatchError(
                f"plane {index} is {local.address} here and {remote.address} on {channel.peer}: "
                "both must be IPv4, or both IPv6"
            )
    if len(listed) != len(ours):
        text = "%s has %d planes and this end %d: using the first %d"
        log.warning(text, channel.peer, len(listed), len(ours), len(theirs))
    return theirs


def _read_plane(plane: object) -> Attachment:
    try:
        address = ipaddress.ip_address(read(plane, "address", str))
    except ValueError:
        raise MessageError("a plane without an IP address") from None
    if not can_be_plane(address):
        raise MessageError("a plane whose address is not that of one host")
    first = read_int(plane, "first_source_port", 1, 65535)
    count = read_int(plane, "source_ports", 1, 65536 - first)
    return Attachment(address, read_int(plane, "port", 1, 65535), first, count)


def _describe_queue_pair(station: Station, qp: int, psn: int, mailbox: mail.Mailbox) -> Message:
    profile, limits = station.profile, station.dialect.limits
    return {
        "qp": qp,
        "psn": psn,
        **{name: getattr(profile, limit.profile_field) for name, limit in limits.items()},
        "buffer": station.medium.receive_buffer,
        "credits": IMMEDIATE_CREDITS,
        "mailbox_key": mailbox.key,
        "mailbox_size": mail.RING_SIZE,
    }


def _read_queue_pair(dialect: Dialect, theirs: Message) -> _core.ConnectionSetup:
    setup = _core.ConnectionSetup()
    setup.peer_qp = read_int(theirs, "qp", dialect.least_qp, MAX_QP)
    setup.peer_first_psn = read_int(theirs, "psn", 0, 2**dialect.psn_bits - 1)
    for name, limit in dialect.limits.items():
        if limit.setup_field:
            most = limit.most
            value = read_int(theirs, name, 1, most) if most else read(theirs, name, bool)
            setattr(setup, limit.setup_field, value)
    setup.peer_buffer = read_int(theirs, "buffer", 0, 2**32 - 1)
    return setup


def _survey(station: Station, channel: OtherEnd, peer: Peer) -> Sequence[Finding]:
    if station.medium.now() < peer.surveyed_at + _SURVEY_LIFE:
        return peer.findings
    findings = station.medium.survey(peer, channel.time_left() / 2)  # leave time to say why not
    ends = zip(findings, station.attachments, peer.planes, strict=False)
    dead = {
        index: f"{local.address} to {remote.address}"
        for index, (finding, local, remote) in enumerate(ends)
        if finding.rtt is None
    }
    if len(dead) == len(findings):
        channel.refuse("no UDP packet gets through on any plane")
        raise SetupError(f"no UDP packet reaches {channel.peer}: tried {', '.join(dead.values())}")
    for index, route in dead.items():
        log.warning("plane %d (%s) does not answer; it will join when it does", index, route)
    if not dead:  # a silent plane may be back at any moment
        peer.findings, peer.surveyed_at = findings, station.medium.now()
    return findings
