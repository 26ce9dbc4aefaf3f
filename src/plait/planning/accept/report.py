"""Every file through every reader, and then all runs through their judges together."""

from __future__ import annotations

import re
from collections.abc import Sequence

from plait.errors import ConfigError
from plait.planning.accept import (
    cables,
    collectives,
    counters,
    coverage,
    gpus,
    iperf,
    lldp,
    loss,
    nccl,
    pairs,
    perftest,
)
from plait.planning.accept.criteria import Criteria
from plait.planning.accept.paste import Paste
from plait.planning.accept.runs import (
    AmbiguousNumberError,
    Check,
    Data,
    LineError,
    Run,
    Verdict,
    undecided,
)
from plait.text import numbered_lines
from plait.text.limits import LONGEST_LOG_LINE

VERSION = 1

_READERS = {
    "nccl-tests": nccl.read,
    "perftest": perftest.read,
    "iperf3": iperf.read,
    "ethtool -S or hw_counters": counters.read,
    "lldpctl": lldp.read,
    "nvidia-smi": gpus.read,
}


def accept(paths: Sequence[str], criteria: Criteria) -> Data:
    """What ``plait accept --json`` prints. ``-`` is standard input."""
    files = {name: _read(name) for name in dict.fromkeys(paths)}
    runs = [run for found, _ in files.values() for run in found]
    for run in runs:
        run.host = run.host or criteria.host

    def of(*kinds: str) -> list[Run]:
        return [run for run in runs if run.kind in kinds]

    collectives.judge(of(nccl.KIND), criteria)
    slow_hosts = pairs.judge(of(perftest.BANDWIDTH, perftest.LATENCY, iperf.KIND), criteria)
    loss.judge(of(counters.ETHTOOL, counters.RDMA), criteria)
    cabling = cables.judge(of(lldp.KIND), criteria)
    gpus.judge(of(gpus.KIND))
    entries = [_entry(name, *read) for name, read in files.items()]
    untested = list(coverage.untested(runs, cabling, criteria))
    verdicts = [entry["verdict"] for entry in entries] + [Verdict.INCONCLUSIVE for _ in untested]
    return {
        "version": VERSION,
        "verdict": Verdict.worst(verdicts),
        "untested": untested,
        "slow_hosts": slow_hosts,
        "cabling": cabling,
        "files": entries,
    }


def _read(name: str) -> tuple[list[Run], list[Check]]:
    """A file's runs, and what is missing from it."""
    paste = Paste(numbered_lines("/dev/stdin" if name == "-" else name, longest=LONGEST_LOG_LINE))
    shown = "standard input" if name == "-" else name
    runs: list[Run] = []
    for tool, read in _READERS.items():
        try:
            runs += read(paste)
        except LineError as error:
            raise ConfigError(f"{shown}:{error}") from None
        except AmbiguousNumberError as error:
            raise ConfigError(f"{shown}:{_ambiguity(paste, str(error))}") from None
        except (AttributeError, LookupError, TypeError, ValueError):  # JSON of another shape
            raise ConfigError(f"{shown}: looks like {tool}, but is not as it writes it") from None
    broken = [
        f"the JSON at line {document.line} {document.flaw}"
        for stream in paste.streams
        for document in stream.documents
        if document.flaw
    ]
    if not runs:
        why = f"is not the output of {', '.join(_READERS)}" if paste.streams else "is empty"
        raise ConfigError(f"{shown}: {broken[0] if broken else why}")
    for run in runs:
        run.file = name
    unreached = [f"{host} may be missing: {why}" for host, why in paste.unreached.items()]
    gaps = [undecided("reading", reason) for reason in (*broken[:1], *unreached)]
    return sorted(runs, key=lambda run: run.line), gaps


def _ambiguity(paste: Paste, written: str) -> LineError:
    alone = re.compile(rf"(?<![\d.]){written}(?![\d.])")
    found = ((stream, alone.search(stream.text)) for stream in paste.streams)
    return LineError(
        min((stream.line_at(match.start()).number for stream, match in found if match), default=1),
        f"{written!r} is ambiguous, since its comma may group digits or stand for a point: "
        f"write {written.replace(',', '')} or {written.replace(',', '.')}",
    )


def _entry(name: str, runs: list[Run], gaps: list[Check]) -> Data:
    checks = list(dict.fromkeys([*(check for run in runs for check in run.checks), *gaps]))
    verdict = Verdict.worst(check.verdict for check in checks)
    reasons = [check.reason for check in checks if check.verdict == verdict]
    more = f"; and {len(reasons) - 3:,} more" if len(reasons) > 3 else ""
    return {
        "file": name,
        "kind": "+".join(sorted({run.kind for run in runs})),
        "verdict": verdict,
        "reason": "; ".join(reasons[:3]) + more,
        "checks": [check._asdict() for check in checks],
        "measurements": {
            "runs": [
                {**run.facts, "kind": run.kind, "line": run.line, "host": run.host} for run in runs
            ],
            "rows": [{**row, "run": index} for index, run in enumerate(runs) for row in run.rows],
        },
    }
