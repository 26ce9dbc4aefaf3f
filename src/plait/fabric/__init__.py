"""The port-level graph of a fabric, its builders, addresses and routes."""

from plait.fabric.builders import clos, from_links
from plait.fabric.formats import read_hpcc_topology, read_topo
from plait.fabric.graph import Fabric

__all__ = ["Fabric", "clos", "from_links", "read_hpcc_topology", "read_topo"]
