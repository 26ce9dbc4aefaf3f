"""What a scenario's lab consists of, before any of it is built."""

from functools import cached_property
from typing import Any

import numpy as np

from plait.fabric.subnets import Subnets
from plait.lab.nodes import Nodes, management_address
from plait.lab.paths import Paths
from plait.lab.wires import Wires
from plait.sim.hosts import uses_trimming
from plait.sim.model import Experiment
from plait.sim.runner import build
from plait.transport.srv6 import Routes

_LEAST_MTU = 1280
_SPARE_BYTES = 64  # for the longest headers, yet too few for the next PMTU


class Design:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.fabric, self.world = experiment, experiment.fabric, build(experiment)
        self.source_routed = self.world.source_routed
        mtu = max(_LEAST_MTU, self.world.sizes.full + _SPARE_BYTES)
        self.nodes = Nodes(
            self.fabric, mtu=mtu, source_routed=self.source_routed, seed=experiment.seed
        )
        trimming = uses_trimming(experiment.transport, experiment.switching)
        self.wires = Wires(self.world, mtu=mtu, trimming=trimming)
        self.ports: list[int] = np.flatnonzero(self.fabric.port_plane >= 0).tolist()
        self.switches: list[int] = np.flatnonzero(self.fabric.plane >= 0).tolist()

    @cached_property
    def paths(self) -> Paths:
        return Paths(self.fabric)

    def routes(self, host: int) -> Routes | None:
        return self.paths.routes(host, range(self.fabric.hosts)) if self.source_routed else None

    def planes(self, host: int) -> list[str]:
        return [self.nodes.interface(port) for port in self.nodes.ports_of(host)]

    def layout(self) -> dict[str, Any]:
        fabric, subnets = self.fabric, Subnets(self.fabric)
        hosts = [
            {
                "name": fabric.node_name(host),
                "management": management_address(host),
                "planes": {
                    self.nodes.interface(p): subnets.address(p) for p in self.nodes.ports_of(host)
                },
            }
            for host in range(fabric.hosts)
        ]
        return {"hosts": hosts, "switches": list(map(fabric.node_name, self.switches))}
