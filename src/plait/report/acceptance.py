"""The page of ``plait accept``."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import PurePath
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from plait.planning.accept import Criteria, gpus, iperf, nccl, perftest
from plait.planning.accept.runs import Data, Verdict
from plait.planning.validation import LEAST_UTILISATION, LINE_SHARE
from plait.planning.values import counted, speed
from plait.report import charts
from plait.report.charts import Axis, Curve
from plait.report.measures import GBPS, GBYTES_PER_S, MICROSECONDS, SHARE
from plait.report.page import Block, Chart, Notes, Page, Section, Table, settings, subject

_WORST_FIRST = list(reversed(Verdict))
_MOST_BARS, _MOST_CURVES, _MOST_POINTS = 24, 8, 200


class _Run(NamedTuple):
    name: str
    kind: str
    facts: Data
    rows: list[Data]


def page(result: Data, criteria: Criteria) -> Page:
    files, verdict = result["files"], result["verdict"]
    checks = [check | {"file": file["file"]} for file in files for check in file["checks"]]
    checks.sort(key=lambda check: _WORST_FIRST.index(check["verdict"]))
    counts = Counter(check["verdict"] for check in checks)
    facts = {
        "files": f"{len(files):,}",
        **{f"checks: {each}": f"{counts[each]:,}" for each in _WORST_FIRST},
    }
    plan = criteria.plan and criteria.plan.cluster.name
    return Page(
        subject=subject("Acceptance", *([plan] if plan else [])),
        answer=_answer(result, checks),
        tone=verdict,
        facts=facts | {"slow hosts": f"{len(result['slow_hosts']):,}"},
        sections=[
            Section("Verdicts", _verdicts(result, checks)),
            Section("Measurements", _measurements(list(_runs(files)), criteria)),
            Section("Settings", [settings("", _criteria(criteria))]),
        ],
    )


def _answer(result: Data, checks: list[Data]) -> str:
    verdict, total = result["verdict"], counted(len(checks), "check")
    worst = [check for check in checks if check["verdict"] == verdict]
    if verdict == Verdict.PASS:
        return f"The cluster passes, on {total} of {counted(len(result['files']), 'file')}."
    kinds = ", ".join(dict.fromkeys(check["name"] for check in worst))
    if verdict == Verdict.FAIL:
        return f"The cluster fails {len(worst):,} of {total}: {kinds}."
    if worst:
        return f"Nothing fails, but {len(worst):,} of {total} cannot decide: {kinds}."
    return "Every check passes, but part of the plan has not been tested."


def _verdicts(result: Data, checks: list[Data]) -> Iterator[Block]:
    if result["slow_hosts"]:
        yield Notes("Slow with every partner", [", ".join(result["slow_hosts"])], tone="fail")
    if result["untested"]:
        yield Notes("Not tested", result["untested"], tone="inconclusive")
    heading = ["verdict", "check", "file", "reason"]
    rows = ([check[key] for key in ("verdict", "name", "file", "reason")] for check in checks)
    yield Table("Every check, the worst first", [heading, *rows], figures_from=None)
    counts = Counter((check["name"], check["verdict"]) for check in checks)
    totals = [
        [name, *(f"{counts[name, verdict]:,}" for verdict in _WORST_FIRST)]
        for name in dict.fromkeys(check["name"] for check in checks)
    ]
    if len(totals) < len(checks):
        yield Table("Checks of each kind", [["check", *_WORST_FIRST], *totals])


def _runs(files: list[Data]) -> Iterator[_Run]:
    for file in files:
        runs, rows = file["measurements"]["runs"], defaultdict(list)
        for row in file["measurements"]["rows"]:
            rows[row["run"]].append(row)
        for index, run in enumerate(runs):
            name = PurePath(file["file"]).name + f":{run['line']}" * (len(runs) > 1)
            if run["host"]:
                peer, device = run.get("peer"), run.get("device")
                name = run["host"] + f" to {peer}" * bool(peer) + f" on {device}" * bool(device)
            yield _Run(name, run["kind"], run, rows[index])


def _measurements(runs: list[_Run], criteria: Criteria) -> Iterator[Block]:
    def having(kind: str, key: str) -> list[tuple[_Run, list[Data]]]:
        found = (
            (r, [row for row in r.rows if row.get(key) is not None]) for r in runs if r.kind == kind
        )
        return [(run, rows) for run, rows in found if rows]

    busbw = "in_place_busbw_gbytes_per_s"
    if sweeps := having(nccl.KIND, busbw):
        curves = [
            Curve(run.facts["collective"] or run.name, *_points(rows, "size_bytes", busbw))
            for run, rows in sweeps
        ]
        sizes = charts.size_axis("Size", np.concatenate([curve.x for curve in curves]))
        yield _lowest("Collectives, in place", curves, sizes, Axis("Bus bandwidth", GBYTES_PER_S))

    needed = {
        f"{LINE_SHARE:.0%} of {speed(bps)}": LINE_SHARE * bps / 1e9 for bps in criteria.line_rates
    }
    rates = [
        (run.name + " (both ways)" * bool(run.facts.get("bidirectional")), row["average_gbps"])
        for run, rows in having(perftest.BANDWIDTH, "average_gbps")
        for row in [max(rows, key=lambda row: row["size_bytes"])]
    ]
    yield from _ranked(
        "RDMA bandwidth, at the largest size", rates, Axis("Bandwidth", GBPS), needed
    )
    rates = [
        (run.name, received[-1])  # the sum of several streams comes last
        for run, rows in having(iperf.KIND, "gbps")
        if (received := [row["gbps"] for row in rows if row["role"] == "receiver"])
    ]
    yield from _ranked("iperf3, as received", rates, Axis("Bandwidth", GBPS), needed)

    tails = [
        (run.name, min(rows, key=lambda row: row["size_bytes"])["p99_9_us"])
        for run, rows in having(perftest.LATENCY, "p99_9_us")
    ]
    one_way, round_trip = criteria.latency_limits_us or (0, 0)
    limits = {"limit": one_way} if one_way else {}
    if round_trip != one_way:
        limits = {"limit, one way": one_way, "limit for a read": round_trip}
    axis = Axis("p99.9 latency", MICROSECONDS)
    yield from _ranked("Latency, at the smallest size", tails, axis, limits, highest_first=True)

    samples = defaultdict(list)
    for run, rows in having(gpus.KIND, gpus.BUSY):
        for row in rows:
            samples[f"{run.name} GPU {row.get('index', '')}".strip()].append(row[gpus.BUSY] / 100)
    medians = [(name, median(each)) for name, each in samples.items()]
    least = {"needed": LEAST_UTILISATION / 100}
    yield from _ranked("GPUs", medians, Axis("Median utilisation", SHARE), least)


def _points(rows: list[Data], x: str, y: str) -> tuple[list[float], list[float]]:
    kept = sorted((row for row in rows if row[x]), key=lambda row: row[x]) or rows
    kept = kept[:: -(len(kept) // _MOST_POINTS + 1)][::-1]
    return [row[x] for row in kept], [row[y] for row in kept]


def _lowest(title: str, curves: list[Curve], x: Axis, y: Axis) -> Chart:
    shown = sorted(curves, key=lambda curve: np.max(curve.y))[:_MOST_CURVES]
    note = f"The {len(shown)} slowest of {len(curves):,} runs." if len(shown) < len(curves) else ""
    return Chart(
        title, charts.lines(shown, x, y), note if len(shown) > 1 else shown[0].name, wide=True
    )


def _ranked(
    title: str,
    values: Sequence[tuple[str, float]],
    axis: Axis,
    limits: dict[str, float],
    *,
    highest_first: bool = False,
) -> Iterator[Chart]:
    """The worst values, which are the lowest unless `highest_first`."""
    if shown := sorted(values, key=itemgetter(1), reverse=highest_first)[:_MOST_BARS]:
        labels, lengths = zip(*shown, strict=True)
        figure = charts.bars(
            labels, [Curve(axis.name, lengths, range(len(shown)))], axis, limits=limits
        )
        note = f"The worst {len(shown)} of {len(values):,}." if len(shown) < len(values) else ""
        yield Chart(title, figure, note, wide=True)


def _criteria(criteria: Criteria) -> dict[str, Any]:
    return vars(criteria) | {
        "plan": criteria.plan and str(criteria.plan.document.file),
        "line_bps": None,
        "line_rate": " and ".join(dict.fromkeys(map(speed, criteria.line_rates))) or None,
    }
