"""Memory for each idle connection, and against bytes moved: ``python -m benchmarks.memory``."""

import ctypes
import gc
import os
import sys
import time

import psutil

import plait
from benchmarks.harness import print_table
from plait import _core
from plait.profiles import engine_settings

CONNECTIONS = 2000


class _HeapInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped e f used g h".split()]  # noqa: SIM905


def heap() -> int:
    """Bytes that malloc has handed out. With PYTHONMALLOC=malloc that includes Python's objects."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _HeapInfo
    info = mallinfo()
    return int(info.used + info.mapped)


def in_engine(profile: plait.Profile, planes: int) -> float:
    settings = engine_settings(
        profile,
        planes=planes,
        entropies=256 // planes,
        first_source_port=49152,
        give_up_after=10**10,
    )
    driver, setup = _core.ManualDriver(settings, 1, 1), _core.ConnectionSetup()
    setup.plane_rtts = [10_000] * planes
    before = heap()
    for qp in range(256, 256 + CONNECTIONS):
        setup.qp = qp
        driver.connect(setup)
    return (heap() - before) / CONNECTIONS


def on_sockets(planes: int) -> float:
    """For each end of a connection that has moved data and then rested, Python's share included."""
    addresses = [f"127.0.0.{n + 1}" for n in range(planes)]
    with plait.Endpoint(addresses) as a, plait.Endpoint(addresses) as b, b.listen() as listener:
        data, ends = bytes(256 << 10), []
        b.register(bytearray(len(data)), "sink")
        for count in range(CONNECTIONS + 50):
            if count == 50:  # the first ones warm what all share
                time.sleep(0.5)
                before = heap()
            ends += [a.connect(listener.address), listener.accept()]
            ends[-2].write(data, ends[-2].region("sink"), immediate=0).wait()
            ends[-1].next_immediate().wait()
        time.sleep(0.5)
        return (heap() - before) / (2 * CONNECTIONS)


def growth() -> list[list[str]]:
    addresses, faults, rows = "127.0.0.1,127.0.0.2", plait.Faults(loss=0.01), []
    with (
        plait.Endpoint(addresses, faults=faults) as a,
        plait.Endpoint(addresses, faults=faults) as b,
        b.listen() as listener,
    ):
        sender, receiver = a.connect(listener.address), listener.accept()
        data, moved = bytes(1 << 20), 0
        b.register(bytearray(len(data)), "sink")
        sink = sender.region("sink")
        for gibibytes in (1, 4, 16, 64):
            while moved < gibibytes << 30:
                for write in [sender.write(data, sink, immediate=0) for _ in range(16)]:
                    write.wait()
                    receiver.next_immediate().wait()
                moved += 16 * len(data)
            resident = psutil.Process().memory_info().rss
            rows.append([f"{gibibytes} GiB", f"{heap() / 1024:,.0f}", f"{resident / 1024:,.0f}"])
    return rows


def main() -> None:
    host, spec = plait.Profile.host(), plait.Profile.spec()
    rows = [
        [str(planes), *(f"{size:,.0f}" for size in sizes)]
        for planes in (1, 4, 8)
        for sizes in [(in_engine(host, planes), in_engine(spec, planes), on_sockets(planes))]
    ]
    print_table(["Planes", "Engine, host: B", "Engine, spec: B", "Whole process: B"], rows)
    print_table(["Moved, at 1% loss", "Heap, KiB", "Resident, KiB"], growth())


if __name__ == "__main__":
    if os.environ.get("PYTHONMALLOC") != "malloc":
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONMALLOC": "malloc"})
    main()
