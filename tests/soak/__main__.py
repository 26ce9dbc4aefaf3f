"""Keeps several processes busy on real sockets. Fails on growth, a wrong byte or a hang."""

import argparse
import secrets
import sys

from tests.soak.crew import Crew, SoakError
from tests.soak.growth import find_growth, table
from tests.soak.schedule import soak


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--processes", type=int, default=3, choices=range(2, 9))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args(arguments)
    print(f"{options.processes} processes, seed {options.seed}", flush=True)
    try:
        with Crew(options.processes, options.seed) as crew:
            samples = soak(crew, 60 * options.minutes)
    except SoakError as error:
        print(f"FAILED: {error}")
        return 1
    print(table(samples), end="\n\n")
    for name, count in sorted(crew.tally.items()):
        print(f"{count:>15,}  {name}")
    growth = find_growth(samples)
    print("", *[f"FAILED: {each}" for each in growth] or ["Passed: nothing grew."], sep="\n")
    return 1 if growth else 0


if __name__ == "__main__":
    sys.exit(main())
