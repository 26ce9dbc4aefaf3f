"""The verifier's proof that no rank finishes before it has heard from every other."""

import numpy as np
from numpy.typing import NDArray

from plait.collectives.happens_before import HappensBefore
from plait.collectives.layout import Ints, Mask
from plait.collectives.rows import SENDING


class Hearing:
    """Whom each rank has heard from, by signals sent after all data had arrived.

    A set of ranks is an int with a bit for each, and `alone` has each rank's own.
    """

    def __init__(self, order: HappensBefore, alone: NDArray[np.object_]) -> None:
        self._order, self._alone = order, alone
        self._heard = np.zeros_like(alone)
        self._carried: dict[tuple[int, int], int] = {}  # by sender and peer: a signal's ranks
        self._data: list[tuple[int, Ints]] = []  # waits for data that may not be complete
        self._signals: list[tuple[int, int, int]] = []  # the same for signals: row, rank, news

    def data(self, ranks: Ints) -> None:
        """These wait for data, so every signal so far came too early to count."""
        self._data.append((self._order.now, ranks))
        self._heard[:] = 0
        self._carried.clear()
        self._signals.clear()

    def write(self, ranks: Ints, peers: Ints) -> None:
        """A signal passes on what its sender has heard, and vouches for it if its data are in."""
        self._data = [(row, left) for row, who in self._data if len(left := self._unsure(row, who))]
        vouching = self._alone.copy()
        for _, who in self._data:
            vouching[who] = 0
        if self._signals:
            rows, who = np.array([signal[:2] for signal in self._signals]).T
            self._learn(self._order.is_complete(rows, who, SENDING))
        pairs = zip(ranks.tolist(), peers.tolist(), strict=True)
        self._carried.update(zip(pairs, self._heard[ranks] | vouching[ranks], strict=True))

    def wait(self, ranks: Ints, peers: Ints) -> None:
        for rank, peer in zip(ranks.tolist(), peers.tolist(), strict=True):
            self._signals.append((self._order.now, rank, self._carried.pop((peer, rank), 0)))

    def finish(self) -> NDArray[np.object_]:
        self._learn(np.ones(len(self._signals), bool))
        return np.asarray(self._heard | self._alone)

    def _unsure(self, row: int, ranks: Ints) -> Ints:
        return ranks[~self._order.is_complete(np.full_like(ranks, row), ranks, SENDING)]

    def _learn(self, arrived: Mask) -> None:
        signals, self._signals = self._signals, []
        for (row, rank, news), known in zip(signals, arrived, strict=True):
            if known:
                self._heard[rank] |= news
            else:
                self._signals.append((row, rank, news))
