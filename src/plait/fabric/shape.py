"""How many switches and links a Clos network needs, given the limits of its switches."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil, isqrt

from plait.errors import ConfigError


@dataclass(frozen=True)
class Uplinks:
    """The rule for the links from one tier to the next."""

    per_downlink: Fraction
    parallel: int

    def switches(self, downlinks: int) -> int:
        """Those above that one switch links to. Rounding up never adds oversubscription."""
        return ceil(downlinks * self.per_downlink / self.parallel)

    def ports(self, downlinks: int) -> int:
        """Of one switch, down and up."""
        return downlinks + self.switches(downlinks) * self.parallel

    def most_downlinks(self, ports: int) -> int:
        return bisect_left(range(1, ports + 1), True, key=lambda down: self.ports(down) > ports)


@dataclass(frozen=True)
class Shape:
    """One connected network: a plane, or in a rail-only fabric one rail of a plane."""

    hosts_per_leaf: int
    leaves: int
    leaves_per_pod: int
    spines_per_pod: int = 0
    cores_per_spine: int = 0

    @property
    def pods(self) -> int:
        return -(-self.leaves // self.leaves_per_pod)

    @property
    def spines(self) -> int:
        return self.pods * self.spines_per_pod

    @property
    def cores(self) -> int:
        return self.spines_per_pod * self.cores_per_spine


@dataclass(frozen=True, kw_only=True)
class Demand:
    """What one network must hold. None leaves a choice open."""

    hosts_per_rail: int
    rails: int
    """Each has leaves of its own."""
    tiers: int | None
    hosts_per_leaf: int | None
    leaves_per_pod: int | None
    leaf_ports: int | None
    spine_ports: int | None
    core_ports: int | None
    to_spines: Uplinks
    to_cores: Uplinks


def fit(demand: Demand) -> Shape:
    """The shape with the fewest tiers that meets a demand."""
    if demand.leaves_per_pod:
        if demand.tiers not in (None, 3):
            raise ConfigError(f"leaves_per_pod needs three tiers, but tiers is {demand.tiers}")
        demand = replace(demand, tiers=3)
    if demand.tiers == 1:
        return _single_switch(demand)
    if not (demand.leaf_ports or demand.hosts_per_leaf or demand.spine_ports):
        return _with_smallest_switches(demand)

    hosts_per_leaf = _hosts_per_leaf(demand)
    leaves = -(-demand.hosts_per_rail // hosts_per_leaf) * demand.rails
    if leaves == 1 and demand.tiers is None:
        return Shape(hosts_per_leaf, 1, 1)
    flat = Shape(hosts_per_leaf, leaves, leaves, demand.to_spines.switches(hosts_per_leaf))
    needed, ports = leaves * demand.to_spines.parallel, demand.spine_ports or demand.leaf_ports
    if demand.tiers != 3 and (ports is None or needed <= ports):
        return flat
    if demand.tiers == 2:
        raise ConfigError(
            f"{leaves:,} leaves need {needed:,} ports on each spine, but spine_ports is {ports}: "
            "use three tiers or larger switches"
        )
    return _in_pods(demand, flat, ports)


def _single_switch(demand: Demand) -> Shape:
    if demand.rails > 1:
        raise ConfigError("one tier cannot join the rails: use two, or a rail-only fabric")
    for name in ("leaf_ports", "hosts_per_leaf"):
        if (limit := getattr(demand, name)) and demand.hosts_per_rail > limit:
            raise ConfigError(
                f"one tier puts {demand.hosts_per_rail:,} hosts on a switch, but {name} is {limit}"
            )
    return Shape(demand.hosts_per_rail, 1, 1)


def _with_smallest_switches(demand: Demand) -> Shape:
    """With switches of one even radix, which gives the textbook fat tree where there is one."""

    def shape(ports: int) -> Shape:
        return fit(replace(demand, leaf_ports=ports, tiers=demand.tiers or 2))

    def fits(ports: int) -> bool:
        try:
            shape(ports)
        except ConfigError:
            return False
        return True

    radixes = range(2, 2**31, 2)
    chosen = shape(radixes[bisect_left(radixes, True, hi=len(radixes) - 1, key=fits)])
    if chosen.leaves == 1 and demand.tiers is None:
        return Shape(chosen.hosts_per_leaf, 1, 1)
    return chosen


def _hosts_per_leaf(demand: Demand) -> int:
    ports = demand.leaf_ports
    hosts = demand.hosts_per_leaf
    if hosts is None:
        ports = ports or demand.spine_ports or 0
        hosts = max(1, demand.to_spines.most_downlinks(ports))
    needed = demand.to_spines.ports(hosts)
    alone = demand.tiers is None and demand.rails == 1 and demand.hosts_per_rail <= hosts
    if ports and (demand.hosts_per_rail if alone else needed) > ports:
        raise ConfigError(
            f"a leaf needs {needed:,} ports, {hosts:,} down and {needed - hosts:,} up, "
            f"but leaf_ports is {ports}"
        )
    return hosts


def _in_pods(demand: Demand, flat: Shape, spine_ports: int | None) -> Shape:
    parallel = demand.to_spines.parallel
    if demand.leaves_per_pod:
        leaves = demand.leaves_per_pod
    elif spine_ports:
        leaves = max(1, demand.to_cores.most_downlinks(spine_ports) // parallel)
    else:
        leaves = isqrt(flat.leaves)
    if not demand.leaves_per_pod and leaves > demand.rails:
        leaves -= leaves % demand.rails  # keeps all of a server's rails in one pod
    down = leaves * parallel
    if spine_ports and (needed := demand.to_cores.ports(down)) > spine_ports:
        raise ConfigError(
            f"a spine needs {needed:,} ports, {down:,} down and {needed - down:,} up, "
            f"but spine_ports is {spine_ports}"
        )
    shape = replace(flat, leaves_per_pod=leaves, cores_per_spine=demand.to_cores.switches(down))
    needed, core_ports = shape.pods * demand.to_cores.parallel, demand.core_ports or spine_ports
    if core_ports and needed > core_ports:
        most = core_ports // demand.to_cores.parallel * leaves * flat.hosts_per_leaf
        raise ConfigError(
            f"{shape.pods:,} pods need {needed:,} ports on each core switch, but core_ports is "
            f"{core_ports}: three tiers of these switches hold at most {most:,} hosts"
        )
    return shape
