"""How long a simulation will take on this machine."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plait.sim import runner
from plait.sim.flows import make_flows
from plait.sim.hosts import packet_sizes
from plait.sim.model import Experiment

LONG_RUN = 20_000_000
"""Packets."""

_TRIAL_PACKETS, _TRIAL_HOSTS = 300_000, 4096


class Effort(NamedTuple):
    size: int
    """Bytes that will cross the network."""
    packets: int


def effort(experiment: Experiment) -> Effort:
    """Without resends, and as if nothing stopped the run."""
    size = float(experiment.flows.size.sum(dtype=float))
    size += sum(group.network_bytes * group.job.steps for group in experiment.groups)
    pmtu = packet_sizes(experiment.transport, experiment.switching).pmtu
    return Effort(round(size), round(size / pmtu))


def seconds_per_packet(experiment: Experiment) -> float:
    """Times a short exchange between the two halves of the same fabric."""
    count = experiment.fabric.hosts
    hosts = np.arange(0, count, -(-count // _TRIAL_HOSTS))
    pmtu = packet_sizes(experiment.transport, experiment.switching).pmtu
    trial = Experiment(
        fabric=experiment.fabric,
        flows=make_flows(
            hosts, np.roll(hosts, len(hosts) // 2), pmtu * _TRIAL_PACKETS // len(hosts)
        ),
        transport=replace(experiment.transport, queue_pairs=1),
        switching=experiment.switching,
    )
    looks = [(time.perf_counter(), 0)]
    runner.run(trial, lambda _, __, delivered: looks.append((time.perf_counter(), delivered)))
    # The first stretch also builds the fabric, so it is left out if there are enough others.
    start = looks[1] if len(looks) > 3 else looks[0]
    seconds, size = np.subtract(looks[-1], start)
    return float(seconds * pmtu / max(size, pmtu))
