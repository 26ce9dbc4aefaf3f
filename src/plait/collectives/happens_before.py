"""The verifier's happens-before relation, from fences, dependencies, and sets with their waits."""

import numpy as np

from plait.collectives.layout import Ints, Mask
from plait.collectives.plan import NONE, After, Kind
from plait.collectives.rows import Row, refuse, reserve

_NEVER = np.iinfo(np.int32).max


class HappensBefore:
    """Which entries each subgraph can be sure are complete."""

    def __init__(self, ranks: int) -> None:
        self.now = 0
        self._rows = np.zeros(0, [("subgraph", np.int8), ("kind", np.int8), ("local", bool)])
        # By row and rank: the row by which its own subgraph knows it complete. 0 for no entry.
        self._done = np.zeros((0, ranks), np.int32)
        self._link = np.zeros((0, ranks), np.int32)  # a wait's target or peer
        self._seen = np.full((2, ranks), NONE, np.int32)  # the other subgraph's last known set
        self._synced = np.zeros((2, len(After), ranks), np.int32)

    def issue(self, number: int, row: Row) -> None:
        self.now, ranks = number, row.ranks
        reserve(number + 1, self._rows, self._done, self._link)
        self._rows[number] = row.subgraph, row.kind, row.peer is None
        if row.after == After.ENTRY:
            earlier = self._earlier(row.dependency, ranks)
            wrong = self._rows["subgraph"][earlier] != row.subgraph
            refuse(wrong, ranks, lambda _: "depends on an entry of another subgraph")
            self._complete(row.subgraph, earlier, ranks, number)
        elif row.after != After.NOTHING:
            self._sync(row)
        self._done[number][ranks] = _NEVER
        if row.peer is not None and row.kind == Kind.WAIT:
            self._link[number][ranks] = row.peer
        elif row.kind == Kind.WAIT:
            self._link[number][ranks] = target = self._earlier(row.target, ranks)
            about = self._rows[target]
            fits = (about["kind"] == Kind.SET) & (about["subgraph"] != row.subgraph)
            refuse(~fits, ranks, lambda _: "waits for what is not a set of the other subgraph")
        if row.fence:
            self._complete(row.subgraph, number, ranks, number + 1)

    def is_complete(self, rows: Ints, ranks: Ints, subgraph: int) -> Mask:
        """Whether `subgraph` is sure of it as it issues the present row."""
        own = self._rows["subgraph"][rows] == subgraph
        known = np.where(own, self.now, self._seen[subgraph][ranks])
        return np.asarray((rows == NONE) | (self._done.take(self._flat(rows, ranks)) <= known))

    def sender(self, waits: Ints, ranks: Ints) -> Ints:
        about = self._rows[self._earlier(waits, ranks)]
        wrong = (about["kind"] != Kind.WAIT) | about["local"]
        refuse(wrong, ranks, lambda _: "reads staging memory that no wait for a message names")
        return self._link[waits, ranks]

    def _earlier(self, rows: Ints | None, ranks: Ints) -> Ints:
        rows = np.full_like(ranks, NONE) if rows is None else rows
        absent = self._done.take(self._flat(rows, ranks), mode="clip") == 0
        wrong = (rows < 0) | (rows >= self.now) | absent
        refuse(wrong, ranks, lambda _: "would deadlock: it needs an entry that does not precede")
        return rows

    def _sync(self, row: Row) -> None:
        synced = self._synced[row.subgraph, row.after]
        rows = np.arange(synced[row.ranks].min(), self.now)
        about = self._rows[rows]
        covered = about["subgraph"] == row.subgraph
        if row.after != After.ALL:
            covered &= about["kind"] == (Kind.WRITE if row.after == After.SENDS else Kind.WAIT)
        rows = rows[covered]
        which, who = np.nonzero(self._done[np.ix_(rows, row.ranks)] == _NEVER)
        self._complete(row.subgraph, rows[which], row.ranks[who], self.now)
        synced[row.ranks] = self.now

    def _complete(self, subgraph: int, rows: Ints | int, ranks: Ints, when: int) -> None:
        done, at = self._done.ravel(), self._flat(rows, ranks)
        done[at] = np.minimum(done[at], when)
        local = self._rows["local"][rows] & (self._rows["kind"][rows] == int(Kind.WAIT))
        if local.any():
            targets = np.where(local, self._link.ravel()[at], NONE)
            np.maximum.at(self._seen[subgraph], ranks, targets)

    def _flat(self, rows: Ints | int, ranks: Ints) -> Ints:
        return np.asarray(np.multiply(rows, self._done.shape[1], dtype=np.intp) + ranks)
