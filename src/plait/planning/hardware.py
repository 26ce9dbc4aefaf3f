"""The graph as things to buy: devices, their cages and links, and the stage that brings each."""

from __future__ import annotations

import re
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from plait.fabric import clos, limits
from plait.fabric.graph import CORE, LEAF, SPINE
from plait.fabric.wiring import spans
from plait.planning.cluster import Nos
from plait.planning.design import Design
from plait.planning.values import ceil_div

ROLES = ("server", "leaf", "spine", "core")  # by tier
Indices = NDArray[np.int32]

_BYTES_PER_LINK = 200  # at the peak, with its cabling


class Hardware:
    """The final build. Devices are the servers and then the switches, in the graph's order.

    A link is known by its `lower` and `upper` port in `fabric`, where a host is one NIC. Links
    come in the order of their lower ports, so the servers' are first.
    """

    def __init__(self, design: Design) -> None:
        self.design, nics = design, design.nics
        self.servers, links = design.stages[-1].nodes, design.sizing.links
        limits.require_memory(f"a plan of {links:,} links", links * _BYTES_PER_LINK)
        fabric = self.fabric = clos(**design.sizing.clos(self.servers))
        switches = np.flatnonzero(fabric.tier >= LEAF)

        self.device = np.full(fabric.nodes, -1, np.int32)
        """For each node of the graph; -1 for a scale-up switch, which is part of its server."""
        self.device[: fabric.hosts] = np.arange(fabric.hosts) // nics.per_node
        self.device[switches] = self.servers + np.arange(len(switches))
        self.node: Indices = np.concatenate(
            [np.arange(self.servers) * nics.per_node, switches], dtype=np.int32
        )
        """For each device: its node, or a server's first."""
        self.tier, self.plane = fabric.tier[self.node], fabric.plane[self.node]

        # Each node's ports lead down and then up, and a host's last leads into its server.
        sizing = design.sizing
        uplinks = np.array([fabric.planes, sizing.to_spines.uplinks, sizing.to_cores.uplinks, 0, 0])
        self._uplinks = uplinks[fabric.tier].astype(np.int32)
        self._first_uplink = fabric.first_port[1:] - self._uplinks
        self._first_uplink[: fabric.hosts] = fabric.first_port[: fabric.hosts]
        self.lower: Indices = spans(self._first_uplink, self._uplinks).astype(np.int32)
        self.upper: Indices = fabric.peer[self.lower]
        self.lower_node: Indices = np.repeat(np.arange(fabric.nodes, dtype=np.int32), self._uplinks)
        self.upper_node: Indices = fabric.owner[self.upper]
        self.link_tier = fabric.tier[self.lower_node]
        """For each link: 0 from a server, 1 from a leaf, 2 from a spine."""

        self.stage = self._stages()
        """For each device."""
        of_node = self.stage[self.device]
        self.link_stage = np.maximum(of_node[self.lower_node], of_node[self.upper_node])

    def _stages(self) -> NDArray[np.int8]:
        """A switch comes with the first device below it, once its tier has anything to join."""
        design = self.design
        sizes = [stage.nodes for stage in design.stages]
        stage = np.zeros(len(self.node), np.int8)
        stage[: self.servers] = np.searchsorted(sizes, np.arange(self.servers), "right")
        for tier in (LEAF, SPINE, CORE):
            unused = sum(design.sizing.tiers(nodes) < tier for nodes in sizes)
            devices = np.flatnonzero(self.tier == tier)
            stage[devices] = np.maximum(stage[self.below(devices)[0]], unused)
        return stage

    def below(self, switches: NDArray[np.integer]) -> tuple[Indices, Indices]:
        """The first and the last device that each leads down to."""
        fabric, nodes = self.fabric, self.node[switches]
        ports = (fabric.first_port[nodes], self._first_uplink[nodes] - 1)
        first, last = (self.device[fabric.owner[fabric.peer[each]]] for each in ports)
        return first, last

    # Cages. A switch has those for its downlinks first, and the same ones for uplinks on all.

    def per_cage(self, tier: int, *, up: bool) -> int:
        """The logical ports of one cage, at a device of this tier."""
        nics, need = self.design.nics, self.design.sizing.need
        if tier == 0:
            return ceil_div(nics.planes, nics.cages)
        bps = need.link_bps if tier == LEAF and not up else need.uplink_bps
        return self.design.switches[tier - 1].per_cage(bps)

    def cage_bps(self, tier: int) -> int:
        nics = self.design.nics
        return self.design.switches[tier - 1].cage_bps if tier else nics.bps // nics.cages

    def cages_of(
        self, links: NDArray[np.integer], tier: int, *, upper: bool
    ) -> tuple[Indices, Indices]:
        """For links of one tier: the cage of that end, counted in its node, and the port in it."""
        if upper:
            slot = self.upper[links] - self.fabric.first_port[self.upper_node[links]]
            return np.divmod(slot, self.per_cage(tier + 1, up=False))
        slot = self.lower[links] - self._first_uplink[self.lower_node[links]]
        cage, port = np.divmod(slot, self.per_cage(tier, up=True))
        sizing = self.design.sizing
        if tier:
            of_a_leaf = sizing.nics_per_leaf + sizing.reserved_ports
            of_a_spine = (sizing.leaves_per_pod or 0) * sizing.to_spines.parallel
            down = of_a_leaf if tier == LEAF else of_a_spine
            cage += ceil_div(down, self.per_cage(tier, up=False))
        return cage, port

    def links_of(self, tier: int) -> Indices:
        return np.flatnonzero(self.link_tier == tier).astype(np.int32)

    # Names.

    @cached_property
    def names(self) -> list[str]:
        """For each device. They are host names, and never change as the cluster grows."""
        match = re.fullmatch(r"(.*?)(\d+)", self.design.cluster.first_server)
        assert match
        stem, first = match.groups()
        width = max(len(first), len(str(int(first) + self.servers - 1)))
        if "first_server" in self.design.cluster.model_fields_set:
            width = len(first)
        names = [f"{stem}{int(first) + number:0{width}}" for number in range(self.servers)]
        switches = self.node[self.servers :].tolist()
        return names + [self.fabric.node_name(node).replace(".", "-") for node in switches]

    @cached_property
    def interfaces(self) -> NDArray[np.object_]:
        """For each port of the graph, as its system names it; None for a scale-up link."""
        return self.interfaces_under(self.design.nos)

    def interfaces_under(self, nos: Nos | None) -> NDArray[np.object_]:
        """The same, were the switches to run this system."""
        names = np.full(self.fabric.ports, None, object)
        for tier in np.unique(self.link_tier).tolist():
            links = self.links_of(tier)
            for upper, ports in ((False, self.lower), (True, self.upper)):
                cage, port = self.cages_of(links, tier, upper=upper)
                split = self.per_cage(tier + upper, up=not upper)
                slots = cage * split + port
                if tier + upper:
                    name = partial(_switch_interface, nos, self.cage_bps(tier + upper), split)
                else:
                    slots += self.lower_node[links] % self.design.nics.per_node * self.fabric.planes
                    name = partial(_nic_interface, nos, self.fabric.planes)
                known = [name(slot) for slot in range(int(slots.max()) + 1)]
                names[ports[links]] = np.array(known, object)[slots]
        return names

    # Counts.

    def switch_counts(self, stage: int) -> dict[str, int]:
        counts = np.bincount(self.tier[self.stage <= stage], minlength=len(ROLES)).tolist()
        return dict(zip(ROLES[1:], counts[1:], strict=True))

    def link_counts(self, stage: int) -> dict[str, int]:
        installed = self.link_stage <= stage
        return {
            name: int(np.count_nonzero(installed & (self.link_tier == tier)))
            for tier, name in enumerate(("host", "leaf_spine", "spine_core"))
        }


def _nic_interface(nos: Nos | None, planes: int, slot: int) -> str:
    nic, plane = divmod(slot, planes)
    stem = f"ib{nic}" if nos is None else f"eth{nic + 1}"  # eth0 is management
    return stem if planes == 1 else f"{stem}p{plane}"


def _switch_interface(nos: Nos | None, cage_bps: int, split: int, slot: int) -> str:
    cage, port = divmod(slot, split)
    if nos == "sonic":  # by its first lane
        lanes = max(split, 8 if cage_bps >= 400e9 else 4)
        return f"Ethernet{cage * lanes + port * lanes // split}"
    if nos == "cumulus":
        return f"swp{cage + 1}" + (f"s{port}" if split > 1 else "")
    return f"1/{cage + 1}" + (f"/{port + 1}" if split > 1 else "")
