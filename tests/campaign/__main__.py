import argparse
import contextlib
import os
import sys
import time

from tests import campaign
from tests.campaign.schedule import Schedule
from tests.campaign.summary import Summary
from tests.campaign.workers import reports

_PROGRESS_EVERY = 10  # seconds


def main(arguments=None):
    parser = argparse.ArgumentParser(
        "python -m tests.campaign",
        description=campaign.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--schedules", type=_count, default=1200, help="how many (1200)")
    parser.add_argument("--start", type=_count, default=0, help="the first seed (0)")
    parser.add_argument("--seed", type=_count, help="replay this one, and print its schedule")
    parser.add_argument("--jobs", type=_count, default=0, help="processes (one for each core)")
    parser.add_argument("--first-failure", action="store_true", help="stop there")
    options = parser.parse_args(arguments)
    if options.seed is not None:
        return replay(options.seed)
    seeds = range(options.start, options.start + options.schedules)
    return run(seeds, options.jobs or os.cpu_count(), options.first_failure)


def replay(seed):
    print(Schedule(seed), flush=True)
    [report] = reports([seed], jobs=1)
    print("", *report.failures, sep="\n")
    print(f"{report.ended_at * 1e6:>12,.0f} us  ended\n\nstruck: {', '.join(report.struck)}")
    for mark, times in (+report.marks).items():
        print(f"{times:>8,}  {mark}")
    print(f"\n{report.details}{report.problem or 'passed'}")
    return int(bool(report.problem))


def run(seeds, jobs, first_failure):
    summary = Summary()
    started = shown = time.monotonic()
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(reports(seeds, jobs)) as each:
        for done, report in enumerate(each, 1):
            summary.add(report)
            if report.problem:
                print(f"seed {report.seed}: {report.problem}", flush=True)
                if first_failure:
                    break
            if (now := time.monotonic()) >= shown + _PROGRESS_EVERY:
                shown, left = now, (now - started) / done * (len(seeds) - done)
                failed = len(summary.failures)
                text = f"{done:,} of {len(seeds):,}, {failed:,} failed, {left / 60:.1f} min to go"
                print(text, file=sys.stderr)
    print(summary)
    return int(bool(summary.failures) or summary.kinds.total() < len(seeds))


def _count(text):
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
