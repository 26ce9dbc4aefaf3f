"""Traffic patterns, as flows among some hosts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from plait.errors import ConfigError
from plait.sim.flows import make_flows
from plait.sim.model import MULTISHOT, SECOND, Flows

if TYPE_CHECKING:
    from numpy.random import RandomState
    from numpy.typing import NDArray

    Hosts = NDArray[np.int32]


def random_source(seed: int, stream: int) -> RandomState:
    # NumPy promises the same values in every release for this generator alone.
    return np.random.RandomState([*divmod(seed, 2**32), stream])


@dataclass(frozen=True)
class Sizes:
    """A distribution of flow sizes, linear between its points."""

    points: tuple[tuple[int, float], ...] = ()
    """Bytes, and the share of flows that are no larger."""

    @staticmethod
    def check_step(before: tuple[int, float], after: tuple[int, float]) -> None:
        if after[0] < before[0] or after[1] < before[1]:
            raise ConfigError("sizes and their cumulative shares must not fall from row to row")

    @property
    def mean(self) -> float:
        sizes, shares = self._curve()
        return max(1.0, float(np.sum(np.diff(shares) * (sizes[1:] + sizes[:-1]) / 2)))

    def draw(self, count: int, random: RandomState) -> NDArray[np.int64]:
        sizes, shares = self._curve()
        drawn = np.interp(random.random_sample(count), shares, sizes)
        return np.array(np.maximum(drawn.round(), 1), np.int64)

    def _curve(self) -> NDArray[np.float64]:
        return np.array([(self.points[0][0], 0), *self.points], np.float64).T


def permutation(hosts: Hosts, size: int, random: RandomState) -> Flows:
    """Each host sends to one other and receives from one other."""
    _need_two(hosts)
    while True:  # at least one shuffle in three moves every host
        destination = random.permutation(hosts)
        if (destination != hosts).all():
            return make_flows(hosts, destination, size)


def incast(hosts: Hosts, to: int, senders: int | None, size: int, random: RandomState) -> Flows:
    """`senders` of the hosts, drawn at random, or all of them, send to one."""
    others = hosts[hosts != to]
    if len(others) < (senders or 1):
        raise ConfigError(
            f"{senders or 1} senders need as many hosts besides {to}, not {len(others)}"
        )
    return make_flows(np.sort(random.permutation(others)[:senders]), to, size)


def all_to_all(hosts: Hosts, size: int, at_a_time: int | None) -> Flows:
    """Each host sends to the next, the one after that, and so on round."""
    _need_two(hosts)
    each = len(hosts) - 1
    rank, turn = np.divmod(np.arange(len(hosts) * each), each)
    source, destination = hosts[rank], hosts[(rank + turn + 1) % len(hosts)]
    if at_a_time is None or at_a_time >= each:
        return make_flows(source, destination, size)
    return make_flows(
        source,
        destination,
        size,
        trigger=np.where(turn < at_a_time, -1, rank),
        trigger_count=np.full(len(hosts), MULTISHOT),
        signals=np.column_stack([np.arange(len(rank)), rank, np.zeros_like(rank)]),
    )


@dataclass(frozen=True)
class Arrivals:
    """A Poisson process: each host offers its rate, to other hosts drawn at random."""

    hosts: Hosts
    offered_bps: NDArray[np.float64]
    sizes: Sizes
    span: int
    """Picoseconds."""

    @property
    def expected(self) -> float:
        return float(self.offered_bps.sum() / 8 / self.sizes.mean * self.span / SECOND)

    def draw(self, random: RandomState) -> Flows:
        hosts = self.hosts
        _need_two(hosts)
        if not (count := random.poisson(self.expected)):
            raise ConfigError(
                f"no flow arrives, and only {self.expected:.2g} are expected: "
                "raise the load or the duration"
            )
        rank = random.choice(len(hosts), count, p=self.offered_bps / self.offered_bps.sum())
        other = (rank + random.randint(1, len(hosts), count)) % len(hosts)
        start = np.sort(random.randint(0, self.span, count, np.int64))
        return make_flows(hosts[rank], hosts[other], self.sizes.draw(count, random), start)


def _need_two(hosts: Hosts) -> None:
    if len(hosts) < 2:
        raise ConfigError("this pattern needs at least two hosts")
