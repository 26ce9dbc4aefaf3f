"""A deadline for calls to the disk, which take no timeout and cannot be interrupted."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from plait.commit.files import dialogue
from plait.errors import WaitTimeoutError

_LOOKS = 10  # counted, so that the time for which a process was stopped is not


@contextlib.contextmanager
def watchdog(on_stuck: Callable[[WaitTimeoutError], None]) -> Iterator[None]:
    """Calls `on_stuck` on another thread if this one does not run at all for `PATIENCE`.

    Every other wait of a transfer polls, and so moves the thread's CPU clock.
    """
    clock, done = time.pthread_getcpuclockid(threading.get_ident()), threading.Event()
    patience = dialogue.PATIENCE

    def watch() -> None:
        used, still = time.clock_gettime_ns(clock), 0
        while not done.wait(patience / _LOOKS):
            before, used = used, time.clock_gettime_ns(clock)
            still = still + 1 if used == before else 0
            if still == _LOOKS:
                on_stuck(WaitTimeoutError(f"the disk has not answered for {patience:g} s"))

    watcher = threading.Thread(target=watch, name="plait-watchdog", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
