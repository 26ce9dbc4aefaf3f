"""Shortest-path forwarding tables for any graph.

Switches whose ports lead to the same neighbours, such as the leaves of a pod, are *twins*: they
choose the same ports for every destination but themselves. Working once for each set of twins is
what makes a Clos network cheap, without assuming that the graph is one.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from plait.errors import ConfigError
from plait.fabric.graph import Fabric, Forwarding
from plait.fabric.limits import LARGEST_INDEX, require_memory
from plait.fabric.wiring import islands, offsets, spans

_BATCH = 2**22  # ports times destinations that are compared at once
_BYTES_PER_ENTRY = 10  # with the distances behind it
_BYTES_PER_GROUP_PORT = 8


@dataclass(frozen=True)
class _Twins:
    """Some sets of twins with one number of ports. Switches are numbered within their island."""

    neighbours: NDArray[np.int32]
    """For each set and port. One past the last switch stands for a port that is of no use."""
    switches: NDArray[np.int64]
    set_of: NDArray[np.int64]
    """For each of `switches`."""


class _Groups:
    """The groups of ports found so far."""

    def __init__(self) -> None:
        self.sizes = [np.zeros(1, np.int64)]
        self.ports = [np.zeros(0, np.int32)]
        self._count = 1
        self._length = 0

    def reserve(self, sizes: NDArray[np.int64]) -> int:
        """The number of the first of these groups, whose ports the caller then appends."""
        first = self._count
        self.sizes.append(sizes)
        self._count += len(sizes)
        self._length += int(sizes.sum())
        what = f"a forwarding table of {self._length:,} or more next hops"
        require_memory(what, self._length * _BYTES_PER_GROUP_PORT)
        if max(self._count, self._length) > LARGEST_INDEX:
            raise ConfigError(f"{what} is over the limit of {LARGEST_INDEX:,}")
        return first


def forwarding(fabric: Fabric, down: NDArray[np.bool_] | None = None) -> Forwarding:
    """Every switch's ports on shortest paths, none of which passes through a host.

    No path leaves by a port that is `down`. Mark both ends of a link to avoid it both ways.
    """
    if down is not None and np.shape(down) != (fabric.ports,):
        raise ConfigError(f"down must have one entry for each of the {fabric.ports:,} ports")
    island = islands(fabric)
    switches = fabric.hosts + np.argsort(island[fabric.hosts :], kind="stable")
    has_hosts = np.zeros(fabric.nodes, np.bool_)
    has_hosts[fabric.neighbour[: fabric.first_port[fabric.hosts]]] = True
    edges = switches[has_hosts[switches]]
    edge = np.full(fabric.nodes, -1, np.int32)
    edge[edges] = np.arange(len(edges))
    first_edge = np.searchsorted(island[edges], island, "left").astype(np.int32)
    end_edge = np.searchsorted(island[edges], island, "right").astype(np.int32)
    row = offsets(end_edge - first_edge)
    require_memory(f"a forwarding table of {row[-1]:,} entries", int(row[-1]) * _BYTES_PER_ENTRY)
    entries = np.zeros(row[-1], np.int32)

    bounds = np.flatnonzero(np.diff(island[switches], prepend=-1, append=-1))
    groups = _Groups()
    place = np.zeros(fabric.nodes, np.int32)
    for index in np.flatnonzero(np.diff(bounds) > 1):
        nodes = switches[bounds[index] : bounds[index + 1]]
        targets = np.flatnonzero(has_hosts[nodes])
        if not len(targets):
            continue
        place[: fabric.hosts] = len(nodes)
        place[nodes] = np.arange(len(nodes))
        batches = list(_find_twins(fabric, nodes, place, down, len(targets)))
        distance = _distances(batches, len(nodes), targets)
        for twins in batches:
            members = nodes[twins.switches]
            chosen = _choose(twins, distance, fabric.first_port[members], groups)
            entries[row[members, None] + np.arange(len(targets))] = chosen
    entries[row[edges] + edge[edges] - first_edge[edges]] = 0
    return Forwarding(
        edge=edge,
        first_edge=first_edge,
        end_edge=end_edge,
        row=row[:-1],
        entries=entries,
        group_start=offsets(np.concatenate(groups.sizes)).astype(np.int32),
        group_ports=np.concatenate(groups.ports),
    )


def _find_twins(
    fabric: Fabric,
    nodes: NDArray[np.int64],
    place: NDArray[np.int32],
    down: NDArray[np.bool_] | None,
    targets: int,
) -> Iterator[_Twins]:
    degrees = fabric.first_port[nodes + 1] - fabric.first_port[nodes]
    for degree in sorted(set(degrees.tolist())):
        switches = np.flatnonzero(degrees == degree)
        ports = fabric.first_port[nodes[switches], None] + np.arange(degree)
        neighbours = place[fabric.neighbour[ports]]
        if down is not None:
            neighbours[np.asarray(down, np.bool_)[ports]] = len(nodes)
        alike: dict[bytes, list[int]] = defaultdict(list)
        for index, each in enumerate(neighbours):
            alike[each.tobytes()].append(index)
        sets = list(alike.values())
        step = max(1, _BATCH // (degree * targets))
        for start in range(0, len(sets), step):
            batch = sets[start : start + step]
            yield _Twins(
                neighbours=neighbours[[members[0] for members in batch]],
                switches=switches[[member for members in batch for member in members]],
                set_of=np.repeat(np.arange(len(batch)), [len(members) for members in batch]),
            )


def _distances(
    batches: list[_Twins], switches: int, targets: NDArray[np.int64]
) -> NDArray[np.unsignedinteger]:
    """Hops from each switch to each target, or the type's maximum where there is no way.

    This is a breadth-first search from all targets at once, with one bit for each.
    """
    words = -(-len(targets) // 64)
    frontier = np.zeros((switches + 1, words), np.uint64)
    byte, bit = np.divmod(np.arange(len(targets)), 8)
    frontier.view(np.uint8)[targets, byte] = 128 >> bit
    unseen = ~frontier
    distance: NDArray[np.unsignedinteger] = np.zeros((switches + 1, len(targets)), np.uint8)
    hops = 0
    while True:
        beyond = np.unpackbits(unseen.view(np.uint8), axis=1, count=len(targets))
        if not frontier.any():
            distance[beyond.view(np.bool_)] = np.iinfo(distance.dtype).max
            return distance
        hops += 1
        if hops == np.iinfo(distance.dtype).max:
            distance = distance.astype(np.min_scalar_type(hops + 1))
        distance += beyond
        reached = np.zeros_like(frontier)
        for twins in batches:
            heard = np.bitwise_or.reduce(frontier[twins.neighbours], axis=1)
            reached[twins.switches] = heard[twins.set_of]
        frontier = reached & unseen
        unseen &= ~frontier


def _choose(
    twins: _Twins,
    distance: NDArray[np.unsignedinteger],
    first_port: NDArray[np.int32],
    groups: _Groups,
) -> NDArray[np.int64]:
    """The group of each switch for each target. A run of targets with equal ports shares one."""
    through = distance[twins.neighbours]  # by set, port and target
    nearest = through.min(axis=1)
    reachable = nearest < np.iinfo(distance.dtype).max
    best = (through == nearest[:, None]) & reachable[:, None]
    starts_run = reachable.copy()
    starts_run[:, 1:] &= (best[:, :, 1:] != best[:, :, :-1]).any(axis=1)
    run_set, run_target = np.nonzero(starts_run)
    run, port = np.nonzero(best[run_set, :, run_target])
    run_size = np.bincount(run, minlength=len(run_set))
    first_run = offsets(starts_run.sum(axis=1))
    first_choice = offsets(run_size)[first_run]

    # Each twin gets a copy of its set's runs, moved to its own ports.
    runs, choices = np.diff(first_run)[twins.set_of], np.diff(first_choice)[twins.set_of]
    first_group = groups.reserve(run_size[spans(first_run[twins.set_of], runs)])
    ports = port[spans(first_choice[twins.set_of], choices)] + np.repeat(first_port, choices)
    groups.ports.append(ports.astype(np.int32))
    group = (starts_run.cumsum(axis=1) - 1)[twins.set_of] + first_group + offsets(runs)[:-1, None]
    return np.where(reachable[twins.set_of], group, 0)
