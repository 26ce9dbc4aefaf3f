"""No wrong byte: not in a buffer, not beside it, and not after plait has given it back."""

from random import Random

import numpy as np

from tests.campaign.checkers.violation import Violation

GUARD = b"\xc3" * 64
_BLANK, _REUSED = b"\xee", b"\x5c"
_NOISE = Random(0).randbytes(8 << 20)


class Buffer:
    """Bytes between two guards. It holds `before`, and should come to hold `after`."""

    __slots__ = ("_memory", "after", "before", "name", "size")

    def __init__(self, name, before, after):
        self.name, self.before, self.after, self.size = name, before, after, len(before)
        self._memory = bytearray().join((GUARD, before, GUARD))

    def view(self, margin=0):
        """With so much of each guard."""
        return memoryview(self._memory)[len(GUARD) - margin : len(GUARD) + self.size + margin]

    def check(self):
        if not self._memory.startswith(self.after, len(GUARD)):
            self._complain(self._differs_from(self.after))

    def reuse(self):
        """Checks it and overwrites it, as its owner now may. A late read or write will show."""
        self.check()
        self.before = self.after = _REUSED * self.size
        self.view()[:] = self.after

    def check_unpinned(self):
        try:
            self._memory.append(self._memory.pop())  # nothing that is pinned can be resized
        except BufferError:
            raise Violation("leak", f"{self.name} is still pinned") from None

    def check_at_last(self):
        """What failed may have done any part of its work. With no `after`, anything goes."""
        if not (self._memory.startswith(GUARD) and self._memory.endswith(GUARD)):
            raise Violation("wrong byte", f"a guard of {self.name} has changed")
        if self.after is not None and not self._memory.startswith(self.after, len(GUARD)):
            self._complain(self._differs_from(self.after) & self._differs_from(self.before))

    def _differs_from(self, expected):
        return np.frombuffer(bytes(self.view()), np.uint8) != np.frombuffer(expected, np.uint8)

    def _complain(self, wrong):
        if wrong.any():
            text = f"{wrong.sum():,} of {self.size:,} in {self.name}, from byte {wrong.argmax():,}"
            raise Violation("wrong byte", text)


class Memory:
    def __init__(self, dice):
        self._dice, self.buffers = dice, []

    def noise(self, size):
        start = self._dice.randrange(len(_NOISE) - size)
        return _NOISE[start : start + size]

    def source(self, name, data):
        return self.target(name, data, before=data)

    def target(self, name, after, before=None):
        before = _BLANK * len(after) if before is None else before
        self.buffers.append(buffer := Buffer(name, before, after))
        return buffer

    def check_at_last(self):
        for buffer in self.buffers:
            buffer.check_at_last()
