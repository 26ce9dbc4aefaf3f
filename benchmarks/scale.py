"""How the simulator's time and memory grow: ``python -m benchmarks.scale [--large]``.

Each case is one whole ``plait sim`` process. ``--large`` adds 131,072 GPUs, which takes minutes.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness import PLAIT, print_table
from plait.fabric.builders import clos
from plait.fabric.routing import forwarding

LARGE = Path(__file__).parents[1] / "examples" / "large.yaml"


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    summary: dict[str, Any]

    def cells(self) -> list[str]:
        counts = (f"{self.summary[key]:,}" for key in ("flows", "data_packets"))
        return [*counts, f"{self.seconds:.1f}", f"{self.peak_bytes / 1e6:,.0f}"]


def measure(scenario: Path) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen([*PLAIT, "sim", scenario, "--json"], stdout=subprocess.PIPE)
    assert process.stdout
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{scenario} did not finish")
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024, json.loads(output))


def growths() -> dict[str, list[dict[str, Any]]]:
    """Pairs of scenarios, the second ten times the first."""

    def scenario(hosts: int, /, **traffic: Any) -> dict[str, Any]:
        return {"fabric": {"hosts": hosts, "hosts_per_leaf": 32}, "traffic": traffic}

    return {
        "bytes": [scenario(1024, pattern="permutation", size=s) for s in ("4MB", "40MB")],
        "flows, over ten times as long": [
            scenario(256, pattern="poisson", load="50%", size="50KB", duration=d)
            for d in ("2ms", "20ms")
        ],
        "flows, at once, on ten times the hosts": [
            scenario(n, pattern="permutation", size="4MB") for n in (1024, 10240)
        ],
        "flows, at once, on the same hosts": [
            scenario(256, pattern="all_to_all", size="100KB", hosts=f"0-{n - 1}") for n in (81, 255)
        ],
    }


def growth(folder: Path) -> None:
    rows = []
    for name, scenarios in growths().items():
        costs = []
        for scenario in scenarios:
            (path := folder / "scenario.yaml").write_text(json.dumps(scenario))  # JSON is YAML
            costs.append(measure(path))
        cells = (f"{a} to {b}" for a, b in zip(*(cost.cells() for cost in costs), strict=True))
        rows.append([name, *cells, f"{costs[1].seconds / costs[0].seconds:.1f}"])
    print_table(
        ["Ten times the", "Flows", "Data packets", "Seconds", "Peak MB", "Time ratio"], rows
    )


def large() -> None:
    start = time.perf_counter()
    forwarding(clos(hosts=131_072, planes=8, nic_bps=800e9, leaf_ports=512, spine_ports=512))
    built = f"{time.perf_counter() - start:.1f}"
    header = ["Fabric and routes built, s", "Flows", "Data packets", "Whole run, s", "Peak MB"]
    print_table(header, [[built, *measure(LARGE).cells()]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        growth(Path(scratch))
    if arguments.large:
        large()
