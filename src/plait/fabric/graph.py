"""The one port-level graph, in arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

HOST, LEAF, SPINE, CORE, SCALE_UP = 0, 1, 2, 3, -1  # tiers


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
