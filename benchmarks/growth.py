"""Time and memory at a usual size and at ten times it: ``python -m benchmarks.growth [WORD]``.

Each case is set up outside the measurement. Time is the CPU's, the best of a few, and memory is the
peak of what Python and NumPy allocate. It exits 1 if either grows much faster than the work.
"""

import argparse
import contextlib
import gc
import json
import os
import shutil
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.harness import print_table
from plait.capture.decoder import Decoder
from plait.capture.files import open_capture
from plait.cli.decode_view import print_json
from plait.conform.description import read_description
from plait.fabric import clos
from plait.planning import plan
from plait.planning.accept.criteria import Criteria
from plait.planning.accept.report import accept
from plait.sim import runner, simulate, sweep
from plait.sim.files import read_topology
from plait.sim.formats import read_cdf, read_traffic
from plait.sim.loader import load
from plait.transport.srv6 import read_routes
from tests.accept import samples

Work = Callable[[], object]
Case = Callable[[Path, int], Work]

TIMES = 10
MOST_GROWTH = 15  # caches and the collector bend a straight line a little
CASES: dict[str, tuple[int, Case]] = {}

_EXAMPLES = Path(__file__).parents[1] / "examples"
_HEAD = "accelerator: h100\nfabric: {hosts: 1024}\n"
_INCAST = {"pattern": "incast", "size": 1}
_PAIR = {"fabric": {"hosts": 2}, "traffic": _INCAST}


def case(name: str, usual: int) -> Callable[[Case], Case]:
    return lambda make: CASES.setdefault(name, (usual, make))[1]


def file_case(name: str, usual: int, read: Callable[[Path], object], write: Any) -> None:
    """`write` gives the lines for a size."""

    @case(name, usual)
    def _(path: Path, size: int) -> Work:
        path.write_text("\n".join(write(size)), "utf-8")
        return lambda: read(path)


def scenario_case(name: str, usual: int, head: str, row: Callable[[int], str]) -> None:
    file_case(f"scenario: {name}", usual, _load, lambda n: [head, *map(row, range(n))])


def _load(path: Path) -> object:
    return load(path, {})


def _accept(path: Path) -> object:
    return accept([str(path)], Criteria())


def _star(hosts: int) -> Iterable[str]:
    yield f"{hosts + 1} 1 {hosts}\n{hosts}"
    yield from (f"{host} {hosts} 100Gbps 1us 0" for host in range(hosts))


def _two_tiers(hosts: int) -> Iterable[str]:
    yield f"Nodes {hosts}\nTiers 2\nPodsize {hosts}"
    for tier, ports in enumerate(("Radix_Down 32\nRadix_Up 32", f"Radix_Down {hosts // 32}")):
        yield f"Tier {tier}\nDownlink_speed_Gbps 100\n{ports}\nDownlink_Latency_ns 1000"


scenario_case(
    "chained flows",
    2000,
    _HEAD + "traffic:\n flows:\n - {name: -1, from: 0, to: 1, size: 1}",
    lambda n: f" - {{name: {n}, from: 0, to: 1, size: 1MB, after: {n - 1}}}",
)
scenario_case(
    "links",
    2000,
    "traffic: {pattern: incast, size: 1}\nfabric:\n links:",
    lambda n: f" - [{n}, leaf{n // 8}]\n" + f" - [leaf{n // 8}, spine]" * (n % 8 == 0),
)
scenario_case(
    "traffic entries",
    300,
    _HEAD + "traffic:",
    lambda n: f"- {{pattern: permutation, size: 1MB, hosts: 0-7, start: {n}us}}",
)
scenario_case(
    "jobs",
    100,
    _HEAD + "traffic:",
    lambda n: f"- {{model: language, parameters: 100M, hosts: {n}}}",
)
scenario_case(
    "faults and repairs",
    200,
    _HEAD + "traffic: {pattern: incast, size: 1}\nfaults:",
    lambda n: f"- {{kind: {('fail', 'repair')[n % 2]}, nic: {n // 2 % 1024}, at: {n}us}}",
)
file_case(
    "scenario: hosts",
    10_000,
    _load,
    lambda n: [f"fabric: {{hosts: {n}}}", "traffic: {pattern: permutation, size: 1MB}"],
)
file_case(
    "scenario: layers",
    100,
    _load,
    lambda n: [_HEAD, f"traffic: {{model: language, parameters: 7B, layers: {n}, pipeline: 4}}"],
)
file_case(
    "catalogue: parts",
    300,
    lambda path: plan(gpus=8, catalogue=path),
    lambda n: [
        "parts:",
        *(f"- {{name: n{i}, kind: nic, price: 1, source: s, date: 2026-01}}" for i in range(n)),
    ],
)
file_case(
    "device file: lines",
    2000,
    read_description,
    lambda n: [(_EXAMPLES / "conform/device.yaml").read_text("utf-8"), *["# a comment"] * n],
)
file_case(
    "SRv6 paths: peers",
    200,
    read_routes,
    lambda n: [json.dumps({"paths": {f"fd00::{i:x}": ["fcbb:bb00:3::"] * 16 for i in range(n)}})],
)
file_case("htsim topology: hosts", 8192, read_topology, _two_tiers)
file_case("HPCC topology: links", 2000, read_topology, _star)
file_case(
    "htsim traffic: flows",
    2000,
    lambda path: read_traffic(path, clos(hosts=2)),
    lambda n: [f"Nodes 2\nConnections {n}", *(f"0->1 id {i + 1} start 0 size 9" for i in range(n))],
)
file_case(
    "HPCC traffic: flows",
    2000,
    lambda path: read_traffic(path, clos(hosts=2)),
    lambda n: [str(n), *["0 1 3 100 9 2.0"] * n],
)
file_case("CDF: rows", 1000, read_cdf, lambda n: (f"{i} {100 * i / n}" for i in range(n + 1)))
file_case("nccl-tests log: runs", 30, _accept, lambda n: [samples.nccl()] * n)
file_case(
    "perftest log: pairs",
    100,
    _accept,
    lambda n: (samples.bandwidth(near=1 + i % 100, far=101 + i // 100) for i in range(n)),
)
file_case("iperf3 log: runs", 30, _accept, lambda n: [samples.recorded("iperf3-tcp.json")] * n)
file_case("counters: snapshots", 100, _accept, lambda n: map(samples.ethtool, range(n)))


@case("capture: packets", 500)
def _capture(path: Path, packets: int) -> Work:
    traffic = {"pattern": "incast", "size": 4096 * packets}
    runner.run(load(_PAIR, {"traffic": traffic}), pcap=path, snaplen=128)

    def decode() -> None:
        with (
            open_capture(str(path)) as frames,
            Path(os.devnull).open("w", encoding="utf-8") as nowhere,
            contextlib.redirect_stdout(nowhere),
        ):
            print_json(Decoder({}, check=True), frames, full=False)

    return decode


@case("planner: GPUs", 10_240)
def _planner(_: Path, gpus: int) -> Work:
    return lambda: plan(gpus=gpus, leaf_ports=128).summary()


@case("planner with its files: GPUs", 512)
def _planner_files(path: Path, gpus: int) -> Work:
    return lambda: plan(gpus=gpus, leaf_ports=128).save(path)


def _sweep(path: Path, runs: int) -> Work:
    """Workers are replaced by one result, which leaves the bookkeeping."""
    reply = {"summary": simulate(_PAIR).summary(), "warnings": []}

    def serve(waiting: Any, _: int) -> Iterator[Any]:
        while waiting:
            yield waiting.popleft(), reply

    def work() -> object:
        with mock.patch("plait.sim.sweeps.local.serve", serve):
            vary = {"traffic.size": range(1, 1 + runs // 5), "seed": range(5)}
            return sweep(_PAIR, vary, out=path)

    return work


@case("sweep: runs", 100)
def _new_sweep(path: Path, runs: int) -> Work:
    work = _sweep(path, runs)
    return lambda: (shutil.rmtree(path, ignore_errors=True), work())


@case("sweep: stored runs", 100)
def _resumed_sweep(path: Path, runs: int) -> Work:
    (work := _sweep(path, runs))()
    return work


def measure(make: Case, size: int, rounds: int) -> tuple[float, int]:
    """Seconds and bytes."""
    with tempfile.TemporaryDirectory() as folder:
        work, seconds = make(Path(folder, "input"), size), []
        for _ in range(rounds):
            gc.collect()
            start = time.process_time()
            work()
            seconds.append(time.process_time() - start)
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return min(seconds), peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("word", nargs="?", default="", help="only the cases that have it")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rows, too_fast = [], []
    for name, (size, make) in CASES.items():
        if options.word in name:
            seconds, peak = measure(make, size, options.rounds + 1)  # the first round imports
            more_seconds, higher_peak = measure(make, TIMES * size, options.rounds)
            growth = more_seconds / seconds, higher_peak / peak
            times = f"{seconds:.3f}", f"{more_seconds:.3f}", f"{growth[0]:.1f}"
            peaks = f"{peak / 1e6:.1f}", f"{higher_peak / 1e6:.1f}", f"{growth[1]:.1f}"
            rows.append([name, f"{size:,}", *times, *peaks])
            too_fast += [name] * (max(growth) > MOST_GROWTH)
    print_table(["Case", "Usual", "s", "s at 10x", "Growth", "MB", "MB at 10x", "Growth"], rows)
    if too_fast:
        raise SystemExit(f"faster than the work: {'; '.join(too_fast)}")


if __name__ == "__main__":
    main()
