"""An experiment from other simulators' files alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from plait.errors import ConfigError
from plait.fabric.formats import read_hpcc_topology, read_topo
from plait.fabric.formats.rows import rows
from plait.fabric.graph import Fabric
from plait.sim.formats import read_traffic
from plait.sim.model import Experiment, Fault, ProfileName, Protocol, Transport
from plait.text import StrPath, read_text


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
    if _is_pipe(path):
        return _read_piped_topology(path)
    if not next(rows(path)).words[0].isdecimal():
        return Topology(read_topo(path))
    fabric, host_of_node, loss = read_hpcc_topology(path)
    faults = (
        Fault(kind="loss", ports=np.flatnonzero(loss == rate).astype(np.int32), value=rate)
        for rate in sorted(set(loss.tolist()) - {0})
    )
    return Topology(fabric, host_of_node, tuple(faults))


def _is_pipe(path: StrPath) -> bool:
    try:
        return Path(path).is_fifo()
    except OSError:  # which reading it will explain
        return False


def _read_piped_topology(pipe: StrPath) -> Topology:
    """Looking at a pipe's first line would use it up."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "topology")
        copy.write_text(read_text(pipe), encoding="utf-8")
        try:
            return read_topology(copy)
        except ConfigError as error:
            raise ConfigError(str(error).replace(str(copy), str(pipe))) from None
