"""The plans of all ranks side by side, as the compiler streams them to the verifier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait.collectives.layout import Ints, Layout, Mask
from plait.collectives.plan import ENTRY, NONE, OPERAND, After, Kind, Place, Plan
from plait.errors import PlanError

SENDING, RECEIVING = 0, 1
_COLUMNS = 2 + len(ENTRY.names or ())  # a rank, a row's number, and an entry


@dataclass(frozen=True)
class Row:
    """One entry on each of `ranks`. Where a plan has an entry's index, it has a row's number.

    Rows come in an order in which they could run one at a time, which shows that none is stuck.
    """

    subgraph: int
    kind: Kind
    ranks: Ints
    extent: tuple[Ints, Ints] | None = None
    operands: NDArray[np.void] = field(default_factory=lambda: np.empty((0, 0), OPERAND))
    """By operand, then by rank."""
    peer: Ints | None = None
    target: Ints | None = None
    after: After = After.NOTHING
    dependency: Ints | None = None
    fence: bool = False


class Parts:
    """Keeps the entries of the `wanted` ranks, which must rise, as the rows go by."""

    def __init__(self, ranks: int, wanted: Sequence[int]) -> None:
        self._ranks = wanted
        self._wanted = np.isin(np.arange(ranks), wanted)
        self._entries: list[NDArray[np.int32]] = []
        self._operands: list[NDArray[np.void]] = []

    def add(self, number: int, row: Row) -> None:
        if not len(at := np.flatnonzero(self._wanted[row.ranks])):
            return
        columns = (row.dependency, row.peer, row.target, *(row.extent or (None, None)))
        table = np.empty((len(at), _COLUMNS), np.int32)
        common = (row.subgraph, row.kind, row.fence, row.after)
        table[:] = 0, number, *common, *[NONE] * len(columns), 0, len(row.operands)
        table[:, 0] = row.ranks[at]
        for place, column in enumerate(columns, 2 + len(common)):
            if column is not None:
                table[:, place] = column[at]
        self._entries.append(table)
        if len(row.operands):
            self._operands.append(row.operands[:, at].T.ravel())

    def plans(self, layout: Layout, algorithm: str, digest: int) -> list[Plan]:
        table = np.concatenate([np.empty((0, _COLUMNS), np.int32), *self._entries])
        operands = np.concatenate([np.empty(0, OPERAND), *self._operands])
        owners = np.repeat(table[:, 0], table[:, -1])
        return [
            _plan(layout, algorithm, digest, rank, table[rows, 1:], operands[own])
            for rank, rows, own in zip(
                self._ranks, self._by_rank(table[:, 0]), self._by_rank(owners), strict=True
            )
        ]

    def _by_rank(self, owners: Ints) -> list[Ints]:
        order = np.argsort(owners, kind="stable")
        return np.split(order, np.searchsorted(owners[order], self._ranks[1:]))


def _plan(
    layout: Layout, algorithm: str, digest: int, rank: int, table: Ints, operands: NDArray[np.void]
) -> Plan:
    numbers, entries = table[:, 0], np.ascontiguousarray(table[:, 1:]).view(ENTRY)[:, 0]
    entries["first_operand"] = np.cumsum(entries["operands"]) - entries["operands"]
    order = np.argsort(entries["subgraph"], kind="stable")
    position = np.argsort(order)
    for column, refers in (
        (entries["dependency"], entries["dependency"] != NONE),
        (entries["target"], entries["target"] != NONE),
        (operands["index"], operands["place"] == Place.STAGING),
    ):
        column[refers] = position[np.searchsorted(numbers, column[refers])]
    return Plan(
        collective=layout.collective,
        algorithm=algorithm,
        rank=rank,
        ranks=layout.ranks,
        parts=layout.parts,
        scratch=int(operands["index"][operands["place"] == Place.SCRATCH].max(initial=-1)) + 1,
        digest=digest,
        entries=entries[order],
        operands=operands,
    )


def refuse(wrong: Mask, ranks: Ints, why: Callable[[Any], str]) -> None:
    """`wrong` has a column for each of `ranks`. `why` is given the position of its first fault."""
    if np.count_nonzero(wrong):
        at = tuple(np.argwhere(wrong)[0])
        raise PlanError(f"rank {ranks[at[-1]]} {why(at)}")


def reserve(length: int, *tables: NDArray[Any]) -> None:
    """Lengthens tables with zeros, in place, so nobody may keep a view of them."""
    for table in tables:
        if len(table) < length:
            table.resize((length + length // 8, *table.shape[1:]), refcheck=False)
