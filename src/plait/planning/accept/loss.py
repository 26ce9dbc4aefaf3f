"""Judges how counters changed: no loss in the RoCE class, and ECN marks before any PFC pause.

The names are mlx5's. A counter that is absent is unknown, never zero.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from plait.planning.accept.counters import ETHTOOL, RDMA
from plait.planning.accept.criteria import Criteria
from plait.planning.accept.runs import Check, Run, failed, passed, undecided

_RETRIES = ("out_of_sequence", "packet_seq_err", "implied_nak_seq_err", "local_ack_timeout_err")
_DAMAGE = ("rx_crc_errors_phy", "rx_icrc_encapsulated", "roce_adp_retrans")
# Not rx_prioN_marked, which counts what the NIC marks itself.
_MARKS = ("np_ecn_marked_roce_packets", "np_cnp_sent", "rp_cnp_handled")
_WATCHED = re.compile("|".join(("discard", "pause", *_RETRIES, *_DAMAGE, *_MARKS)))
_GLOBAL_PAUSES = ("rx_global_pause", "tx_global_pause")
_TRAFFIC = re.compile(r"[rt]x_(\w+_)?(packets|bytes|pkts|requests)(_phy)?")
_EARLIER, _LATER = "before|start|begin|pre", "after|end|post"
_WHEN = re.compile(rf"(?<![a-z])(?:({_EARLIER})|{_LATER})(?![a-z])", re.IGNORECASE)


class _Series:
    """The snapshots of one port, oldest first."""

    def __init__(self, runs: list[Run], names: dict[str, str]) -> None:
        whens = [list(_WHEN.finditer(names[run.file])) for run in runs]
        if all(whens):  # a shell puts "after" first
            runs = [run for _, run in sorted(zip(whens, runs, strict=True), key=_is_later)]
        self.runs = runs
        self.host = next((run.host for run in runs if run.host), None)
        device = next((run.facts["device"] for run in runs if run.facts["device"]), None)
        self.label = " ".join(filter(None, (self.host, device)))
        values = [{row["counter"]: row["value"] for row in run.rows} for run in runs]
        self.steps = {
            name: [after[name] - before[name] for before, after in pairwise(values)]
            for name in values[0]
            if len(runs) > 1 and all(name in each for each in values)
        }
        for index, run in enumerate(runs[1:]):
            for row in run.rows:
                steps = self.steps.get(row["counter"])
                row["change"] = steps[index] if steps else None
        self.fell = [
            name
            for name, steps in self.steps.items()
            if min(steps) < 0 and (_TRAFFIC.fullmatch(name) or _WATCHED.search(name))
        ]
        self.cropped = sorted(filter(_WATCHED.search, set().union(*values) - self.steps.keys()))

    def has(self, names: Iterable[str]) -> bool:
        return any(name in self.steps for name in names)

    def risen(self, names: Iterable[str]) -> str:
        rises = {name: sum(max(step, 0) for step in self.steps.get(name, ())) for name in names}
        return ", ".join(f"{name} +{rise:,}" for name, rise in rises.items() if rise)

    def first_rise(self, names: Iterable[str]) -> float:
        """How much of the series had passed, by snapshots, before any of these rose."""
        rises = (
            index / len(steps)
            for steps in (self.steps.get(name, []) for name in names)
            for index, step in enumerate(steps)
            if step > 0
        )
        return min(rises, default=1)


def _is_later(item: tuple[list[re.Match[str]], Run]) -> bool:
    return not item[0][-1][1]


class _Host:
    """ethtool has the pauses and hw_counters the marks, and only the host ties them together."""

    def __init__(self, series: list[_Series], priority: int) -> None:
        self.pauses = [
            f"{way}_prio{priority}_pause{detail}"
            for way in ("rx", "tx")
            for detail in ("", "_duration", "_transition")
        ]
        self.first_paused = _first_to_rise(series, self.pauses)
        self.first_marked = _first_to_rise(series, _MARKS)
        self.pausing = sum(bool(each.risen(self.pauses)) for each in series)
        self.marking = sum(bool(each.risen(_MARKS)) for each in series)


def _first_to_rise(series: list[_Series], names: Sequence[str]) -> _Series | None:
    having = (each for each in series if each.has(names))
    return min(having, key=lambda each: each.first_rise(names), default=None)


def judge(runs: list[Run], criteria: Criteria) -> None:
    names = _telling_names([run.file for run in runs])
    series = [
        _Series(each, names)
        for kind in (ETHTOOL, RDMA)
        for each in _by_port([run for run in runs if run.kind == kind], names)
    ]
    of_host = defaultdict(list)
    for each in series:
        if len(each.runs) > 1 and not each.fell:
            of_host[each.host].append(each)
    hosts = {name: _Host(found, criteria.priority) for name, found in of_host.items()}
    for each in series:
        if len(each.runs) == 1:
            checks = [undecided("loss", "one snapshot of running totals: give a later one too")]
        else:
            checks = [_loss(each, criteria.priority)]
            if not each.fell and criteria.transport != "infiniband":
                checks.append(_pauses(each, hosts[each.host], criteria.transport))
        for run in each.runs:
            label = f"{each.label}: " if each.label else ""
            run.checks += [check._replace(reason=label + check.reason) for check in checks]


def _telling_names(files: list[str]) -> dict[str, str]:
    """Without the folder that they all share, which may be called ``pre-production``."""
    paths = {file: Path(file).absolute() for file in files}
    shared = os.path.commonpath([path.parent for path in paths.values()] or [Path()])
    return {file: str(path.relative_to(shared)) for file, path in paths.items()}


def _by_port(runs: list[Run], names: dict[str, str]) -> list[list[Run]]:
    ports: dict[tuple[str, str | None], list[Run]] = defaultdict(list)
    in_file = defaultdict(list)
    for run in runs:
        in_file[names[run.file], run.host, run.facts["device"]].append(run)
    for (file, host, device), found in in_file.items():
        # With no host's name, a file stands alone, or goes with the one that is named like it.
        like = file if len(found) > 1 else _WHEN.sub("", file) if _WHEN.search(file) else ""
        ports[host or like, device] += found
    if len(runs) == 2:  # they belong together unless they say otherwise
        labels = ({run.host for run in runs}, {run.facts["device"] for run in runs})
        if all(len(each - {None}) < 2 for each in labels):
            return [runs]
    return list(ports.values())


def _loss(series: _Series, priority: int) -> Check:
    discards = [f"rx_prio{priority}_{name}" for name in ("discards", "buf_discard", "cong_discard")]
    telling = [*discards, *_RETRIES]
    if lost := series.risen([*telling, *_DAMAGE]):
        return failed("loss", f"packets were lost: {lost}")
    if series.fell:
        return undecided(
            "loss", f"{series.fell[0]} fell: the counters were reset, or the newest came first"
        )
    if not series.has(telling):
        wanted = discards[0] if series.runs[0].kind == ETHTOOL else _RETRIES[0]
        return undecided("loss", f"the counters of RoCE loss, such as {wanted}, are absent")
    if series.cropped:
        return undecided("loss", f"{series.cropped[0]} is absent from one of the snapshots")
    traffic = [name for name in series.steps if _TRAFFIC.fullmatch(name)]
    in_class = [name for name in traffic if f"_prio{priority}_" in name]
    if not series.risen([*(in_class or traffic), *_MARKS]):
        where = f" in priority {priority}; if it has another, give --priority" if in_class else ""
        return undecided("loss", f"no RoCE traffic shows between the snapshots{where}")
    return passed("loss", "no loss in the RoCE class")


def _pauses(series: _Series, host: _Host, transport: str) -> Check:
    name, pauses = "congestion", host.pauses
    if stopped := series.risen(_GLOBAL_PAUSES):
        return failed(name, f"link-wide pause stops every class: {stopped}")
    is_port = series.runs[0].kind == ETHTOOL
    paused = _first_to_rise([series], pauses) if is_port else host.first_paused
    risen = paused.risen(pauses) if paused else ""
    if transport != "roce":
        return failed(name, f"the plan has no PFC: {risen}") if risen else passed(name, "no pause")
    if not paused:
        why = "is PFC off?" if is_port else "give two snapshots of ethtool -S too"
        return undecided(name, f"{pauses[0]} is absent, which is not zero: {why}")
    if not risen:
        return passed(name, "no PFC pause")
    if not (marked := host.first_marked):
        return undecided(
            name, f"PFC paused ({risen}), and ECN marks are unknown: give hw_counters too"
        )
    if not (marks := marked.risen(_MARKS)):
        return failed(name, f"PFC paused with no ECN mark: {risen}")
    if (pausing := host.pausing) > (marking := host.marking):
        return undecided(
            name, f"PFC paused on {pausing} ports, and only {marking} of them can have had marks"
        )
    in_step = len(marked.runs) == len(paused.runs)
    if in_step and paused.first_rise(pauses) < marked.first_rise(_MARKS):
        return failed(name, f"PFC paused before the first ECN mark: {risen}")
    return passed(name, f"ECN marked ({marks}) by the time that PFC paused ({risen})")
