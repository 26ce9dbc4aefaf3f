"""What a receiver lets its senders take. A sender that keeps the rules stays well within it."""

from __future__ import annotations

import msgspec

from plait.commit.link import Link
from plait.commit.protocol import MAX_CHUNKS, Manifest, Refused
from plait.commit.sending import MAX_BYTES, MAX_WRITES
from plait.transport.messages import MessageError

MAX_LINKS = 256  # open at once on one connection
MAX_BURDEN = 256 << 20  # bytes of messages and of keys, on one connection
MAX_STAGED = 1 << 16  # writes, of all senders
MAX_STRAY_VALIDATORS = 64  # that are still running, though their writes have ended
_COST_OF_A_KEY = 128
_COST_OF_A_RECORD = 1 << 10  # of a chunk or a part in staging, besides its bytes


class _Use(msgspec.Struct):
    writes: int = 0
    size: int = 0
    chunks: int = 0


class StagingQuota:
    def __init__(self) -> None:
        from plait.fabric.limits import total_memory  # a sender starts sooner without it

        self.limit = total_memory() // 2
        """Bytes for all senders. Two writes of any size fit, as they do for one sender."""
        self._writes = self._cost = 0
        self._by_sender: dict[int, _Use] = {}

    def charge(self, manifest: Manifest, size: int) -> int:
        """Returns the cost, for `refund`; or raises `Refused`."""
        parts, chunks = manifest.parts, len(manifest.digests)
        cost = size + _COST_OF_A_RECORD * (1 + len(parts) + chunks)
        for part in parts:
            cost += len(part.dtype)
        use = self._by_sender.get(manifest.id.sender) or _Use()
        # Twice its share, as a sender that has been to another receiver may have left writes here.
        if use.writes >= 2 * MAX_WRITES or (use.writes >= 4 and use.size + size > 2 * MAX_BYTES):
            raise Refused("its sender has more than its share of the staging")
        if use.chunks + chunks > MAX_CHUNKS:
            raise Refused(f"its sender has over {MAX_CHUNKS} chunks under way: raise chunk_size")
        if self._writes >= MAX_STAGED or (self._writes >= 2 and self._cost + cost > self.limit):
            raise Refused("the receiver's staging is full")
        self._by_sender[manifest.id.sender] = use
        self._add(use, 1, size, chunks, cost)
        return cost

    def refund(self, manifest: Manifest, size: int, cost: int) -> None:
        use = self._by_sender[manifest.id.sender]
        self._add(use, -1, -size, -len(manifest.digests), -cost)
        if not use.writes:
            del self._by_sender[manifest.id.sender]

    def _add(self, use: _Use, writes: int, size: int, chunks: int, cost: int) -> None:
        use.writes += writes
        use.size += size
        use.chunks += chunks
        self._writes += writes
        self._cost += cost


def check_burden(links: list[Link]) -> None:
    """Of the links of one connection."""
    burden = _COST_OF_A_KEY * len(links[0].handlers)
    for link in links:
        burden += link.burden
    if burden > MAX_BURDEN:
        raise MessageError("requests without finishing them, or without reading the answers")
