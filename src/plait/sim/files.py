"""An experiment from other simulators' files alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from plait.fabric.formats.hpcc import parse_hpcc_topology
from plait.fabric.formats.rows import is_number, peek, read_rows
from plait.fabric.formats.topo import parse_topo
from plait.fabric.graph import Fabric
from plait.sim.formats import read_traffic
from plait.sim.model import Experiment, Fault, ProfileName, Protocol, Transport
from plait.text import StrPath


@dataclass(frozen=True)
class Topology:
    fabric: Fabric
    host_of_node: Mapping[int, int] | None = None
    """For HPCC, which numbers hosts and switches together."""
    faults: tuple[Fault, ...] = ()


def from_files(
    topology: StrPath,
    traffic: StrPath,
    *,
    start_unit: str | None = None,
    protocol: Protocol = "mrc",
    profile: ProfileName = "spec",
    seed: int = 1,
) -> Experiment:
    network = read_topology(topology)
    work = read_traffic(
        traffic, network.fabric, start_unit=start_unit, host_of_node=network.host_of_node
    )
    return Experiment(
        fabric=network.fabric,
        flows=work.flows,
        transport=Transport(protocol=protocol, profile=profile),
        faults=network.faults + work.faults,
        seed=seed,
    )


def read_topology(path: StrPath) -> Topology:
    """Either format, told by its content."""
    first, rows = peek(read_rows(path))
    if not is_number(first.words[0]):
        return Topology(parse_topo(rows))
    fabric, host_of_node, loss = parse_hpcc_topology(rows)
    ports_by_rate = defaultdict(list)
    for port in np.flatnonzero(loss).tolist():
        ports_by_rate[float(loss[port])].append(port)
    faults = (
        Fault(kind="loss", ports=np.array(ports, np.int32), value=rate)
        for rate, ports in sorted(ports_by_rate.items())
    )
    return Topology(fabric, host_of_node, tuple(faults))
