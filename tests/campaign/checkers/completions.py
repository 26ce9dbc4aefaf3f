"""Each request completes once and in order, and each immediate arrives once, after its data."""

from collections import deque
from functools import partial

from tests.campaign.checkers.violation import Violation


class Ledger:
    """Of one tag, in one direction of a connection."""

    def __init__(self, name):
        self.name = name
        self._unfinished, self._failed = deque(), False
        self._immediates, self._unannounced = deque(), []

    def posted(self, request, on_success, written=None, immediate=None, read=None):
        """Any later immediate vouches for what is `written`, but only its own for a `read`."""
        self._unfinished.append(request)
        request._wakers().append(partial(self._completed, request, on_success))
        if written:
            self._unannounced.append(written)
        if immediate is not None:
            self._immediates.append((immediate, [*self._unannounced, *filter(None, [read])]))
            self._unannounced = []

    def arrived(self, immediate):
        due, buffers = self._immediates.popleft() if self._immediates else (None, [])
        if immediate != due:
            raise Violation("completion", f"{self.name} gave immediate {immediate}, not {due}")
        for buffer in buffers:
            buffer.check()

    def check_at_last(self):
        if self._unfinished:
            raise Violation("completion", f"{len(self._unfinished)} missing on {self.name}")

    def _completed(self, request, on_success):
        """Runs as the completion is reported, before another packet can arrive."""
        if request not in self._unfinished:
            raise Violation("completion", f"{request._name} on {self.name} completed twice")
        if request._status:
            self._unfinished.remove(request)
            self._failed = True
        elif self._unfinished.popleft() is not request or self._failed:
            raise Violation("completion", f"{request._name} on {self.name} overtook another")
        else:
            on_success()
