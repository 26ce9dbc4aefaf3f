"""A pool of Dask workers. Dask itself moves the runs of a lost worker to another."""

import asyncio
import contextlib
import logging
import time
import uuid
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from typing import Any, cast

import distributed

from plait.errors import ConfigError, MismatchError, PlaitError, SetupError, WaitTimeoutError
from plait.sim.sweeps.cases import Order
from plait.sim.sweeps.task import Reply, Task, perform, release

_POLL_SECONDS = 0.5
_TASKS_PER_THREAD = 2  # each holds its files, so the scheduler is not given them all at once


def serve(
    waiting: deque[Order], address: str, timeout: float
) -> Generator[tuple[Order, Reply], None, None]:
    """Empties `waiting`, which the caller may add to after any reply."""
    running: dict[distributed.Future, Order] = {}
    with _quiet(), _connect(address, timeout) as client:
        while waiting or running:
            try:
                room = _TASKS_PER_THREAD * _threads(client, address, timeout)
                while waiting and len(running) < room:
                    order = waiting.popleft()
                    running[_submit(client, order.task)] = order
                replies = _replies(client, list(running), timeout)
            except PlaitError:
                raise
            except Exception as error:  # a client that has lost its scheduler fails in many ways
                if client.status == "running" and not isinstance(error, OSError | CancelledError):
                    raise
                raise PlaitError(f"lost the Dask scheduler at {address}") from None
            for future, reply in replies.items():
                future.release()
                yield running.pop(future), reply


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs tracebacks for what is reported here in one line."""
    log = logging.getLogger("distributed")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        log.setLevel(level)


def _connect(address: str, timeout: float) -> distributed.Client:
    try:
        # A client would hang on a bad address, and for ever on a port that is not Dask's.
        kind = distributed.utils.LoopRunner().run_sync(_identify, address, timeout)
        if kind != "Scheduler":
            raise ValueError(f"it is a {kind.lower()}'s")
        return distributed.Client(address, timeout=timeout, set_as_default=False, name="plait")
    except (OSError, CancelledError):
        raise SetupError(f"no Dask scheduler answered at {address} in {timeout:g} s") from None
    except (ValueError, TypeError) as error:
        raise ConfigError(
            f"{address!r} cannot be a scheduler's address, like tcp://HOST:8786: {error}"
        ) from None


async def _identify(address: str, timeout: float) -> str:
    security = distributed.Security().get_connection_args("client")
    async with asyncio.timeout(timeout), distributed.rpc(address, connection_args=security) as peer:
        return str((await peer.identity())["type"])


def _threads(client: distributed.Client, address: str, timeout: float) -> int:
    """Of all the workers, once there is one."""
    deadline = time.monotonic() + timeout
    while True:
        if client.status != "running":
            raise ConnectionError
        if threads := client.sync(client.scheduler.ncores, callback_timeout=timeout):
            return sum(threads.values())
        if time.monotonic() > deadline:
            raise WaitTimeoutError(
                f"the Dask scheduler at {address} has had no worker for {timeout:g} s; "
                f"start one with: dask worker {address}"
            )
        time.sleep(_POLL_SECONDS)


def _submit(client: distributed.Client, task: Task) -> distributed.Future:
    # A closure is sent whole. A function sent by its name kills a worker that lacks plait.
    def call() -> Any:
        from plait.sim.sweeps import cluster

        return cluster.work(task)

    with warnings.catch_warnings():
        # Dask would have large files scattered, but scattered data dies with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(call, key=f"plait-{uuid.uuid4().hex}")


def _replies(
    client: distributed.Client, futures: list[distributed.Future], timeout: float
) -> dict[distributed.Future, Reply]:
    """Those that come within a moment."""
    replies = {}
    # A result may also be lost with its worker before it is fetched, and be some time coming.
    with client.as_current(), contextlib.suppress(TimeoutError):
        for future in distributed.wait(futures, _POLL_SECONDS, "FIRST_COMPLETED").done:
            replies[future] = _reply(future, timeout)
    return replies


def _reply(future: distributed.Future, timeout: float) -> Reply:
    if future.status != "error":
        return cast(Reply, future.result(timeout))
    error = future.exception(timeout)
    if isinstance(error, distributed.KilledWorker):
        return {"error": f"{error.allowed_failures + 1} workers were lost to it"}
    # `perform` raises nothing, so it was never reached.
    raise MismatchError(f"every worker needs plait {release()}, and one gave {error!r}")


def work(task: Task) -> Reply:
    """On a worker."""
    worker = distributed.get_worker()
    state = worker.state.tasks[worker.get_current_task()]

    def check_in() -> None:
        if state.state == "cancelled":  # Dask cannot stop a thread
            raise PlaitError("the sweep has ended")

    return perform(task, check_in)
