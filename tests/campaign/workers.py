"""Runs schedules in other processes, where a crash or an endless loop costs only its own seed."""

import multiprocessing
import signal
from multiprocessing.connection import wait

from tests.campaign import trial

_CPU_SECONDS = 20  # for one schedule


def reports(seeds, jobs):
    """Yields one for each seed. With one job they come in order."""
    workers = {}

    def start(share):
        if share:
            ours, theirs = multiprocessing.Pipe(duplex=False)
            process = multiprocessing.get_context("fork").Process(
                target=_work, args=(share, theirs)
            )
            process.start()
            theirs.close()
            workers[ours] = process, share

    try:
        for job in range(jobs):
            start(seeds[job::jobs])
        while workers:
            for pipe in wait(list(workers)):
                process, share = workers[pipe]
                try:
                    report = pipe.recv()
                    workers[pipe] = process, share[1:]
                except EOFError:
                    del workers[pipe]
                    process.join()
                    if not share:
                        continue
                    report = trial.Report(share[0], _cause_of_death(process.exitcode))
                    start(share[1:])
                yield report
    finally:
        for process, _ in workers.values():
            process.kill()


def _work(seeds, pipe):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends us
    for seed in seeds:
        signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
        pipe.send(trial.run(seed))


def _cause_of_death(code):
    if code == -signal.SIGVTALRM:
        return f"hang: no end after {_CPU_SECONDS} s of CPU"
    return f"crash: {signal.Signals(-code).name}" if code < 0 else f"crash: exit code {code}"
