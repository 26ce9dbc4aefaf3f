"""Fabrics of every kind, small enough to check by brute force."""

import numpy as np

from plait.fabric import clos, from_links


def random_graph(seed, switches=12, hosts=9):
    """Uneven rates and delays, parallel links, and sometimes several islands."""
    random = np.random.default_rng(seed)
    ends = [(host, hosts + int(random.integers(switches))) for host in range(hosts)]
    for _ in range(switches + 4):
        a = ends[random.integers(len(ends))][1]
        if a != (b := hosts + int(random.integers(switches))):
            ends.append((a, b))
    links = [(a, b, 10**9 * int(random.integers(1, 5)), int(random.integers(4))) for a, b in ends]
    return from_links(links, hosts=hosts, switch_latency_ps=2)


def dual_homed():
    """Two planes that share their spine."""
    links = [(host, f"tor{host // 2}{side}", 1e9, 5) for host in range(4) for side in "ab"]
    links += [(f"tor{rack}{side}", "spine", 4e9, 7) for rack in range(2) for side in "ab"]
    return from_links(links, hosts=4)


CLOS = {
    "one switch": clos(hosts=5, tiers=1),
    "two tiers": clos(hosts=14, hosts_per_leaf=4, planes=3, switch_latency_ps=300),
    "parallel": clos(hosts=8, hosts_per_leaf=4, parallel_links=2),
    "three tiers": clos(hosts=16, tiers=3, planes=2, core_bps=25e9),
    "part of a pod": clos(hosts=9, hosts_per_leaf=2, leaves_per_pod=2, core_parallel_links=2),
    "rails": clos(hosts=12, hosts_per_leaf=2, hosts_per_server=4, rails="optimised"),
    "rail-only": clos(hosts=15, hosts_per_leaf=2, hosts_per_server=3, rails="only", planes=2),
    "flat rail-only": clos(hosts=6, leaf_ports=8, hosts_per_server=2, rails="only"),
    "one server": clos(hosts=4, hosts_per_server=4, rails="only"),
}
ALL = CLOS | {"dual-homed": dual_homed()} | {f"random {n}": random_graph(n) for n in range(8)}
