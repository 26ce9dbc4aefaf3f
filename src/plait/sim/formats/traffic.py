"""A file of flows, in either format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from plait.fabric.formats.rows import is_number, peek, read_rows
from plait.fabric.graph import Fabric
from plait.sim.formats.hpcc import parse_hpcc_flows
from plait.sim.formats.matrix import begins_a_matrix, parse_matrix
from plait.sim.model import Fault, Flows
from plait.text import StrPath


class TrafficFile(NamedTuple):
    flows: Flows
    faults: tuple[Fault, ...] = ()


def read_traffic(
    path: StrPath,
    fabric: Fabric,
    *,
    start_unit: str | None = None,
    host_of_node: Mapping[int, int] | None = None,
) -> TrafficFile:
    """The content tells the format. `host_of_node` renumbers the nodes of an HPCC file."""
    first, rows = peek(read_rows(path))
    if begins_a_matrix(first):
        return TrafficFile(*parse_matrix(rows, fabric, start_unit))
    if is_number(first.words[0]):
        return TrafficFile(parse_hpcc_flows(rows, fabric.hosts, start_unit or "s", host_of_node))
    raise first.error("expected 'Nodes N' of an htsim matrix, or the count of an HPCC flow file")
