"""What ``plait sim`` shows. It is plain text, since Rich takes as long to load as a small run."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

_REDRAW_SECONDS = 0.2
_STUCK_SHOWN = 5
_CLEAR_LINE = "\r\x1b[K"
_COUNTERS = {"drops": "drops", "trims": "trims", "ecn_marks": "ECN marks", "pauses": "pauses"}


@contextlib.contextmanager
def progress(flows: int) -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    began = drawn = time.monotonic()

    def draw(picoseconds: int, finished: int) -> None:
        nonlocal drawn
        if time.monotonic() - drawn >= _REDRAW_SECONDS:
            drawn = time.monotonic()
            state = f"{finished:,} of {flows:,} flows, {picoseconds / 1e6:,.1f} us simulated"
            print(
                f"{_CLEAR_LINE}{state} in {drawn - began:.0f} s",
                end="",
                file=sys.stderr,
                flush=True,
            )

    try:
        yield draw
    finally:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


def table(summary: dict[str, Any]) -> str:
    unfinished, sent, resent = (
        summary[key] for key in ("unfinished", "data_packets", "retransmits")
    )
    facts = {
        "protocol": "{protocol}, profile {profile}, seed {seed}".format_map(summary),
        "hosts": f"{summary['hosts']:,}",
        "flows": f"{summary['flows']:,}" + (f" ({unfinished:,} unfinished)" if unfinished else ""),
        "end": f"{summary['end_us']:,.1f} us",
        "data packets": f"{sent:,}",
        "retransmits": f"{resent:,} ({resent / max(sent, 1):.2%})",
        **{title: f"{summary[key]:,}" for key, title in _COUNTERS.items()},
    }
    blocks = ["\n".join(f"{title:15}{value}" for title, value in facts.items())]
    if unfinished < summary["flows"]:
        times = [f"{value:,.1f}" for value in summary["fct_us"].values()]
        slowdowns = [f"{value:,.2f}" for value in summary["slowdown"].values()]
        rows = [["", *summary["fct_us"]], ["FCT (us)", *times], ["slowdown", *slowdowns]]
        blocks.append(_columns(rows))
    if len(summary["planes"]) > 1:
        total = max(sum(plane["bytes"] for plane in summary["planes"]), 1)
        rows = [["plane", "share", *_COUNTERS.values()]]
        for plane in summary["planes"]:
            counts = (f"{plane[key]:,}" for key in _COUNTERS)
            rows.append([str(plane["plane"]), f"{plane['bytes'] / total:.1%}", *counts])
        blocks.append(_columns(rows))
    return "\n\n".join(blocks)


def why_unfinished(summary: dict[str, Any]) -> str:
    lines = [f"{summary['unfinished']:,} of {summary['flows']:,} flows did not finish"]
    if cycle := summary["deadlock"]:
        lines.append(f"PFC deadlock: {', '.join(cycle)}")
    for flow in summary["stuck"][:_STUCK_SHOWN]:
        lines.append("flow {name}, host {source} to {destination}: {why}".format_map(flow))
    if summary["unfinished"] > _STUCK_SHOWN:
        lines.append(f"and {summary['unfinished'] - _STUCK_SHOWN:,} more")
    return "\n  ".join(lines)


def _columns(rows: Sequence[Sequence[str]]) -> str:
    """The first to the left, and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "   ".join([title.ljust(first), *map(str.rjust, cells, widths)]) for title, *cells in rows
    )
