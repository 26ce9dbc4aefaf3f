"""The blocks that serve first as staging and then as a region's value."""

from __future__ import annotations

import weakref
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST_KEPT = 64 << 20
_OVERHEAD = 1 << 10  # of a block, so that tiny ones count


class Block:
    """It is pinned for as long as any array that it lent, or any view of one, is alive."""

    __slots__ = ("_loan", "bytes")

    def __init__(self, size: int) -> None:
        self.bytes = np.empty(size, np.uint8).data
        self._loan: weakref.ref[NDArray[np.uint8]] | None = None

    @property
    def pinned(self) -> bool:
        return self._loan is not None and self._loan() is not None

    def lend(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        # NumPy makes the array over a foreign buffer the base of all its views.
        if (loan := self._loan() if self._loan else None) is None:
            loan = np.frombuffer(self.bytes.toreadonly(), np.uint8)
            self._loan = weakref.ref(loan)
        return loan.view(dtype).reshape(shape)


class Pool:
    """Keeps used blocks, since fresh memory costs a fault for every page."""

    def __init__(self) -> None:
        self.limit = _LEAST_KEPT
        self._free: defaultdict[int, list[Block]] = defaultdict(list)
        self._kept = 0

    def take(self, size: int) -> Block:
        if not (blocks := self._free.get(size)):
            return Block(size)
        self._kept -= size + _OVERHEAD
        if len(blocks) == 1:
            del self._free[size]
        return blocks.pop()

    def give(self, block: Block) -> None:
        if block.pinned:  # it is freed with its last reader
            return
        size = len(block.bytes)
        if self._kept + size > self.limit:
            self.clear()
        self._free[size].append(block)
        self._kept += size + _OVERHEAD

    def clear(self) -> None:
        self._free.clear()
        self._kept = 0
