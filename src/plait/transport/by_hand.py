"""Sets up one connection from values that were agreed by other means (MetaRoCE §10, MRC §10.1.2).

The peer may be any implementation, so such a connection carries none of plait's own messages.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from plait import _core
from plait.errors import ConfigError
from plait.profiles import UDP_PORTS
from plait.profiles.dialects import MAX_QP, Dialect
from plait.profiles.values import check_range, fill
from plait.transport.addresses import IPAddress, join_host_port
from plait.transport.connection import Connection
from plait.transport.sockets import ANY_SOURCE_PORT, Attachment
from plait.transport.station import Station

T = TypeVar("T")
Tags = Iterable[int] | Mapping[int, tuple[int, int]]

_ALL_TAGS = range(256)
_NO_LIMIT = 1 << 62


def peer_planes(
    station: Station,
    addresses: list[IPAddress],
    udp_port: int | Sequence[int] | None,
    source_ports: range | Sequence[range] | None,
) -> tuple[Attachment, ...]:
    count, ours = len(addresses), station.attachments
    if not 1 <= count <= len(ours):
        raise ConfigError(f"give the peer's address on 1 to {len(ours)} planes, not on {count}")
    ports = _for_each("udp_port", udp_port, UDP_PORTS[station.protocol], count)
    sources = _for_each("source_ports", source_ports, ANY_SOURCE_PORT, count)
    planes = []
    for local, address, port, source in zip(ours, addresses, ports, sources, strict=False):
        if address.version != local.address.version:
            raise ConfigError(f"{local.address} and {address} must both be IPv4, or both IPv6")
        check_range("udp_port", port, 1, 65535)
        if source is not ANY_SOURCE_PORT and not (
            isinstance(source, range)
            and source.step == 1
            and 0 < source.start < source.stop <= 65536
        ):
            raise ConfigError(f"source_ports must be a range of UDP ports, not {source!r}")
        planes.append(Attachment(address, port, source.start, len(source)))
    return tuple(planes)


def _for_each(name: str, given: T | Sequence[T] | None, default: T, planes: int) -> list[Any]:
    if not isinstance(given, list | tuple):
        return [default if given is None else given] * planes
    if len(given) != planes:
        raise ConfigError(f"{name} needs one value, or one for each of {planes} planes")
    return list(given)


def describe(
    station: Station,
    *,
    qps: tuple[int, int],
    psns: tuple[int, int],
    pmtu: int,
    tags: Tags | None,
    limits: Mapping[str, int],
) -> _core.ConnectionSetup:
    """Each pair is this end's value, then the peer's."""
    dialect, setup = station.dialect, _core.ConnectionSetup()
    for name, qp in zip(("qp", "peer_qp"), qps, strict=True):
        check_range(name, qp, dialect.least_qp, MAX_QP)
    if not isinstance(pmtu, int) or pmtu not in dialect.pmtus:
        choices = ", ".join(map(str, reversed(dialect.pmtus)))
        raise ConfigError(f"{dialect.title} has no PMTU of {pmtu!r}: choose from {choices}")
    setup.qp, setup.peer_qp, setup.pmtu = *qps, pmtu
    if tags is not None:
        station.require_verbs("tags=")
        setup.tags = _tag_setups(dialect, tags, psns)
    return fill(setup, _first_psns(dialect, psns) | _peer_limits(dialect, limits))


def _first_psns(dialect: Dialect, psns: tuple[int, int]) -> dict[str, int]:
    if not isinstance(psns, tuple | list) or len(psns) != 2:
        raise ConfigError(f"a tag starts from a pair (psn, peer_psn), not from {psns!r}")
    for name, psn in zip(("psn", "peer_psn"), psns, strict=True):
        check_range(name, psn, 0, 2**dialect.psn_bits - 1)
    return {"first_psn": psns[0], "peer_first_psn": psns[1]}


def _tag_setups(dialect: Dialect, tags: Tags, psns: tuple[int, int]) -> list[_core.TagSetup]:
    if not isinstance(tags, Iterable) or not tags:
        raise ConfigError(f"tags must list at least one tag, and is {tags!r}")
    setups = {}
    for tag in tags:
        check_range("a tag", tag, 0, _ALL_TAGS[-1])
        starts = tags[tag] if isinstance(tags, Mapping) else psns
        setups[tag] = fill(_core.TagSetup(), {"tag": tag} | _first_psns(dialect, starts))
    return list(setups.values())


def _peer_limits(dialect: Dialect, given: Mapping[str, int]) -> dict[str, int]:
    limits = {f"peer_{name}": limit for name, limit in dialect.limits.items() if limit.setup_field}
    for name in given:
        if name not in limits:
            raise ConfigError(f"{dialect.title} has no {name}: its limits are {', '.join(limits)}")
    values = {}
    for name, limit in limits.items():
        value = given.get(name, limit.assumed)
        if limit.most:
            check_range(name, value, 1, limit.most)
        values[str(limit.setup_field)] = value if limit.most else bool(value)
    return values


def attach(
    station: Station,
    planes: tuple[Attachment, ...],
    setup: _core.ConnectionSetup,
    *,
    rtt_us: float,
    immediates: int | None,
) -> Connection:
    check_range("rtt_us", rtt_us, 0.001, 10_000_000)
    if immediates is None:
        station.require_verbs("immediates=None")
    else:
        check_range("immediates", immediates, 0, 1 << 20)
    setup.plane_rtts = [round(rtt_us * 1000)] * len(planes)
    every_tag = _ALL_TAGS if station.dialect.has_verbs else station.dialect.tags
    with station.reactor.lock:
        qp, peer = setup.qp, station.reserve_given(planes, setup.qp)
        try:
            setup.node = peer.node
            station.driver.connect(setup)
            if immediates is not None:
                station.driver.post_receives(qp, immediates)
            station.reactor.connections[qp] = connection = Connection(
                station,
                peer,
                qp,
                None,
                peer=join_host_port(str(planes[0].address), planes[0].port),
                pmtu=setup.pmtu,
                credits=_NO_LIMIT,
                tags=tuple(tag.tag for tag in setup.tags) or every_tag,
                allowance=immediates,
            )
        except BaseException:
            station.release(qp, None, peer)
            raise
    return connection
