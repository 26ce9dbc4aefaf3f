"""What becomes of the endpoints that are open when their process exits or forks."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import threading
from typing import TYPE_CHECKING

from plait.errors import PlaitError

if TYPE_CHECKING:
    from plait.transport.endpoint import Endpoint

open_endpoints: set[Endpoint] = set()


@functools.cache
def hush_daemons() -> None:
    """Closing at exit wakes daemon threads with errors, of which nobody needs to hear.

    One that is still printing as Python ends would also abort the process.
    """
    report = threading.excepthook

    def report_others(failure: threading.ExceptHookArgs) -> None:
        error = failure.exc_value
        ours = error and any(isinstance(each, PlaitError) for each in (error, error.__cause__))
        if not (ours and failure.thread and failure.thread.daemon):
            report(failure)

    threading.excepthook = report_others


@atexit.register
def _close_all() -> None:
    hush_daemons()
    with contextlib.ExitStack() as closing:  # so that one failure leaves no other open
        for endpoint in list(open_endpoints):
            closing.callback(endpoint.close, 0)


def _disown_all() -> None:
    while open_endpoints:
        open_endpoints.pop()._station.disown()


os.register_at_fork(after_in_child=_disown_all)
