"""What ``plait send`` and ``plait recv`` show: the progress bar and the final table."""

from __future__ import annotations

import time
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from plait.units import format_size

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table

    from plait.commit.files.transfer import Transfer

_MEMORY = 20  # refreshes over which the rate is taken


def progress_bar(transfer: Transfer) -> Live:
    from collections import deque

    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table

    samples: deque[tuple[float, int]] = deque(maxlen=_MEMORY)

    def render() -> Table:
        done, size = transfer.bytes_sent + transfer.bytes_resumed, transfer.size_bytes
        samples.append((now := time.monotonic(), done))
        then, before = samples[0]
        figures = f"{format_size(done)} of {format_size(size)}"
        if before < done < size:
            rate = (done - before) / (now - then)
            figures += f", {format_size(rate)}/s, {timedelta(seconds=(size - done) // rate)} left"
        name = Column(no_wrap=True, max_width=24)
        grid = Table.grid(Column(min_width=9), name, "", Column(no_wrap=True), padding=(0, 1))
        grid.add_row(transfer.stage, transfer.name, ProgressBar(size or 1, done, width=20), figures)
        return grid

    console = Console(stderr=True, markup=False, emoji=False)
    return Live(console=console, get_renderable=render, transient=True, redirect_stdout=False)


def print_report(report: dict[str, Any]) -> None:
    """Without Rich, which would wrap a long name and takes longer to load than a file to send."""
    rows = {"outcome": report["outcome"], "peer": report["peer"]}
    if report["name"] is not None:
        files, seconds = report["files"], report["elapsed_s"]
        sent = report["bytes_sent"]
        rows |= {
            "name": report["name"],
            "size": f"{format_size(report['size_bytes'])} in {files:,} file{'s' * (files != 1)}",
            "sent": f"{format_size(sent)} in {seconds:.2f} s, {format_size(sent / seconds)}/s",
            "resumed": format_size(report["bytes_resumed"]),
        }
    print("".join(f"{title:<10}{text}\n" for title, text in rows.items()), flush=True)
