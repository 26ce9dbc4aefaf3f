"""Threads whose exceptions end the process at once, where a pool would wait for the others."""

import contextlib
import threading


@contextlib.contextmanager
def meanwhile(*calls):
    """Runs each on a thread, and waits for them after the block."""
    threads = [threading.Thread(target=call, daemon=True) for call in calls]
    for thread in threads:
        thread.start()
    yield
    for thread in threads:
        thread.join()
