"""Any graph at all, from a list of its links."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from plait._core import MAX_PLANES
from plait.errors import ConfigError
from plait.fabric import limits
from plait.fabric.graph import HOST, Fabric
from plait.fabric.wiring import Links, islands, spans, wire
from plait.text import suggest

NodeId = int | str
Link = tuple[NodeId, NodeId, float, float]
"""Two ends, the rate in bits per second and the delay in picoseconds."""

_HIGHEST_TIER = 127  # tiers are int8


class LinkError(ConfigError):
    """One link is at fault. A reader turns its index into a line."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(index, cause)
        self.index = index
        self.cause = cause

    def __str__(self) -> str:
        return f"link {self.index}: {self.cause}"


def from_links(
    links: Iterable[Link],
    *,
    hosts: int | Sequence[NodeId],
    switches: Sequence[NodeId] | None = None,
    switch_latency_ps: float = 0,
) -> Fabric:
    """A fabric in which a host's k-th link is its port, and so its plane, k.

    `hosts` lists the hosts in order, or counts them if they are 0, 1, 2 and so on. Every other
    end is a switch. Listing `switches` fixes their order and catches misspelt names.
    """
    links = list(links)
    limits.require_between("switch_latency_ps", switch_latency_ps, 0, limits.LONGEST_DELAY_PS)
    if not links:
        raise ConfigError("a fabric needs at least one link")
    if not isinstance(hosts, Sequence):
        limits.require_count("hosts", hosts)
        if hosts > len(links):
            raise ConfigError(f"{hosts:,} hosts need a link each, but there are {len(links):,}")
        hosts = range(hosts)
    if not hosts:
        raise ConfigError("a fabric needs at least one host")
    limits.require_room_for_links(len(links))
    if switches is None:
        known = set(hosts)
        switches = list({end: None for link in links for end in link[:2] if end not in known})
    limits.require_at_most(len(hosts), "hosts", limits.MOST_HOSTS)
    limits.require_at_most(len(switches), "switches", limits.MOST_SWITCHES)
    ids = [*hosts, *switches]
    names = _names(ids, len(hosts))
    nodes = {id_: node for node, id_ in enumerate(ids)}

    rows = []
    for index, link in enumerate(links):
        try:
            rows.append(_checked(link, nodes, len(hosts)))
        except ConfigError as error:
            raise LinkError(index, str(error)) from None
    table = np.array(rows, np.int64)
    degree = np.bincount(table[:, :2].ravel(), minlength=len(ids))
    is_host = np.arange(len(ids)) < len(hosts)
    fabric = wire(
        [Links(*table.T)],
        hosts=len(hosts),
        planes=_planes(degree[is_host], ids),
        tier=np.zeros(len(ids)),
        plane=np.zeros(len(ids)),
        latency_ps=np.where(is_host, 0, round(switch_latency_ps)),
    )
    tier = _tiers(fabric, ids)
    return replace(fabric, tier=tier, plane=_switch_planes(fabric), given_names=names)


def _names(ids: Sequence[NodeId], hosts: int) -> tuple[str, ...]:
    names = tuple(
        id_ if isinstance(id_, str) else f"host{node}" if node < hosts else f"switch{id_}"
        for node, id_ in enumerate(ids)
    )
    for labels in (ids, names):
        label, uses = Counter(labels).most_common(1)[0]
        if uses > 1:
            raise ConfigError(f"two nodes are both called {label!r}")
    return names


def _checked(link: Link, nodes: Mapping[NodeId, int], hosts: int) -> tuple[int, int, int, int]:
    if len(link) != 4:
        raise ConfigError(f"{link!r} is not two ends, a rate and a delay")
    a, b, rate_bps, delay_ps = link
    for end in (a, b):
        if end not in nodes:
            hint = suggest(end, map(str, nodes)) if isinstance(end, str) else ""
            raise ConfigError(f"{end!r} is neither a host nor a switch{hint}")
    if a == b:
        raise ConfigError(f"both ends are {a!r}")
    if nodes[a] < hosts and nodes[b] < hosts:
        raise ConfigError(f"{a!r} and {b!r} are both hosts: put a switch between them")
    limits.require_between("the rate", rate_bps, 1, limits.FASTEST_BPS)
    limits.require_between("the delay", delay_ps, 0, limits.LONGEST_DELAY_PS)
    return nodes[a], nodes[b], round(rate_bps), round(delay_ps)


def _planes(links_of_host: NDArray[np.int64], ids: Sequence[NodeId]) -> int:
    fewest, most = int(links_of_host.argmin()), int(links_of_host.argmax())
    planes = int(links_of_host[most])
    if not links_of_host[fewest]:
        raise ConfigError(f"host {ids[fewest]!r} has no link")
    if links_of_host[fewest] != planes:
        raise ConfigError(
            f"host {ids[most]!r} has {planes} links and host {ids[fewest]!r} has "
            f"{links_of_host[fewest]}: every host needs one for each plane"
        )
    if planes > MAX_PLANES:
        raise ConfigError(f"hosts have {planes} links, but the limit is {MAX_PLANES}")
    return planes


def _tiers(fabric: Fabric, ids: Sequence[NodeId]) -> NDArray[np.int8]:
    tier = np.full(fabric.nodes, HOST, np.int8)
    seen, degree = np.zeros(fabric.nodes, np.bool_), np.diff(fabric.first_port)
    frontier, distance = np.arange(fabric.hosts, dtype=np.int32), 0
    while len(frontier):
        tier[frontier], seen[frontier] = min(distance, _HIGHEST_TIER), True
        reached = fabric.neighbour[spans(fabric.first_port[frontier], degree[frontier])]
        frontier = np.unique(reached[~seen[reached]])
        distance += 1
    if not seen.all():
        raise ConfigError(f"no host can reach switch {ids[int(seen.argmin())]!r}")
    return tier


def _switch_planes(fabric: Fabric) -> NDArray[np.int8]:
    """Where planes are joined, their switches count as the lowest one's."""
    island = islands(fabric)
    plane = np.full(fabric.nodes, -1, np.int8)
    for number in reversed(range(fabric.planes)):
        plane[island[fabric.neighbour[fabric.first_port[: fabric.hosts] + number]]] = number
    return plane[island]
