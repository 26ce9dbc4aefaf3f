"""The port-level graph of a fabric, its builders, addresses and routes."""

from plait.fabric.builders import clos
from plait.fabric.formats import read_hpcc_topology, read_topo
from plait.fabric.graph import Fabric
from plait.fabric.irregular import from_links

__all__ = ["Fabric", "clos", "from_links", "read_hpcc_topology", "read_topo"]
