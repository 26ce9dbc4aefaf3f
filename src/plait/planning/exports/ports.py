"""The graph's ports as the files name them, in pieces that fit memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait.fabric.graph import LEAF
from plait.planning.cluster import Nos
from plait.planning.hardware import ROLES, Indices

if TYPE_CHECKING:
    from plait.planning.plans import Plan

_AT_ONCE = 1 << 16


class Port(NamedTuple):
    name: str
    bps: int
    cage: int
    split: int
    """The logical ports of its cage."""
    to_host: bool


class Switch(NamedTuple):
    device: int
    name: str
    ports: Indices
    interfaces: list[str]


class Ports:
    def __init__(self, plan: Plan) -> None:
        hardware = self.hardware = plan.hardware
        self.device: Indices = hardware.device[hardware.fabric.owner]
        """For each port, as are the cage that it is in and the length of its link."""
        self.cage = np.zeros(hardware.fabric.ports, np.int32)
        self.metres = np.zeros(hardware.fabric.ports, np.float32)
        self.tiers = hardware.design.sizing.tiers(hardware.servers)
        for tier in range(self.tiers):
            links = hardware.links_of(tier)
            for upper, ends in ((False, hardware.lower), (True, hardware.upper)):
                self.cage[ends[links]] = hardware.cages_of(links, tier, upper=upper)[0]
                self.metres[ends[links]] = plan.cabling.metres[links]
        self._device_names = labels(hardware.names)
        self._interfaces = {hardware.design.nos: hardware.interfaces}

    def interfaces(self, nos: Nos | None) -> NDArray[np.object_]:
        if nos not in self._interfaces:
            self._interfaces[nos] = self.hardware.interfaces_under(nos)
        return self._interfaces[nos]

    def ends(self, ports: NDArray[np.integer]) -> tuple[list[str], list[str]]:
        """The names of their devices, and their own."""
        devices = self._device_names[self.device[ports]]
        return devices.tolist(), self.hardware.interfaces[ports].tolist()

    def switches(self, nos: Nos | None) -> Iterator[Switch]:
        hardware = self.hardware
        for device in range(hardware.servers, len(hardware.node)):
            ports = hardware.fabric.ports_of(hardware.node[device])
            names = self.interfaces(nos)[ports].tolist()
            yield Switch(device, hardware.names[device], ports, names)

    def links(self, switch: Switch) -> Iterator[tuple[str, int, float]]:
        """For each of its ports: the interface, and the rate and length of its link."""
        rates, lengths = self.hardware.fabric.rate_bps[switch.ports], self.metres[switch.ports]
        return zip(switch.interfaces, rates.tolist(), lengths.tolist(), strict=True)

    def roles(self, nos: Nos) -> Iterator[tuple[str, list[Port], list[tuple[int, float]]]]:
        """Each role, the ports of its fullest switch, and every rate and length that it meets."""
        hardware, fabric = self.hardware, self.hardware.fabric
        for tier in range(LEAF, self.tiers + 1):
            ports = []
            for port in fabric.ports_of(int(np.argmax(fabric.tier == tier))).tolist():
                far = int(fabric.tier[fabric.neighbour[port]])
                split = hardware.per_cage(tier, up=far > tier)
                name, bps = self.interfaces(nos)[port], int(fabric.rate_bps[port])
                ports.append(Port(name, bps, int(self.cage[port]), split, far < LEAF))
            ours = fabric.tier[fabric.owner] == tier
            links = [
                (bps, metres)
                for bps in sorted({port.bps for port in ports})
                for metres in np.unique(self.metres[ours & (fabric.rate_bps == bps)]).tolist()
            ]
            yield ROLES[tier], ports, links


def pieces(indices: NDArray[np.integer]) -> Iterator[NDArray[np.integer]]:
    for first in range(0, len(indices), _AT_ONCE):
        yield indices[first : first + _AT_ONCE]


def labels(texts: Iterable[str]) -> NDArray[np.object_]:
    """To be indexed by an array."""
    return np.array(list(texts), object)


def shown(values: NDArray[Any], scale: float = 1) -> list[str]:
    """Numbers of which few differ, as ``3`` and ``2.5``."""
    distinct, which = np.unique(values, return_inverse=True)
    return list(labels(f"{value / scale:.12g}" for value in distinct.tolist())[which].tolist())
