"""What the lab cannot do, refused before anything is built."""

import numpy as np
from numpy.typing import ArrayLike

from plait import children
from plait.errors import ConfigError
from plait.fabric.limits import require_memory
from plait.fabric.routing import longest_path
from plait.sim.hosts import nic_rates
from plait.sim.model import SECOND, Experiment
from plait.sim.world import World

MOST_HOSTS, MOST_LINKS, MOST_PLANES, MOST_CONNECTIONS = 32, 512, 8, 2000
LINK_CROSSINGS_OF_A_CORE = 100_000  # a second: about three times what has been measured
SLOWEST_BPS = 100_000

_BYTES_OF_A_HOST = 100 << 20
_LONGEST_RUN = 3600


def check_fabric(experiment: Experiment) -> None:
    fabric, transport, switching = experiment.fabric, experiment.transport, experiment.switching
    pmtus = (1024, 2048, 4096, 8192)
    lacks = {
        "PFC, which protocol roce and lossless classes need": transport.protocol == "roce"
        or any(each.lossless for each in switching.classes),
        "profile htsim, whose packets are not real": transport.profile == "htsim",
        f"{switching.routing} routing, but only srv6 and ecmp": switching.routing
        not in ("srv6", "ecmp"),
        "second traffic class": len(switching.classes) > 1,
        "shared buffer, but only a queue for each port": switching.shared_buffer,
        "scale-up links, which a rail-only fabric needs": fabric.rail_only,
        f"PMTU but {', '.join(map(str, pmtus))}": (transport.pmtu or 4096) not in pmtus,
    }
    for what, wanted in lacks.items():
        if wanted:
            raise ConfigError(f"the lab has no {what}")
    for what, count, most in (
        ("hosts", fabric.hosts, MOST_HOSTS),
        ("links", fabric.ports // 2, MOST_LINKS),
        ("planes", fabric.planes, MOST_PLANES),
        ("entropies", transport.entropies or 1, 256),
    ):
        if count > most:
            raise ConfigError(f"the lab has room for {most:,} {what}, not {count:,}")
    if fabric.rate_bps.min() < SLOWEST_BPS:
        raise ConfigError(f"the lab's links need at least {SLOWEST_BPS / 1e3:.0f} kb/s")


def check_rates(world: World, senders: ArrayLike | None = None) -> None:
    """Where nobody knows who will send, there must at least be room for the fastest NIC."""
    fabric, cores = world.fabric, children.cores()
    path = longest_path(fabric, world.routes)
    rates = nic_rates(fabric)
    rates = rates.max(keepdims=True) if senders is None else rates[np.unique(senders)]
    packets = float(rates.sum()) / 8 / world.sizes.full
    most = cores * LINK_CROSSINGS_OF_A_CORE / max(1, int(path.hops[0]))
    if packets > most:
        raise ConfigError(
            f"its NICs can send {packets:,.0f} packets a second, and {cores} cores forward at most "
            f"{most:,.0f}: set fabric.nic_speed to about {rates.max() * most / packets / 4e6:,.0f}M"
        )


def check_traffic(experiment: Experiment, world: World) -> None:
    flows = experiment.flows
    if experiment.jobs:
        raise ConfigError(
            "the lab runs flows, not modelled jobs: run a real one with plait lab exec"
        )
    if not len(flows):
        raise ConfigError("it has no flows to run: give it traffic, or use plait lab exec")
    if any(fault.kind == "drop" for fault in experiment.faults):
        raise ConfigError("the lab cannot drop one chosen packet: use a fault of kind loss")
    connections = len(np.unique(flows.connection)) * experiment.transport.queue_pairs
    if connections > MOST_CONNECTIONS:
        raise ConfigError(
            f"the lab has room for {MOST_CONNECTIONS:,} connections, not {connections:,}"
        )
    check_rates(world, flows.source)
    size = float(flows.size.sum(dtype=float))
    require_memory("this traffic", round(2 * size) + experiment.fabric.hosts * _BYTES_OF_A_HOST)
    rate = nic_rates(experiment.fabric)
    least = (np.bincount(flows.source, flows.size, len(rate)) * 8 / rate).max()
    seconds = max(least, flows.start.max() / SECOND)
    if min(seconds, (experiment.until or np.inf) / SECOND) > _LONGEST_RUN:
        raise ConfigError("in real time this traffic would take over an hour")
