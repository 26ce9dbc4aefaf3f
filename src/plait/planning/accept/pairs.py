"""Judges tests between two hosts, and finds the hosts that make pairs slow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from plait.planning.accept import iperf, perftest
from plait.planning.accept.criteria import Criteria
from plait.planning.accept.runs import Check, Run, Verdict, failed, passed, undecided
from plait.planning.validation import LEAST_PAIR_BYTES, LINE_SHARE
from plait.planning.values import speed
from plait.units import format_size

_ROUNDING = 1.02  # how far above line rate a result may lie
_SMALL_BYTES = 4096  # one packet, whose time on the wire the plan's latency limit covers
_LOOPBACK = ("127.", "::1", "::ffff:127.", "localhost")


class _Pair(NamedTuple):
    ends: tuple[str, str]
    device: str | None
    slow: bool


def judge(runs: list[Run], criteria: Criteria) -> list[str]:
    """Returns the slow hosts."""
    names = _names_of_addresses(runs)
    pairs = []
    for run in runs:
        facts = run.facts
        near = run.host or names.get(facts.get("local_address"), facts.get("local_address"))
        far = names.get(facts.get("remote_address")) or facts.get("peer")
        far = far or facts.get("remote_address")
        check = _check(run, criteria)
        if check.verdict != Verdict.INCONCLUSIVE and _one_host(run, near, far):
            check = undecided(check.name, "both ends are on one host, so no fabric was crossed")
        if run.rows or not run.checks:
            run.checks.append(check)
        if near or far:
            on = f" on {facts['device']}" if "device" in facts else ""
            between = f"{near or 'this host'} to {far or 'its peer'}{on}"
            run.checks = [c._replace(reason=f"{between}: {c.reason}") for c in run.checks]
        verdict = Verdict.worst(each.verdict for each in run.checks)
        if near and far and run.kind != perftest.LATENCY and verdict != Verdict.INCONCLUSIVE:
            ends = (far, near) if facts.get("reverse") else (near, far)
            pairs.append(_Pair(ends, facts.get("device"), verdict == Verdict.FAIL))
    return _slow_hosts(pairs)


def _names_of_addresses(runs: list[Run]) -> dict[str | None, str]:
    """One run may name a host that another knows only by its address."""
    known: dict[str | None, set[str]] = defaultdict(set)
    for run in runs:
        peer = run.facts.get("peer")
        for side, name in (("local", run.host), ("remote", peer)):
            address = run.facts.get(f"{side}_address")
            if name and address and not name.replace(".", "").isdigit() and ":" not in name:
                known[address].add(name)
    return {address: min(names, key=len) for address, names in known.items() if len(names) == 1}


def _one_host(run: Run, near: str | None, far: str | None) -> bool:
    local, remote = run.facts.get("local_address"), run.facts.get("remote_address")
    looped = any(str(end).lower().startswith(_LOOPBACK) for end in (run.facts.get("peer"), remote))
    return looped or bool(near and near == far) or bool(local and local == remote)


def _check(run: Run, criteria: Criteria) -> Check:
    if not run.rows:
        return undecided("completion", "the run has no result: it hung, or was cropped")
    if run.kind == iperf.KIND:
        return _iperf(run, criteria)
    return _latency(run, criteria) if run.kind == perftest.LATENCY else _rdma(run, criteria)


def _against_line_rate(gbps: float, how: str, criteria: Criteria) -> Check:
    found = f"{gbps:.2f} Gb/s{how}"
    if not (rates := criteria.line_rates):
        return undecided("bandwidth", f"{found}, with no line rate: give --plan or --line-rate")
    line = next((bps for bps in rates if gbps * 1e9 <= _ROUNDING * bps), None)
    if not line:
        return undecided("bandwidth", f"{found} is above the line rate of {speed(rates[-1])}")
    found += f" is {int(gbps * 1e12 / line) / 10:g}% of {speed(line)}"
    if round(gbps * 1e9) >= round(LINE_SHARE * line):
        return passed("bandwidth", found)
    return failed("bandwidth", f"{found}, and {LINE_SHARE:.0%} is needed")


def _rdma(run: Run, criteria: Criteria) -> Check:
    size = max(row["size_bytes"] for row in run.rows)
    rates = [row.get("average_gbps") for row in run.rows if row["size_bytes"] == size]
    if None in rates:
        return undecided("bandwidth", f"there is no average in a known unit at {format_size(size)}")
    gbps, how = min(filter(None, rates)) if all(rates) else 0, f" at {format_size(size)}"
    if size < LEAST_PAIR_BYTES:
        return undecided(
            "bandwidth",
            f"{gbps:.2f} Gb/s{how}: messages are too small to prove line rate; "
            f"use -s {LEAST_PAIR_BYTES} or more",
        )
    if run.facts.get("bidirectional"):
        gbps, how = gbps / 2, f" each way{how}"
    if str(run.facts.get("dual_port")).upper() == "ON":
        gbps, how = gbps / 2, f" on each port{how}"
    return _against_line_rate(gbps, how, criteria)


def _iperf(run: Run, criteria: Criteria) -> Check:
    def totals(role: str) -> list[float]:
        """One for each direction."""
        rows = [row for row in run.rows if row["role"] == role and row.get("gbps") is not None]
        sums = [row for row in rows if row["stream"] is None]
        if not sums and len({row["stream"] for row in rows}) > len({r["reversed"] for r in rows}):
            return []  # several streams, whose sum was cropped
        return [row["gbps"] for row in sums or rows]

    received, sent = totals("receiver"), totals("sender")
    if not received or (min(received) == 0 and any(sent) and run.facts["protocol"] == "TCP"):
        return undecided("bandwidth", "the receiver's total is missing: give the client's output")
    udp = run.facts["protocol"] == "UDP"
    how = f" of {'UDP' if udp else 'TCP'} (which does not test RDMA)"
    check = _against_line_rate(min(received), how, criteria)
    offered = min(sent) if udp and any(sent) else run.facts.get("target_gbps")
    slow = check.verdict == Verdict.FAIL
    if slow and offered and offered * 1e9 < LINE_SHARE * criteria.line_rates[0]:
        return undecided("bandwidth", f"only {offered:.3g} Gb/s was offered: raise -b")
    return check


def _latency(run: Run, criteria: Criteria) -> Check:
    size = min(row["size_bytes"] for row in run.rows)
    rows = [row for row in run.rows if row["size_bytes"] == size]
    if any(row.get("p99_9_us") is None for row in rows):
        return undecided("latency", "there is no p99.9, and a mean cannot decide: use -n, not -D")
    row = max(rows, key=lambda row: row["p99_9_us"])
    tail, iterations, verb = row["p99_9_us"], row.get("iterations") or 0, run.facts["verb"]
    round_trip = verb in ("read", "atomic")
    way = "" if not verb else " for a round trip" if round_trip else " one way"
    found = f"p99.9 is {tail:g} us{way} at {format_size(size)}"
    if iterations <= 1000:
        found += f" (of {iterations:,} iterations, so it is the maximum)"
    if not (limits := criteria.latency_limits_us):
        return undecided("latency", f"{found}, with no limit: give --plan or --max-latency")
    least, most = (limits[round_trip],) * 2 if verb else limits
    if tail > most and size > _SMALL_BYTES and not criteria.max_latency_us:
        return undecided("latency", f"{found}, and the plan's limit is for small messages")
    if tail > most:
        return failed("latency", f"{found}, over the limit of {most:g} us")
    if tail > least:
        return undecided("latency", f"{found}: keep the title, which tells if it is a round trip")
    if iterations < 1000:
        return undecided("latency", f"{found}: that is too few for a p99.9")
    return passed("latency", f"{found}, within the limit of {least:g} us")


def _slow_hosts(pairs: list[_Pair]) -> list[str]:
    """Those slow with every partner: as a whole, or else on one NIC, or else in one direction."""
    parts: list[Callable[[_Pair, int], Hashable]] = [
        lambda pair, side: None,
        lambda pair, side: pair.device,
        lambda pair, side: (pair.device, side),
    ]
    found: set[str] = set()
    for part in parts:
        partners = defaultdict(set)
        cleared = set()
        for pair in pairs:
            ends = [(pair.ends[side], part(pair, side)) for side in (0, 1)]
            if not pair.slow:
                cleared.update(ends)
            elif found.isdisjoint(pair.ends):
                partners[ends[0]].add(ends[1])
                partners[ends[1]].add(ends[0])
        blame = {end: len(others) for end, others in partners.items() if end not in cleared}
        # A host is excused if each of its partners is slow with more hosts than it is.
        found |= {
            end[0]
            for end, count in blame.items()
            if any(blame.get(other, 0) <= count for other in partners[end])
            and (count > 1 or part is parts[0])
        }
    return sorted(found)
