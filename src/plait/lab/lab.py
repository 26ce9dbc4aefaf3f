"""A scenario's fabric, built from namespaces."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from plait.lab.spaces import Lease, Spaces, making
from plait.lab.wires import COUNTERS, ETHERNET_HEADER, UNSEEN_BYTES
from plait.sim.model import SECOND

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from plait.fabric.graph import Forwarding
    from plait.lab.design import Design


class Lab:
    """A node's namespace has its number. The last is that of the wires."""

    def __init__(self, design: Design, spaces: Spaces) -> None:
        self.design, self.spaces = design, spaces
        self._wires = design.fabric.nodes

    @classmethod
    @contextlib.contextmanager
    def building(cls, design: Design) -> Iterator[tuple[Lab, Lease]]:
        sysctls = [design.nodes.sysctls(node) for node in (*range(design.fabric.nodes), None)]
        with making(sysctls) as lease:
            lab = cls(design, lease.spaces)
            lab._build()
            yield lab, lease

    def _build(self) -> None:
        design, spaces, fabric = self.design, self.spaces, self.design.fabric
        built = [*range(fabric.hosts), *design.switches]
        cables = [line for node in built for line in design.nodes.cables(node, spaces.path(node))]
        spaces.batch(self._wires, "ip", cables)
        queues = [line for port in design.ports for line in design.wires.queues(port)]
        spaces.batch(self._wires, "tc", queues)
        spaces.batch(self._wires, "nft", list(design.wires.rules(design.ports)))
        for node in built:
            spaces.batch(node, "ip", list(design.nodes.set_up(node, design.world.routes)))
            spaces.batch(node, "nft", design.nodes.shift(node))

    # `plait.sim.timeline.Links`, so that one timeline drives the lab or the simulator.

    def set_links(
        self,
        ports: NDArray[np.int32],
        loss: NDArray[np.float64],
        picos_per_byte: NDArray[np.float64],
        has_carrier: NDArray[np.bool_],
    ) -> None:
        """Only NICs are told of a lost carrier, so a switch's routes stay as they are."""
        fabric, wires = self.design.fabric, self.design.wires
        lines: dict[str, list[str]] = {"nft": [], "ip": [], "tc": []}
        for port, share, bps, carrier in zip(
            ports.tolist(),
            loss.tolist(),
            (8 * SECOND / picos_per_byte).tolist(),
            has_carrier.tolist(),
            strict=True,
        ):
            if fabric.port_plane[port] < 0:
                continue
            lines["nft"] += [*wires.lose(port, share), *wires.watch_room(port, bps)]
            lines["tc"] += wires.pace(port, bps)
            if fabric.owner[port] < fabric.hosts:
                lines["ip"].append(f"link set dev w{port} {'up' if carrier else 'down'}")
        for name, script in lines.items():
            self.spaces.batch(self._wires, name, script)

    def set_routes(self, table: Forwarding, _tier: NDArray[np.int8]) -> None:
        for switch in self.design.switches:
            self.spaces.batch(switch, "ip", list(self.design.nodes.routes(switch, table)))

    # Readings.

    def routing_tables(self) -> list[str]:
        return [
            self.spaces.run(switch, "ip", "-6", "route", "show") for switch in self.design.switches
        ]

    def counters(self) -> dict[str, NDArray[np.int64]]:
        """For each port, since the lab was built."""
        listed = json.loads(self.spaces.run(self._wires, "nft", "--json", "list", "counters"))
        found = {
            each["counter"]["name"]: each["counter"]
            for each in listed["nftables"]
            if "counter" in each
        }

        def column(name: str, unit: str) -> NDArray[np.int64]:
            values = np.zeros(self.design.fabric.ports, np.int64)
            values[self.design.ports] = [found[f"{name}{port}"][unit] for port in self.design.ports]
            return values

        counts = {name: column(name, "packets") for name in COUNTERS}
        for queue in json.loads(self.spaces.run(self._wires, "tc", "-json", "-s", "qdisc", "show")):
            if queue["kind"] == "bfifo":
                counts["drops"][int(queue["dev"][1:])] += queue["drops"]
        framing = counts["packets"] * (ETHERNET_HEADER + UNSEEN_BYTES)
        return {**counts, "bytes": column("packets", "bytes") + framing}
