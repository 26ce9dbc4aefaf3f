"""htsim's matrices, HPCC's flow files and distributions of sizes."""

import contextlib
import logging
from unittest import mock

import numpy as np

from plait import ConfigError
from plait.sim.formats import read_cdf, read_traffic
from tests.fuzz.files import saved
from tests.saved.samples import FABRIC, SIZES, TRAFFIC

WORDS = [b"oneshot", b"TOR", b" -> ", b"e999", b"e-999", b"%", b"18446744073709551615"]


def seeds():
    return (text.encode() for text in (TRAFFIC | SIZES).values())


def run(data):
    with saved(data) as path, mock.patch.object(logging.getLogger("plait"), "disabled", True):
        with contextlib.suppress(ConfigError):
            flows = read_traffic(path, FABRIC).flows
            assert flows.size.min() > 0
            assert flows.start.min() >= 0
            assert max(flows.source.max(), flows.destination.max()) < FABRIC.hosts
        with contextlib.suppress(ConfigError):
            sizes = read_cdf(path)
            assert sizes.mean >= 1
            assert sizes.draw(10, np.random.RandomState(1)).min() >= 1
