"""Probes a fabric's paths, in a lab or in the simulator."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from plait.errors import ConfigError
from plait.fabric.limits import require_count
from plait.fabric.routing import count_routes, route
from plait.lab.agents import starting
from plait.lab.location import Observation
from plait.lab.paths import MOST_PATHS, nodes_on
from plait.sim.model import SECOND
from plait.transport.probes import Probes, Target

if TYPE_CHECKING:
    from plait.fabric.graph import Fabric
    from plait.lab.lab import Lab
    from plait.sim import Network

CROSSINGS = 1000
"""Probes over each link: enough to find 5% loss one way."""

_ALL_PAIRS_UP_TO, _PEERS_BEYOND = 32, 2
_PROBE_BYTES = 200
_LAB_PAUSE, _LAB_PATIENCE = 0.005, 1  # a busy machine's late answers must not pass for lost


class _Aim(NamedTuple):
    target: Target
    path: tuple[str, ...]


def probe_lab(lab: Lab, crossings: int = CROSSINGS) -> list[Observation]:
    design, fabric = lab.design, lab.design.fabric
    _check(design.source_routed, crossings)

    def aims(host: int, planes: list[list[int]]) -> Iterator[_Aim]:
        for plane, (_, _, first_port, _) in enumerate(planes):
            for peer in range(fabric.hosts):
                routes = design.paths.between(host, peer, plane)
                places = {nodes_on(fabric, ports): place for place, ports in enumerate(routes)}
                for path, place in places.items():
                    yield _Aim(Target(peer, plane, (place - first_port) % len(routes)), path)

    with starting(lab) as agents:
        hosts = agents.open([0] * fabric.hosts, entropies=MOST_PATHS * fabric.planes)
        agents.ask("meet", [{"hosts": [each["planes"] for each in hosts]}] * fabric.hosts)
        aimed = [list(aims(host, each["planes"])) for host, each in enumerate(hosts)]
        rounds = _rounds(aimed, crossings)
        drain = _time_to_drain(aimed, fabric)
        pause, patience = _LAB_PAUSE + drain, _LAB_PATIENCE + drain
        pace = {"rounds": rounds, "pause": pause, "patience": patience}
        orders = [{"targets": [aim.target for aim in own], **pace} for own in aimed]
        answers = agents.ask("probe", orders, takes=rounds * pause + patience)
    return _observations(aimed, rounds, answers)


def probe_network(network: Network, crossings: int = CROSSINGS) -> list[Observation]:
    """Probes a simulated fabric that routes by SRv6, until every link has had so many.

    Beyond 32 hosts, each probes all its paths to only two others.
    """
    world, fabric = network._world, network.fabric
    _check(world.source_routed, crossings)
    stations = [network.endpoint(host)._station for host in range(fabric.hosts)]

    def aims(host: int, peer: int) -> Iterator[_Aim]:
        for plane in range(fabric.planes):
            ends = fabric, world.routes, host, peer, plane
            for entropy, port in enumerate(world.hosts.source_ports(plane)[: count_routes(*ends)]):
                selector = world.simulator.selector(host, peer, port)
                yield _Aim(Target(peer, plane, entropy), nodes_on(fabric, route(*ends, selector)))

    aimed = [
        [a for peer in peers for a in aims(host, peer)]
        for host, peers in enumerate(_peers(fabric.hosts))
    ]
    rounds = _rounds(aimed, crossings)
    probes = [
        Probes(s.reactor, [a.target for a in own]) for s, own in zip(stations, aimed, strict=True)
    ]
    drain = _time_to_drain(aimed, fabric)
    for _ in range(rounds):
        for each in probes:
            each.send_round()
            network.run_for(drain / len(probes))
    network.run_for(drain + 10 * world.rtt / SECOND)
    for each in probes:
        each.close()
    return _observations(aimed, rounds, [each.answered for each in probes])


def _peers(hosts: int) -> list[list[int]]:
    if hosts <= _ALL_PAIRS_UP_TO:
        return [[peer for peer in range(hosts) if peer != host] for host in range(hosts)]
    circle = np.random.RandomState(0).permutation(hosts)
    place = np.argsort(circle)
    return list(circle[(place[:, None] + np.arange(1, _PEERS_BEYOND + 1)) % hosts].tolist())


def _check(source_routed: bool, crossings: int) -> None:
    require_count("the probes for each link", crossings, 100_000)
    if not source_routed:
        raise ConfigError(
            "probes find faults only where their paths are known: set switches.routing to srv6"
        )


def _rounds(aimed: Sequence[Sequence[_Aim]], crossings: int) -> int:
    links = Counter(
        link for own in aimed for aim in own for link in set(map(frozenset, pairwise(aim.path)))
    )
    return -(-crossings // min(links.values(), default=1))


def _time_to_drain(aimed: Sequence[Sequence[_Aim]], fabric: Fabric) -> float:
    """In seconds, if all that a round sends should meet on the slowest link."""
    return 8 * _PROBE_BYTES * sum(map(len, aimed)) / int(fabric.rate_bps.min())


def _observations(
    aimed: Sequence[Sequence[_Aim]], rounds: int, answers: Sequence[Sequence[int]]
) -> list[Observation]:
    return [
        Observation(aim.path, rounds, answered)
        for own, counts in zip(aimed, answers, strict=True)
        for aim, answered in zip(own, counts, strict=True)
    ]
