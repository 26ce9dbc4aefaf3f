"""The processes of a soak, seen from the one that gives the orders."""

import contextlib
import json
import os
import random
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from plait.children import describe_end, give_orders
from tests.soak.growth import Usage
from tests.soak.site import PATIENT

_ENVIRONMENT = {
    "PYTHONMALLOC": "malloc",
    "OPENBLAS_NUM_THREADS": "1",
}


class SoakError(Exception):
    pass


class Crew:
    """A process fails by dying, by printing on stderr, or by taking over `patience` to answer."""

    def __init__(self, ranks, seed):
        self.ranks, self.random, self.patience = range(ranks), random.Random(seed), 2 * PATIENT
        self.tally = Counter()
        self._children, self._logs, self._task = [], [], ""

    def __enter__(self):
        with contextlib.ExitStack() as self._stack:
            self._folder = self._stack.enter_context(tempfile.TemporaryDirectory())
            for rank in self.ranks:
                self._start(rank)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def play(self, episode, on=None, **arguments):
        """Calls `episode(site, **arguments)` in each process, on both protocols at once."""
        self.begin(episode, on, **arguments)
        self.collect(on)

    def begin(self, episode, on=None, **arguments):
        name, seed = f"{episode.__module__}:{episode.__name__}", self.random.getrandbits(48)
        self._order(episode.__name__, on, episode=name, seed=seed, arguments=arguments)

    def measure(self):
        self._order("measure")
        return [Usage(*usage) for usage in self.collect()]

    def collect(self, on=None):
        ranks, deadline = on or self.ranks, time.monotonic() + self.patience
        pending, results = {self._children[rank].stdout: rank for rank in ranks}, {}
        while pending:
            ready, _, _ = select.select(pending, [], [], max(0, deadline - time.monotonic()))
            if not ready:
                raise self._hang(list(pending.values()))
            rank = pending.pop(ready[0])
            if not (line := ready[0].readline()):
                raise self._failure(f"rank {rank} {describe_end(self._children[rank].wait())}")
            results[rank], tally = json.loads(line)
            self.tally.update(tally)
        self._check_silence()
        return [results[rank] for rank in ranks]

    @contextlib.contextmanager
    def stopped(self, ranks):
        for rank in ranks:
            self._children[rank].send_signal(signal.SIGSTOP)
        yield
        for rank in ranks:
            self._children[rank].send_signal(signal.SIGCONT)

    def dismiss(self):
        """Has each process exit with everything still open."""
        self._order("exit")
        for rank, child in enumerate(self._children):
            try:
                if status := child.wait(self.patience):
                    raise self._failure(f"rank {rank} {describe_end(status)}")
            except subprocess.TimeoutExpired:
                raise self._hang([rank]) from None
        self._check_silence()

    def _start(self, rank):
        self._logs.append(log := Path(self._folder, f"{rank}.log"))
        place = [str(rank), str(len(self.ranks)), self._folder]
        with log.open("wb") as stderr:
            child = subprocess.Popen(
                [sys.executable, "-m", "tests.soak.worker", *place],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                cwd=Path(__file__).parents[2],
                env=os.environ | _ENVIRONMENT,
                process_group=0,  # so that Linux ends it, if it is left stopped by our death
            )
        self._children.append(self._stack.enter_context(child))
        self._stack.callback(child.kill)

    def _order(self, task, on=None, **details):
        self._task = task
        for rank in on or self.ranks:
            give_orders(self._children[rank], {"task": task, **details})

    def _check_silence(self):
        if noisy := [rank for rank, log in enumerate(self._logs) if log.stat().st_size]:
            raise self._failure(f"rank {noisy[0]} printed something")

    def _hang(self, ranks):
        for child in self._children:  # each shows its threads as it dies
            child.send_signal(signal.SIGTERM)
            child.send_signal(signal.SIGCONT)
        for child in self._children:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(10)
        return self._failure(f"rank {ranks[0]} hung for {self.patience:g} s")

    def _failure(self, text):
        logs = [log.read_text(errors="replace") for log in self._logs]
        shown = [f"\n\n== rank {rank}\n{log}" for rank, log in enumerate(logs) if log]
        return SoakError(f"{text} in {self._task}{''.join(shown)}")
