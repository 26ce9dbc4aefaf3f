"""One collective, timed and checked at a range of sizes, as nccl-tests does it."""

import functools
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait.collectives.checks import DEFAULT_LEVEL, level_named
from plait.collectives.communicator import Communicator
from plait.collectives.costs import bus_factor
from plait.collectives.launch import connect
from plait.collectives.launchers import Place
from plait.collectives.plan import Collective
from plait.collectives.planner import algorithms_for
from plait.errors import ConfigError
from plait.fabric.limits import available_memory
from plait.perf.samples import BITWISE, FLOATS, OPS, TYPES, Sample, Samples, numpy_type
from plait.profiles.values import check_range
from plait.transport.faults import Faults
from plait.units import format_size

Row = dict[str, Any]

REDUCING = ("all_reduce", "reduce_scatter")
_WHOLE = ("all_reduce", "broadcast")  # the others have a block for each rank
_BATCH_BYTES, _BATCH_CALLS = 4 << 20, 100
_BYTES_TO_TIME, _FEWEST_CALLS, _MOST_CALLS = 64 << 20, 3, 100  # at each size, by default
_COPIES = 4  # of a buffer: input, output, expected, and their comparison


@dataclass(frozen=True, kw_only=True)
class Sweep:
    collective: Collective
    ranks: int
    smallest: int
    largest: int
    factor: int = 2
    type: str = "float32"
    op: str = "sum"
    root: int = 0
    algorithm: str | None = None
    iterations: int | None = None
    verify: str = DEFAULT_LEVEL
    loss: float = 0
    seed: int = 1

    def __post_init__(self) -> None:
        _check_choice("--type", self.type, TYPES)
        _check_choice("--op", self.op, tuple(OPS))
        level_named(self.verify, "--verify")
        if self.algorithm is not None:
            known = algorithms_for(self.collective, self.ranks)
            _check_choice("--algorithm", self.algorithm, tuple(known))
        if self.op != "sum" and self.collective not in REDUCING:
            raise ConfigError("--op is only for allreduce and reducescatter")
        if self.op in BITWISE and self.type in FLOATS:
            raise ConfigError(f"--op {self.op} needs an integer --type, not {self.type}")
        if self.root and self.collective != "broadcast":
            raise ConfigError("--root is only for broadcast")
        check_range("--root", self.root, 0, self.ranks - 1)
        check_range("--factor", self.factor, 2, 1 << 30)
        if self.iterations is not None:
            check_range("--iterations", self.iterations, 1, 10**9)
        if self.smallest < 1:
            raise ConfigError("the size must be at least one byte")
        if self.smallest > self.largest:
            sizes = f"{format_size(self.smallest)} is over --max-size {format_size(self.largest)}"
            raise ConfigError(f"--min-size {sizes}")
        if self.loss >= 1:
            raise ConfigError("the loss must be under 100%, or nothing would arrive")

    def size_of(self, count: int) -> int:
        """The bytes in the whole buffer, when each block has `count` elements."""
        blocks = 1 if self.collective in _WHOLE else self.ranks
        return count * blocks * numpy_type(self.type).itemsize

    def counts(self) -> list[int]:
        """Sizes are rounded down to whole elements, but not to none."""
        sizes = [self.smallest]
        while sizes[-1] * self.factor <= self.largest:
            sizes.append(sizes[-1] * self.factor)
        return sorted({max(1, size // self.size_of(1)) for size in sizes})

    def check_memory(self, ranks_here: int) -> None:
        size, free = self.size_of(self.counts()[-1]), available_memory()
        if (needed := _COPIES * ranks_here * size) > free:
            raise ConfigError(
                f"buffers of {format_size(size)} need {format_size(needed)} of memory, "
                f"and {format_size(free)} is free"
            )


def run_rank(sweep: Sweep, place: Place, options: dict[str, Any]) -> Generator[Row, None, None]:
    """Joins the job with these arguments of `connect`, and sweeps. Only rank 0 captures."""
    if place.rank:
        options = options | {"pcap": None, "snaplen": None}
    communicator, endpoint = connect(place, verify=sweep.verify, **options)
    with communicator:
        endpoint.inject(Faults(loss=sweep.loss, seed=sweep.seed + place.rank))
        yield from measure(communicator, sweep)


def measure(communicator: Communicator, sweep: Sweep) -> Iterator[Row]:
    """A row for each size, the same on every rank."""
    rank, ranks = communicator.rank, communicator.ranks
    samples = Samples(sweep.collective, sweep.type, sweep.op, sweep.root, rank, ranks)
    for count in sweep.counts():
        size = sweep.size_of(count)
        plan = communicator.plan(sweep.collective, size, sweep.root, sweep.algorithm)
        row: Row = {"size_bytes": size, "count": count, "algorithm": plan.algorithm}
        row |= _time(communicator, sweep, samples, count, in_place=False)
        if sweep.collective not in ("broadcast", "all_to_all"):  # these have only one form
            row["in_place"] = _time(communicator, sweep, samples, count, in_place=True)
            row["wrong"] += row["in_place"]["wrong"]
        yield row


def _time(
    communicator: Communicator, sweep: Sweep, samples: Samples, count: int, in_place: bool
) -> Row:
    """Calls run in batches, each on buffers of its own, so that all can be checked afterwards."""
    size, call = sweep.size_of(count), _caller(communicator, sweep)
    calls = sweep.iterations or min(max(_BYTES_TO_TIME // size, _FEWEST_CALLS), _MOST_CALLS)
    most = min(max(_BATCH_BYTES // size, 1), _BATCH_CALLS)

    def run_batch(length: int) -> tuple[float, int]:
        batch = [samples.next(count, in_place) for _ in range(length)]
        communicator.barrier().wait()
        start = time.perf_counter()
        for sample in batch:
            call(sample)
        elapsed = time.perf_counter() - start
        communicator.barrier().wait()  # checking must not take a core from a rank still at work
        return elapsed, sum(map(samples.count_wrong, batch))

    seconds, wrong = 0.0, run_batch(min(most, 5))[1]  # a warm-up, which compiles the plan
    for done in range(0, calls, most):
        elapsed, more_wrong = run_batch(min(most, calls - done))
        seconds, wrong = seconds + elapsed, wrong + more_wrong

    everyone = communicator.all_gather(np.array([seconds / calls, wrong])).wait()
    slowest = float(everyone[:, 0].max())
    return {
        "time_us": slowest * 1e6,
        "algbw_gbytes_per_s": size / slowest / 1e9,
        "busbw_gbytes_per_s": size / slowest / 1e9 * bus_factor(sweep.collective, sweep.ranks),
        "wrong": int(everyone[:, 1].sum()),
    }


def _caller(communicator: Communicator, sweep: Sweep) -> Callable[[Sample], object]:
    start = functools.partial(getattr(communicator, sweep.collective), algorithm=sweep.algorithm)
    if sweep.collective == "broadcast":
        return lambda sample: start(sample.output, sweep.root).wait()
    if sweep.collective in REDUCING:
        start = functools.partial(start, op=sweep.op)
    return lambda sample: start(sample.input, out=sample.output).wait()


def _check_choice(flag: str, given: str, choices: tuple[str, ...]) -> None:
    if given not in choices:
        raise ConfigError(f"unknown {flag} {given!r}: choose from {', '.join(choices)}")
