import random
import time


def noise(size, seed=1):
    return random.Random(seed).randbytes(size)


def eventually(condition, timeout=20):
    """For effects on real sockets that nothing can wait for."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)
