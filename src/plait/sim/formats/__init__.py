"""Other simulators' traffic: htsim's connection matrices, and HPCC's flow and CDF files."""

from plait.sim.formats.cdf import read_cdf
from plait.sim.formats.starts import START_UNITS
from plait.sim.formats.traffic import read_traffic

__all__ = ["START_UNITS", "read_cdf", "read_traffic"]
