"""What Python must know of each protocol. The engine knows the rest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from plait.profiles.metaroce import MetaRoceProfile
from plait.profiles.mrc import Profile

MAX_QP = 2**24 - 1


@dataclass(frozen=True, slots=True)
class Limit:
    """One of an end's capabilities, which the other end must respect."""

    profile_field: str
    setup_field: str | None
    """None if the engine has no use for the peer's."""
    most: int | None = None
    """A count runs from 1 to this. None for a flag."""
    assumed: int = 0
    """Of a peer that is set up by hand, unless the user says otherwise."""


@dataclass(frozen=True, slots=True)
class Dialect:
    title: str
    pmtus: tuple[int, ...]
    """Largest first."""
    data_header: int
    """Bytes in the longest headers of a data packet."""
    probe_header: int
    psn_bits: int
    least_qp: int
    max_packets: int
    """In one message."""
    has_verbs: bool
    """Whether it has more than writes: the other verbs, tags and fences."""
    tags: range
    """The user's."""
    mail_tag: int
    """For plait's own messages. Where it is not among the user's, their failures cannot stop it."""
    limits: Mapping[str, Limit]
    """By their names in set-up messages."""


MRC = Dialect(
    title="MRC",
    pmtus=(4096, 2048, 1024, 512, 256),
    data_header=40,
    probe_header=28,
    psn_bits=24,
    least_qp=3,
    max_packets=1 << 22,
    has_verbs=False,
    tags=range(1),
    mail_tag=0,
    limits={
        "mpr": Limit("mpr", "peer_mpr", 255, assumed=1),
        "max_wimm": Limit("max_immediates", "peer_max_immediates", 1 << 15, assumed=1),
        "dynamic_mpr": Limit("dynamic_mpr", "peer_dynamic_mpr"),
        "trim_nacks": Limit("trim_nacks", None),
        "service_time": Limit("service_time", "peer_service_time"),
    },
)

METAROCE = Dialect(
    title="MetaRoCE",
    pmtus=(8192, 4096, 2048, 1024),
    data_header=52,
    probe_header=28,
    psn_bits=32,  # CSN << 16 | MSN
    least_qp=1,
    max_packets=1 << 16,
    has_verbs=True,
    tags=range(255),
    mail_tag=255,
    limits={
        "flows": Limit("receive_flows", "peer_flows", 4096, assumed=64),
        "max_reads": Limit("max_peer_reads", "peer_max_reads", 16_384, assumed=16),
        "max_messages": Limit("max_messages", "peer_max_messages", 16_384, assumed=256),
        "send_last": Limit("send_last", "peer_send_last"),
    },
)


def dialect_of(profile: Profile | MetaRoceProfile) -> Dialect:
    """The simulator's RoCEv2 has MRC's profile, and looks the same from here."""
    return METAROCE if isinstance(profile, MetaRoceProfile) else MRC
