"""Runs any cases in parallel, but for those whose results are at hand."""

import logging
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from plait import extras
from plait.children import cores
from plait.errors import ConfigError, MismatchError
from plait.fabric.limits import require_between, require_count
from plait.sim.sweeps import local
from plait.sim.sweeps.cases import Case, Inputs, Order
from plait.sim.sweeps.store import Store
from plait.sim.sweeps.task import Reply, release
from plait.text import StrPath

TIMEOUT = 20.0
_MOST_WORKERS = 1024
_LONGEST_TIMEOUT = 7 * 86_400

_log = logging.getLogger("plait")


@dataclass(frozen=True)
class Run:
    """What became of a case: its summary, or else an error."""

    index: int
    """The place of its case among those given."""
    summary: dict[str, Any] | None
    error: str | None
    bad_input: bool
    reused: bool


def run_cases(
    cases: Iterable[Case],
    cache: StrPath | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float = TIMEOUT,
    inputs: Inputs | None = None,
) -> Generator[Run, None, None]:
    """Yields each run as it ends, those found in the folder `cache` first; the rest start in order.

    Every case is checked before any starts. Closing the generator ends the runs under way.
    """
    waiting: deque[Order] = deque()
    pool = _pool(waiting, workers, scheduler, timeout)
    inputs = inputs or Inputs()
    orders = [inputs.order(index, case) for index, case in enumerate(cases)]
    store = None if cache is None else Store(cache, inputs)
    warned: set[str] = set()

    def conclude(order: Order, reply: Reply, *, reused: bool) -> Run:
        for warning in reply.get("warnings", ()):
            if warning not in warned:
                warned.add(warning)
                _log.warning(warning)
        bad_input = reply.get("bad_input", False)
        return Run(order.index, reply.get("summary"), reply.get("error"), bad_input, reused)

    for order in orders:
        if store and (saved := store.find(order)):
            yield conclude(order, saved, reused=True)
        else:
            waiting.append(order)
    if not waiting:
        return
    with closing(pool):
        for order, reply in _final(pool, waiting, inputs):
            if store and "summary" in reply:
                store.save(order, reply)
            yield conclude(order, reply, reused=False)


def _pool(
    waiting: deque[Order], workers: int | None, scheduler: str | None, timeout: float
) -> Generator[tuple[Order, Reply], None, None]:
    """Starts nothing until it is first asked for a reply."""
    if scheduler is None:
        if workers is not None:
            require_count("workers", workers, _MOST_WORKERS)
        return local.serve(waiting, workers or cores())
    if workers is not None:
        raise ConfigError("give workers or a scheduler, not both: a scheduler has its own")
    require_between("timeout", timeout, 0.1, _LONGEST_TIMEOUT)
    extras.CLUSTER.require("a scheduler")
    from plait.sim.sweeps import cluster

    return cluster.serve(waiting, scheduler, timeout)


def _final(
    replies: Iterator[tuple[Order, Reply]], waiting: deque[Order], inputs: Inputs
) -> Iterator[tuple[Order, Reply]]:
    """Sends a task again with each file that its worker asks for."""
    for order, reply in replies:
        if "mismatch" in reply:
            raise MismatchError(f"{reply['mismatch']}, and this sweep has {release()}")
        if "wants" not in reply:
            yield order, reply
            continue
        try:
            inputs.supply(order, *reply["wants"])
            waiting.appendleft(order)
        except ConfigError as error:
            yield order, {"error": str(error), "bad_input": True}
