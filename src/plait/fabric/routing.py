"""Routes between hosts, and what they cost."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plait.errors import ConfigError
from plait.fabric.graph import Fabric, Forwarding
from plait.fabric.tables import forwarding

__all__ = [
    "PathCosts",
    "count_routes",
    "forwarding",
    "landing",
    "longest_path",
    "path_costs",
    "reaches",
    "route",
]

_PS_PER_BYTE_AT_1_BPS = 8e12
_BATCH = 2**16  # pairs walked together, few enough to stay in the cache

Indices = NDArray[np.integer]


@dataclass(frozen=True, eq=False)
class PathCosts:
    """One way, for each of some pairs of hosts. All are zero where there is no path."""

    reachable: NDArray[np.bool_]
    hops: NDArray[np.int32]
    """Links, those of the two hosts included."""
    delay_ps: NDArray[np.int64]
    """Of the links and of the switches between them."""
    ps_per_byte: NDArray[np.float64]
    """Summed over the links, since each stores a packet and then forwards it."""
    slowest_ps_per_byte: NDArray[np.float64]
    """Of the slowest hop, whose links work side by side if several paths are used."""


def route(
    fabric: Fabric, table: Forwarding, source: int, destination: int, plane: int, selector: int
) -> list[int]:
    """The ports by which a packet leaves each node, from its source on.

    The selector is a number in mixed radix: a switch with n equal ports takes the one at
    ``selector % n`` and passes on ``selector // n``.
    """
    _check_hosts(fabric, np.array([source, destination]))
    if not 0 <= plane < fabric.planes:
        raise ConfigError(f"there is no plane {plane}: they run from 0 to {fabric.planes - 1}")
    via = int(landing(fabric, np.array(source), np.array(destination)))
    legs = [(source, via, plane), (via, destination, fabric.planes)]
    ports = []
    for start, end, host_port in legs:
        if start == end:
            continue
        last = int(fabric.peer[fabric.first_port[end] + host_port])
        edge = fabric.owner[last]
        ports.append(int(fabric.first_port[start]) + host_port)
        while (switch := fabric.neighbour[ports[-1]]) != edge:
            group = table.group(switch, table.edge[edge])
            if not len(group):
                raise ConfigError(
                    f"plane {plane} has no path from {fabric.node_name(source)} "
                    f"to {fabric.node_name(destination)}"
                )
            selector, choice = divmod(selector, len(group))
            ports.append(int(group[choice]))
        ports.append(last)
    return ports


def count_routes(
    fabric: Fabric, table: Forwarding, source: int, destination: int, plane: int
) -> int:
    """So many selectors in a row give every route once, if all routes meet choices alike."""
    ports = route(fabric, table, source, destination, plane, 0)
    edge = table.edge[fabric.owner[ports[-1]]]
    return math.prod(len(table.group(switch, edge)) for switch in fabric.owner[ports[1:-1]])


def path_costs(
    fabric: Fabric, table: Forwarding, sources: ArrayLike, destinations: ArrayLike, paths: int = 1
) -> PathCosts:
    """The costs of each pair's `route` in plane 0 with selector 0, with up to `paths` like it."""
    source, destination = (
        _check_hosts(fabric, hosts.ravel()) for hosts in np.broadcast_arrays(sources, destinations)
    )
    costs = PathCosts(
        reachable=np.ones(len(source), np.bool_),
        hops=np.zeros(len(source), np.int32),
        delay_ps=np.zeros(len(source), np.int64),
        ps_per_byte=np.zeros(len(source)),
        slowest_ps_per_byte=np.zeros(len(source)),
    )
    via = landing(fabric, source, destination)
    for start, end, host_port in [(source, via, 0), (via, destination, fabric.planes)]:
        moving = np.flatnonzero((start != end) & costs.reachable)
        for first in range(0, len(moving), _BATCH):
            pairs = moving[first : first + _BATCH]
            first_ports = fabric.first_port[start[pairs]] + host_port
            last_ports = fabric.peer[fabric.first_port[end[pairs]] + host_port]
            _walk(fabric, table, costs, pairs, first_ports, last_ports, paths)
    return costs


def longest_path(fabric: Fabric, table: Forwarding) -> PathCosts:
    """`path_costs` of one pair: that with the most delay, and among equals the slowest links.

    Pairs with no path do not count. If no host can reach another, the costs are zero.
    """
    pairs = []
    for sources, destinations in _candidates(fabric, table):
        farthest = _farthest(path_costs(fabric, table, sources, destinations))
        pairs.append((sources[farthest], destinations[farthest]))
    sources, destinations = np.transpose(pairs)
    farthest = _farthest(path_costs(fabric, table, sources, destinations))
    return path_costs(fabric, table, sources[farthest], destinations[farthest])


def landing(fabric: Fabric, source: Indices, destination: Indices) -> Indices:
    """The host at which a packet leaves the planes, to go on through its scale-up switch."""
    if not fabric.rail_only:
        return destination
    return destination - destination % fabric.hosts_per_server + source % fabric.hosts_per_server


def reaches(
    table: Forwarding, switch: NDArray[np.int32], edge: NDArray[np.int32]
) -> NDArray[np.bool_]:
    """Whether each switch is that edge, or has a next hop towards it."""
    known = (table.first_edge[switch] <= edge) & (edge < table.end_edge[switch])
    known[known] = _group(table, switch[known], edge[known]) > 0
    return np.asarray(known | (table.edge[switch] == edge))


def _check_hosts(fabric: Fabric, hosts: NDArray[np.integer]) -> Indices:
    outside = hosts[(hosts < 0) | (hosts >= fabric.hosts)]
    if len(outside):
        raise ConfigError(f"there is no host {outside[0]}: they run from 0 to {fabric.hosts - 1}")
    return hosts.astype(np.int64)


def _walk(
    fabric: Fabric,
    table: Forwarding,
    costs: PathCosts,
    pairs: Indices,
    port: NDArray[np.int32],
    last_port: NDArray[np.int32],
    paths: int,
) -> None:
    """Add the costs from each `port` of a host to the `last_port` of an edge switch."""

    def add(pairs: Indices, port: NDArray[np.int32], width: Indices) -> None:
        ps_per_byte = _PS_PER_BYTE_AT_1_BPS / fabric.rate_bps[port]
        costs.hops[pairs] += 1
        costs.delay_ps[pairs] += fabric.delay_ps[port] + fabric.latency_ps[fabric.neighbour[port]]
        costs.ps_per_byte[pairs] += ps_per_byte
        costs.slowest_ps_per_byte[pairs] = np.maximum(
            costs.slowest_ps_per_byte[pairs], ps_per_byte / width
        )

    # A switch on a shortest path has a next hop, so only the first one can lack it.
    edge = table.edge[fabric.owner[last_port]]
    known = reaches(table, fabric.neighbour[port], edge)
    costs.reachable[pairs] = known
    pairs, port, edge = pairs[known], port[known], edge[known]
    width = np.ones(len(pairs), np.int64)
    add(pairs, last_port[known], width)
    while len(pairs):
        add(pairs, port, width)
        group = _group(table, fabric.neighbour[port], edge)
        onward = group > 0
        pairs, edge, group = pairs[onward], edge[onward], group[onward]
        first, end = table.group_start[group], table.group_start[group + 1]
        port, width = table.group_ports[first], np.minimum(width[onward] * (end - first), paths)


def _group(
    table: Forwarding, switch: NDArray[np.int32], edge: NDArray[np.int32]
) -> NDArray[np.int32]:
    return table.entries[table.row[switch] + edge - table.first_edge[switch]]


def _candidates(fabric: Fabric, table: Forwarding) -> Iterator[tuple[Indices, Indices]]:
    """Batches of pairs that include the farthest. Hosts of one edge differ only in their link."""
    port = fabric.first_port[: fabric.hosts]
    edge = table.edge[fabric.neighbour[port]]
    worst_first = np.lexsort((fabric.rate_bps[port], -fabric.delay_ps[port], edge))
    starts = np.flatnonzero(np.diff(edge[worst_first], prepend=-1))
    worst = worst_first[starts]
    second_worst = worst_first[np.minimum(starts + 1, fabric.hosts - 1)]

    def crossing(hosts: Indices) -> Indices:
        """Their neighbours on another rail, if it takes a further leg to reach those."""
        return landing(fabric, hosts + 1, hosts)

    yield worst, second_worst
    yield worst, crossing(second_worst)
    yield worst, crossing(worst)
    island = table.first_edge[fabric.neighbour[port[worst]]]
    for hosts in np.split(worst, np.flatnonzero(np.diff(island)) + 1):
        step = max(1, _BATCH // len(hosts))
        for first in range(0, len(hosts), step):
            sources = hosts[first : first + step]
            yield np.repeat(sources, len(hosts)), np.tile(crossing(hosts), len(sources))


def _farthest(costs: PathCosts) -> int:
    longest = costs.delay_ps == costs.delay_ps.max()
    return int(np.where(longest, costs.ps_per_byte, -1).argmax())
