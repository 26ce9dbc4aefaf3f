"""Readers for the topology files of other simulators."""

from plait.fabric.formats.hpcc import HpccTopology, read_hpcc_topology
from plait.fabric.formats.topo import read_topo

__all__ = ["HpccTopology", "read_hpcc_topology", "read_topo"]
