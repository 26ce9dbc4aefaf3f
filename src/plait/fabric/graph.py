"""The one port-level graph, in arrays."""

from dataclasses import dataclass
from functools import cached_property
from string import digits

import numpy as np
from numpy.typing import NDArray

from plait.errors import ConfigError
from plait.text import suggest

HOST, LEAF, SPINE, CORE, SCALE_UP = 0, 1, 2, 3, -1  # tiers

_TIER_NAMES = {HOST: "host", LEAF: "leaf", SPINE: "spine", CORE: "core", SCALE_UP: "scaleup"}
_MOST_COMPARED = 5000  # names, when looking for the nearest


@dataclass(frozen=True, eq=False)
class Fabric:
    """Nodes are hosts, from 0, and then switches. A host is one GPU with its NIC.

    Each node owns a run of ports. A host's are one for each plane, in order, and then its
    scale-up port if it has one. A link is two ports that are each other's `peer`.
    """

    hosts: int
    planes: int
    first_port: NDArray[np.int32]
    """For each node, and once more at the end."""
    tier: NDArray[np.int8]
    """For each node. In a graph made from links, a switch's distance from the nearest host."""
    plane: NDArray[np.int8]
    """For each node; -1 for hosts and scale-up switches."""
    latency_ps: NDArray[np.int64]
    """For each node: from a packet's last bit in, to when it may leave."""
    peer: NDArray[np.int32]
    """For each port."""
    rate_bps: NDArray[np.int64]
    """For each port."""
    delay_ps: NDArray[np.int64]
    """For each port."""
    hosts_per_server: int = 1
    """Hosts are numbered server by server, and a host's place in its server is its rail."""
    rail_only: bool = False
    """A packet keeps to its source's rail, and crosses over in the destination's server."""
    given_names: tuple[str, ...] | None = None
    """For each node, in a graph made from links."""

    @property
    def nodes(self) -> int:
        return len(self.tier)

    @property
    def ports(self) -> int:
        return len(self.peer)

    @cached_property
    def owner(self) -> NDArray[np.int32]:
        """The node of each port."""
        return np.repeat(np.arange(self.nodes, dtype=np.int32), np.diff(self.first_port))

    @cached_property
    def neighbour(self) -> NDArray[np.int32]:
        """The node that each port leads to."""
        return self.owner[self.peer]

    @cached_property
    def port_plane(self) -> NDArray[np.int8]:
        """The plane of each port; -1 at both ends of a scale-up link."""
        plane = self.plane[self.owner]
        of_hosts = self.first_port[: self.hosts, None] + np.arange(self.planes)
        plane[of_hosts] = plane[self.peer[of_hosts]] = np.arange(self.planes)
        return plane

    def ports_of(self, node: int) -> NDArray[np.int32]:
        return np.arange(self.first_port[node], self.first_port[node + 1], dtype=np.int32)

    def ports_between(self, a: int, b: int) -> NDArray[np.int32]:
        """The ports of node `a` that lead to node `b`. Their `peer` is the way back."""
        ports = self.ports_of(a)
        return ports[np.flatnonzero(self.neighbour[ports] == b)]

    def node_name(self, node: int) -> str:
        """``host3``, ``leaf2``, or with several planes ``p1.spine0``."""
        return self._names[node]

    def port_name(self, port: int) -> str:
        """``leaf2->spine0``, or among parallel links ``leaf2->spine0#1``."""
        a, b = int(self.owner[port]), int(self.neighbour[port])
        name = f"{self._names[a]}->{self._names[b]}"
        parallel = self.ports_between(a, b)
        return name if len(parallel) == 1 else f"{name}#{parallel.searchsorted(port)}"

    def node(self, name: str) -> int:
        """The node with a name. One in lower case, as all of plait's are, may be given in any."""
        # `p0.leaf2` works with one plane too, so that a sweep can vary the number of planes.
        for written in (name, name.lower()):
            for spelling in (written, written.removeprefix("p0.")):
                if spelling in self._nodes:
                    return self._nodes[spelling]
        raise ConfigError(f"the fabric has no node {name!r}{_hint(name, self._names)}")

    @cached_property
    def _names(self) -> tuple[str, ...]:
        if self.given_names:
            return self.given_names
        names = np.empty(self.nodes, object)
        for tier, role in _TIER_NAMES.items():
            in_tier = self.tier == tier
            for plane in set(self.plane[in_tier].tolist()):
                stem = f"p{plane}.{role}" if self.planes > 1 and plane >= 0 else role
                nodes = np.flatnonzero(in_tier & (self.plane == plane))
                names[nodes] = [f"{stem}{number}" for number in range(len(nodes))]
        return tuple(names)

    @cached_property
    def _nodes(self) -> dict[str, int]:
        return {name: node for node, name in enumerate(self._names)}


def _hint(name: str, names: tuple[str, ...]) -> str:
    stem = name.rstrip(digits)
    family = [known for known in names if known.rstrip(digits) == stem]
    if len(family) > 1:
        return f": they run from {family[0]!r} to {family[-1]!r}"
    number = name.removeprefix(stem)
    likely = family or [known for known in names if known.endswith(number)] or names
    return suggest(name, likely[:_MOST_COMPARED])


@dataclass(frozen=True, eq=False)
class Forwarding:
    """Every switch's equal-cost next hops towards each *edge* switch, one that has hosts.

    Edge switches are numbered so that those that can reach each other are consecutive. For edge
    ``e``, switch node ``n`` uses group ``entries[row[n] + e - first_edge[n]]``, provided that
    ``first_edge[n] <= e < end_edge[n]``. Group ``g`` is the ports
    ``group_ports[group_start[g]:group_start[g + 1]]``, in rising order. Group 0 is empty.
    """

    edge: NDArray[np.int32]
    """For each node: its number as an edge switch, or -1. Failures do not change it."""
    first_edge: NDArray[np.int32]
    end_edge: NDArray[np.int32]
    row: NDArray[np.int64]
    entries: NDArray[np.int32]
    group_start: NDArray[np.int32]
    group_ports: NDArray[np.int32]

    def group(self, switch: int, edge: int) -> NDArray[np.int32]:
        """The ports of a switch towards an edge: none if it is that edge, or cannot reach it."""
        if not self.first_edge[switch] <= edge < self.end_edge[switch]:
            return self.group_ports[:0]
        group = self.entries[self.row[switch] + edge - self.first_edge[switch]]
        return self.group_ports[self.group_start[group] : self.group_start[group + 1]]
