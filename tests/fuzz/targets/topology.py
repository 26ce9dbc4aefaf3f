"""htsim's and HPCC's topology files."""

import contextlib
from unittest import mock

from plait import ConfigError
from plait.fabric import limits
from plait.sim.files import read_topology
from tests.fuzz.files import saved
from tests.saved.samples import TOPOLOGIES

WORDS = [b"Tier 1\n", b"Bundle ", b"Oversubscribed ", b"Gbps", b"e-3", b"2147483647", b"1e18"]


def seeds():
    return (text.encode() for text in TOPOLOGIES.values())


def run(data):
    small = mock.patch.object(limits, "MOST_LINKS", 100_000)  # a few lines may ask for millions
    with saved(data) as path, small, contextlib.suppress(ConfigError):
        fabric = read_topology(path).fabric
        assert (fabric.peer[fabric.peer] == range(fabric.ports)).all()
        assert fabric.rate_bps.min() > 0
        assert fabric.delay_ps.min() >= 0
