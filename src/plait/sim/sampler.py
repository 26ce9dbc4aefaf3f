"""Records time series while a simulation runs."""

import logging

import numpy as np
from numpy.typing import NDArray

from plait.sim.model import Series
from plait.sim.world import World

MAX_SAMPLES = 200_000


class Sampler:
    def __init__(self, world: World, step: int, first_start: int) -> None:
        self._simulator, self._step = world.simulator, step
        self._first_end = max(1, first_start // step) * step  # the wait for traffic is one step
        tier = world.fabric.tier[world.fabric.owner]
        self._tiers = np.array(sorted(set(world.fabric.tier.tolist())), np.int8)
        self._order = np.argsort(tier, kind="stable")
        self._starts = np.searchsorted(tier[self._order], self._tiers)
        self._ends: list[int] = []
        self._rows: list[tuple[NDArray[np.int64], ...]] = []

    @property
    def next_sample(self) -> int | None:
        taken = len(self._ends)
        return self._first_end + taken * self._step if taken < MAX_SAMPLES else None

    def sample(self, time: int) -> None:
        if self._ends and time <= self._ends[-1]:
            return
        simulator = self._simulator
        self._ends.append(time)
        self._rows.append(
            (
                np.array(simulator.delivered_bytes, np.int64),
                self._by_tier(np.add, simulator.sent_bytes()),
                self._by_tier(np.maximum, simulator.queued_bytes()),
                self._by_tier(np.add, simulator.ecn_marks()),
                self._by_tier(np.add, simulator.pauses()),
            )
        )
        if len(self._ends) == MAX_SAMPLES:
            text = "the time series has %d steps, so the rest of the run is one; use a longer step"
            logging.getLogger("plait").warning(text, MAX_SAMPLES)

    def series(self) -> Series:
        delivered, sent, queued, marks, pauses = map(np.array, zip(*self._rows, strict=True))
        return Series(
            end=np.array(self._ends, np.int64),
            tiers=self._tiers,
            delivered_bytes=np.diff(delivered, axis=0, prepend=0),
            sent_bytes=np.diff(sent, axis=0, prepend=0),
            deepest_queue=queued,
            marks=np.diff(marks, axis=0, prepend=0),
            pauses=np.diff(pauses, axis=0, prepend=0),
        )

    def _by_tier(self, combine: np.ufunc, values: NDArray[np.int64]) -> NDArray[np.int64]:
        return combine.reduceat(values[self._order], self._starts)
