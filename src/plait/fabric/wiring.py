"""From arrays of links to ports, and from ports to the islands that they join."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plait.fabric.graph import Fabric


class Links(NamedTuple):
    """A link from each node of `a` to the matching one of `b`. All four are broadcast."""

    a: ArrayLike
    b: ArrayLike
    rate_bps: ArrayLike
    delay_ps: ArrayLike


def wire(
    batches: Sequence[Links],
    *,
    hosts: int,
    planes: int,
    tier: ArrayLike,
    plane: ArrayLike,
    latency_ps: ArrayLike,
    hosts_per_server: int = 1,
    rail_only: bool = False,
) -> Fabric:
    """The fabric in which each node's ports come in the order of its links."""
    columns = list(zip(*(np.broadcast_arrays(*batch) for batch in batches), strict=True))

    def joined(column: int, kind: type[np.integer]) -> NDArray[np.integer]:
        return np.concatenate(columns[column], axis=None, dtype=kind)

    tiers = np.asarray(tier, np.int8)
    ends = np.column_stack([joined(0, np.int32), joined(1, np.int32)]).ravel()
    end_of_port, port_of_end = number_ports(ends)
    link = end_of_port >> 1
    return Fabric(
        hosts=hosts,
        planes=planes,
        first_port=offsets(np.bincount(ends, minlength=len(tiers))).astype(np.int32),
        tier=tiers,
        plane=np.asarray(plane, np.int8),
        latency_ps=np.asarray(latency_ps, np.int64),
        peer=port_of_end[end_of_port ^ 1],
        rate_bps=np.asarray(joined(2, np.int64)[link], np.int64),
        delay_ps=np.asarray(joined(3, np.int64)[link], np.int64),
        hosts_per_server=hosts_per_server,
        rail_only=rail_only,
    )


def number_ports(ends: NDArray[np.integer]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Given the nodes at the ends of links, pair by pair: each port's end and each end's port."""
    end_of_port = np.argsort(ends, kind="stable").astype(np.int32)
    port_of_end = np.empty_like(end_of_port)
    port_of_end[end_of_port] = np.arange(len(ends), dtype=np.int32)
    return end_of_port, port_of_end


def islands(fabric: Fabric) -> NDArray[np.int32]:
    """For each node, the lowest switch that it reaches through switches alone. A host: itself."""
    near, far = fabric.owner, fabric.neighbour
    trunk = (near >= fabric.hosts) & (far > near)
    a, b = near[trunk], far[trunk]
    island = np.arange(fabric.nodes, dtype=np.int32)
    while len(a):
        np.minimum.at(island, np.maximum(a, b), np.minimum(a, b))
        while not np.array_equal(root := island[island], island):
            island = root
        a, b = island[a], island[b]
        a, b = a[a != b], b[a != b]
    return island


def offsets(sizes: ArrayLike) -> NDArray[np.int64]:
    """Where each of some runs starts if they are laid end to end, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def spans(starts: NDArray[np.integer], sizes: NDArray[np.integer]) -> NDArray[np.int64]:
    """The ranges of these sizes from these starts, end to end."""
    at = offsets(sizes)
    indices = np.arange(int(at[-1]), dtype=np.int64)
    indices += np.repeat(starts - at[:-1], sizes)
    return indices
