"""Fuzzes targets with atheris, which is libFuzzer for Python. `tools/fuzz` adds sanitizers."""

import argparse
import hashlib
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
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


def fuzz(name, seconds):
    """Never returns: libFuzzer takes the process over."""
    # plait imports lazily, so the hook stays for the whole run.
    with atheris.instrument_imports(include=["plait"], enable_loader_override=False):
        target = targets.load(name)
        arguments = prepare(name, target)
        start, runs = time.process_time(), 0

        def run(data):
            nonlocal runs
            target.run(data)
            runs += 1
            if (used := time.process_time() - start) > seconds:
                print(f"{name}: {runs:,} inputs in {used:.0f} CPU seconds, no failure", flush=True)
                os._exit(0)  # libFuzzer takes any other way out for a crash

        atheris.Setup([sys.argv[0], *arguments], run)
        atheris.Fuzz()


def fuzz_apart(name, seconds):
    """Returns whether it passed."""
    CORPORA.mkdir(parents=True, exist_ok=True)
    path = CORPORA / f"{name}.log"
    with path.open("wb") as log:
        command = [sys.executable, "-m", __package__, name, f"--seconds={seconds}"]
        status = subprocess.run(command, stdout=log, stderr=log).returncode
    last = path.read_text("utf-8", "replace").splitlines()[-1]
    print(f"{name}: FAILED; see {path}" if status else last, flush=True)
    return not status


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(targets.NAMES)}")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time, for each")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if unknown := set(options.names) - set(targets.NAMES):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    if len(options.names) == 1:
        fuzz(options.names[0], options.seconds)
    with ThreadPoolExecutor(options.jobs) as pool:
        names = options.names or targets.NAMES
        passed = list(pool.map(lambda name: fuzz_apart(name, options.seconds), names))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
