"""What a process holds, and whether that grows."""

import ctypes
import gc
from typing import NamedTuple

import psutil

MIB = 1 << 20
LEAST_SAMPLES = 3  # one to warm up, and two to compare
_ROWS = 10
_MADV_POPULATE_READ = 22  # since Linux 5.14


class Usage(NamedTuple):
    resident: int
    heap: int
    descriptors: int
    threads: int
    objects: int


# Room for caches and pools that are still filling. None depends on the length of the run.
ALLOWED = Usage(resident=8 * MIB, heap=4 * MIB, descriptors=0, threads=0, objects=200)


class Sample(NamedTuple):
    seconds: float
    usages: list[Usage]
    """By rank."""


class Growth(NamedTuple):
    rank: int
    kind: str
    before: int
    after: int

    def __str__(self):
        return f"{self.kind} grew from {self.before:,} to {self.after:,} on rank {self.rank}"


class _Mallinfo2(ctypes.Structure):
    _fields_ = [("_", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t)]
    _fields_ += [("_", ctypes.c_size_t * 2), ("allocated", ctypes.c_size_t)]
    _fields_ += [("_", ctypes.c_size_t * 2)]


def measure():
    """The heap is what glibc has handed out. With PYTHONMALLOC=malloc that includes Python's."""
    libc, me = ctypes.CDLL(None), psutil.Process()
    libc.mallinfo2.restype = _Mallinfo2
    gc.collect()
    libc.malloc_trim(0)
    heap = libc.mallinfo2()
    return Usage(
        resident=me.memory_info().rss,
        heap=heap.allocated + heap.mapped,
        descriptors=me.num_fds(),
        threads=me.num_threads(),
        objects=len(gc.get_objects()),
    )


def make_resident(buffer):
    """Without reading it, since a peer may be writing."""
    start, size = ctypes.c_void_p(buffer.address), ctypes.c_size_t(buffer.size)
    ctypes.CDLL(None).madvise(start, size, _MADV_POPULATE_READ)


def find_growth(samples):
    """Compares the middle third of a run with the last. The first is the warm-up.

    Each third counts by its lowest sample: what is merely in use comes and goes, but a leak
    raises the floor.
    """
    third = len(samples) // 3
    return [
        Growth(rank, kind, before, after)
        for rank in range(len(samples[0].usages))
        for kind, allowed, before, after in zip(
            Usage._fields,
            ALLOWED,
            _floor(samples[-2 * third : -third], rank),
            _floor(samples[-third:], rank),
            strict=True,
        )
        if after - before > allowed
    ]


def _floor(samples, rank):
    return Usage(*map(min, zip(*[sample.usages[rank] for sample in samples], strict=True)))


def table(samples):
    """For each process, the floor of each tenth of the run."""
    rows = min(_ROWS, len(samples))
    parts = [
        samples[n * len(samples) // rows : (n + 1) * len(samples) // rows] for n in range(rows)
    ]
    lines = ["rank  until s  resident MiB  heap MiB  descriptors  threads  objects"]
    for rank in range(len(samples[0].usages)):
        for part in parts:
            resident, heap, descriptors, threads, objects = _floor(part, rank)
            lines.append(
                f"{rank:4}  {part[-1].seconds:7.0f}  {resident / MIB:12.1f}  {heap / MIB:8.2f}  "
                f"{descriptors:11}  {threads:7}  {objects:7,}"
            )
    return "\n".join(lines)
