"""Fabrics from a few numbers, or from a list of links."""

from fractions import Fraction
from typing import Literal, get_args

import numpy as np

from plait._core import MAX_PLANES
from plait.errors import ConfigError
from plait.fabric import limits
from plait.fabric.graph import CORE, HOST, LEAF, SCALE_UP, SPINE, Fabric
from plait.fabric.shape import Demand, Uplinks, fit
from plait.fabric.wiring import Links, wire

Rails = Literal["none", "optimised", "only"]


def clos(
    *,
    hosts: int,
    leaf_ports: int | None = None,
    hosts_per_leaf: int | None = None,
    spine_ports: int | None = None,
    core_ports: int | None = None,
    tiers: int | None = None,
    planes: int = 1,
    nic_bps: float = 100e9,
    fabric_bps: float | None = None,
    core_bps: float | None = None,
    oversubscription: float = 1,
    core_oversubscription: float = 1,
    parallel_links: int = 1,
    core_parallel_links: int = 1,
    leaves_per_pod: int | None = None,
    hosts_per_server: int = 1,
    rails: Rails = "none",
    scale_up_bps: float = 3600e9,
    delay_ps: float = 1_000_000,
    switch_latency_ps: float = 0,
) -> Fabric:
    """A folded Clos network in each plane, with a host's `nic_bps` split evenly among them.

    A link takes one port, whatever its rate. Port counts and rates default to those of the tier
    below, and with no sizes at all the switches are the smallest that will do. Uplinks are
    rounded up, so an oversubscription is never exceeded.
    """
    limits.require_count("hosts", hosts, limits.MOST_HOSTS)
    for name, count in {
        "leaf_ports": leaf_ports,
        "hosts_per_leaf": hosts_per_leaf,
        "spine_ports": spine_ports,
        "core_ports": core_ports,
        "parallel_links": parallel_links,
        "core_parallel_links": core_parallel_links,
        "leaves_per_pod": leaves_per_pod,
        "hosts_per_server": hosts_per_server,
    }.items():
        if count is not None:
            limits.require_count(name, count)
    if tiers is not None:
        limits.require_count("tiers", tiers, 3)
    limits.require_count("planes", planes, MAX_PLANES)
    limits.require_between("delay_ps", delay_ps, 0, limits.LONGEST_DELAY_PS)
    limits.require_between("switch_latency_ps", switch_latency_ps, 0, limits.LONGEST_DELAY_PS)
    _check_servers(hosts, hosts_per_server, rails)

    limits.require_between("nic_bps", nic_bps, planes, limits.FASTEST_BPS)
    host_rate = Fraction(round(nic_bps), planes)
    spine_rate = host_rate if fabric_bps is None else _rate("fabric_bps", fabric_bps)
    core_rate = spine_rate if core_bps is None else _rate("core_bps", core_bps)
    scale_up_rate = _rate("scale_up_bps", scale_up_bps)
    to_spines = host_rate / spine_rate / _ratio("oversubscription", oversubscription)
    to_cores = spine_rate / core_rate / _ratio("core_oversubscription", core_oversubscription)

    rail_count = 1 if rails == "none" else hosts_per_server
    apart = rail_count if rails == "only" else 1  # separate networks in each plane
    together = rail_count // apart  # rails in each of those
    shape = fit(
        Demand(
            hosts_per_rail=hosts // rail_count,
            rails=together,
            tiers=tiers,
            hosts_per_leaf=hosts_per_leaf,
            leaves_per_pod=leaves_per_pod,
            leaf_ports=leaf_ports,
            spine_ports=spine_ports,
            core_ports=core_ports,
            to_spines=Uplinks(to_spines, parallel_links),
            to_cores=Uplinks(to_cores, core_parallel_links),
        )
    )
    leaf_uplinks = shape.spines_per_pod * parallel_links
    spine_uplinks = shape.cores_per_spine * core_parallel_links
    servers = hosts // hosts_per_server if hosts_per_server > 1 else 0
    limits.require_room_for_links(
        planes * (hosts + apart * (shape.leaves * leaf_uplinks + shape.spines * spine_uplinks))
        + servers * hosts_per_server
    )
    switches = planes * apart * (shape.leaves + shape.spines + shape.cores) + servers
    limits.require_at_most(switches, "switches", limits.MOST_SWITCHES)

    # Columns of nodes, which broadcast against a row of uplinks.
    host, leaf, spine = (np.arange(n)[:, None] for n in (hosts, shape.leaves, shape.spines))
    place, rail = np.divmod(host, rail_count)
    leaf_of_host = place // shape.hosts_per_leaf * together + rail % together
    spines_of_leaf = (
        leaf // shape.leaves_per_pod * shape.spines_per_pod
        + np.arange(leaf_uplinks) // parallel_links
    )
    cores_of_spine = (
        spine % shape.spines_per_pod
        + np.arange(spine_uplinks) // core_parallel_links * shape.spines_per_pod
    )

    network = np.repeat([LEAF, SPINE, CORE], [shape.leaves, shape.spines, shape.cores])
    per_plane = apart * len(network)
    links = []
    for plane in range(planes):
        first = hosts + plane * per_plane
        edge = first + rail // together * len(network) + leaf_of_host
        links.append(Links(host, edge, round(host_rate), round(delay_ps)))
        for leaf0 in range(first, first + per_plane, len(network)):
            spine0, core0 = leaf0 + shape.leaves, leaf0 + shape.leaves + shape.spines
            links += [
                Links(leaf0 + leaf, spine0 + spines_of_leaf, round(spine_rate), round(delay_ps)),
                Links(spine0 + spine, core0 + cores_of_spine, round(core_rate), round(delay_ps)),
            ]
    if servers:
        scale_up = hosts + planes * per_plane + host // hosts_per_server
        links.append(Links(host, scale_up, round(scale_up_rate), round(delay_ps)))

    tier = np.concatenate(
        [np.full(hosts, HOST), np.tile(network, planes * apart), np.full(servers, SCALE_UP)]
    )
    return wire(
        links,
        hosts=hosts,
        planes=planes,
        tier=tier,
        plane=np.repeat([-1, *range(planes), -1], [hosts, *[per_plane] * planes, servers]),
        latency_ps=np.where(tier == HOST, 0, round(switch_latency_ps)),
        hosts_per_server=hosts_per_server,
        rail_only=rails == "only",
    )


def _check_servers(hosts: int, hosts_per_server: int, rails: str) -> None:
    if rails not in get_args(Rails):
        raise ConfigError(f"rails must be 'none', 'optimised' or 'only', not {rails!r}")
    if rails != "none" and hosts_per_server == 1:
        raise ConfigError("rails need hosts_per_server of 2 or more: a server has a host on each")
    if hosts % hosts_per_server:
        raise ConfigError(
            f"{hosts:,} hosts do not make whole servers, as hosts_per_server is {hosts_per_server}"
        )


def _rate(name: str, bps: float) -> Fraction:
    limits.require_between(name, bps, 1, limits.FASTEST_BPS)
    return Fraction(round(bps))


def _ratio(name: str, ratio: float) -> Fraction:
    limits.require_between(name, ratio, 1e-3, 1e6)
    # As a float 4:3 is a little low, which would round up to one uplink too many.
    return Fraction(float(ratio)).limit_denominator(10_000)
