"""Fuzzes one target with atheris, which is libFuzzer for Python. `tools/fuzz` adds sanitizers."""

import argparse
import hashlib
import os
import sys
import time
from pathlib import Path

import atheris

from tests.fuzz import targets

CORPORA = Path(__file__).parents[2] / "build" / "corpus"


def prepare(name, target):
    """Makes the corpus, which lasts between runs, and returns libFuzzer's arguments."""
    corpus = CORPORA / name
    corpus.mkdir(parents=True, exist_ok=True)
    longest = 0
    for seed in target.seeds():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
        longest = max(longest, len(seed))
    words = corpus.with_suffix(".dict")
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in getattr(target, "WORDS", []))
    words.write_text("".join(f'"{word}"\n' for word in escaped) or "#\n", "ascii")
    targets.cases(name).mkdir(parents=True, exist_ok=True)
    return [
        str(corpus),
        f"-dict={words}",
        f"-artifact_prefix={targets.cases(name)}/",
        f"-max_len={max(4096, 2 * longest)}",
        "-timeout=60",
        "-report_slow_units=60",
        "-rss_limit_mb=4096",
    ]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("name", choices=targets.NAMES)
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time")
    options, flags = parser.parse_known_args()  # the rest are libFuzzer's

    # plait imports lazily, so the hook stays for the whole run.
    with atheris.instrument_imports(include=["plait"], enable_loader_override=False):
        target = targets.load(options.name)
        arguments = prepare(options.name, target)
        start, runs = time.process_time(), 0

        def run(data):
            nonlocal runs
            target.run(data)
            runs += 1
            if (used := time.process_time() - start) > options.seconds:
                print(f"{options.name}: {runs:,} inputs in {used:.0f} CPU seconds, no failure")
                sys.stdout.flush()
                os._exit(0)  # libFuzzer takes any other way out for a crash

        atheris.Setup([sys.argv[0], *arguments, *flags], run)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
