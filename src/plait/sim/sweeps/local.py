"""A pool of child processes. They need no ``__main__`` guard, and end when their parent does."""

import contextlib
import json
import selectors
import subprocess
from collections import Counter, deque
from collections.abc import Generator

from plait.children import describe_end, give_orders, start_child
from plait.sim.sweeps.cases import Order
from plait.sim.sweeps.task import Reply

_WORKER = "plait.sim.sweeps.task"
_ATTEMPTS = 3


def serve(waiting: deque[Order], workers: int) -> Generator[tuple[Order, Reply], None, None]:
    """Empties `waiting`, which the caller may add to after any reply."""
    idle: list[subprocess.Popen[bytes]] = []
    deaths: Counter[int] = Counter()
    with contextlib.ExitStack() as children, selectors.DefaultSelector() as busy:
        while waiting or busy.get_map():
            while waiting and len(busy.get_map()) < workers:
                order = waiting.popleft()
                if idle:
                    give_orders(child := idle.pop(), order.task)
                else:
                    child = children.enter_context(start_child(_WORKER, order.task, "a worker"))
                assert child.stdout
                busy.register(child.stdout, selectors.EVENT_READ, (child, order))
            # A run has no deadline in real time: its flows give up in simulated time.
            for key, _ in busy.select():
                child, order = busy.unregister(key.fileobj).data
                assert child.stdout
                if (line := child.stdout.readline()).endswith(b"\n"):
                    idle.append(child)
                    yield order, json.loads(line)
                    continue
                child.communicate()  # it has died: this closes its pipes
                deaths[order.index] += 1
                if deaths[order.index] < _ATTEMPTS:
                    waiting.appendleft(order)
                else:
                    end = describe_end(child.returncode)
                    yield order, {"error": f"{_ATTEMPTS} workers were lost to it; the last {end}"}
