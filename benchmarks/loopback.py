"""Goodput and round trip on loopback, beside TCP and bare UDP: ``python -m benchmarks.loopback``.

The contenders take turns, so that a machine whose speed drifts treats them alike.
"""

import argparse
from collections.abc import Callable

from benchmarks.harness import Result, median, print_table, run_peer, run_plait, spread


def take_turns(contenders: dict[str, Callable[[], Result]], rounds: int) -> dict[str, list[Result]]:
    results: dict[str, list[Result]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            results[name].append(run())
    return results


def goodput(seconds: float, rounds: int) -> None:
    results = take_turns(
        {
            "plait": lambda: run_plait("write", seconds),
            "plait, 4 planes, 1% loss": lambda: run_plait(
                "write", seconds, "--planes=4", "--loss=1%"
            ),
            "one TCP stream": lambda: run_peer("tcp", seconds),
            "bare segmented UDP": lambda: run_peer("udp", seconds),
        },
        rounds,
    )
    ours = median(results["plait"], "goodput_gbps")
    print_table(
        ["1 MiB writes", "Gb/s", "plait over this"],
        [
            [name, spread(runs, "goodput_gbps"), f"{ours / median(runs, 'goodput_gbps'):.2f}"]
            for name, runs in results.items()
        ],
    )


def latency(seconds: float, rounds: int) -> None:
    results = take_turns(
        {"plait": lambda: run_plait("latency", seconds), "TCP": lambda: run_peer("ping", seconds)},
        rounds,
    )
    keys, ours = ("p50_us", "p99_us", "p999_us"), median(results["plait"], "p50_us")
    print_table(
        ["8-byte round trip", "p50, us", "p99, us", "p99.9, us", "plait's p50 over this"],
        [
            [name, *(spread(runs, key) for key in keys), f"{ours / median(runs, 'p50_us'):.2f}"]
            for name, runs in results.items()
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    goodput(arguments.seconds, arguments.rounds)
    latency(arguments.seconds, arguments.rounds)
