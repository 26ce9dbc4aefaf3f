"""Reads nvidia-smi's logs (CSV, dmon and its usual table), and judges GPU utilisation."""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import dropwhile, groupby
from statistics import median

from plait.planning.accept.paste import Line, Paste, Stream, pattern
from plait.planning.accept.runs import Check, Data, Run, failed, key_for, number, passed, undecided
from plait.planning.validation import LEAST_UTILISATION

KIND = "nvidia-smi"

BUSY = "utilization_gpu_percent"
_KEYS = {"utilization_gpu": BUSY, "sm_percent": BUSY, "sm": BUSY, "gpu": "index", "idx": "index"}
_IDENTITIES = ("index", "uuid", "gpu_uuid", "pci_bus_id", "gpu_bus_id", "serial")
_QUERY = pattern(r"--query-gpu[= ]['\"]?([\w.,]+)")
_TITLE = pattern(r"utilization[._ ]gpu")
_MEASURE = pattern(r"([\d.,]+) ?(%|W|[KMG]iB|MHz)?")
_SAMPLE = pattern(r"\d|N/A")
_DMON = pattern(r"# ?(?:Date )?(?:Time )?gpu (?!.*\bpid\b).*\bsm\b.*")
_DMON_UNITS = pattern(r"#.*\bIdx\b")
_TABLE_GPU = pattern(r"\| (\d+) \S.*\| [0-9a-f]+:\w\w:\w\w\.\d")
_TABLE_USE = pattern(r"\|.*\| (\d+)MiB / (\d+)MiB \| (\d+%|N/A) ")

_LEAST_SAMPLES = 3
_MOST_GPUS = 16  # in a server: so many rows with no index and no time may be a single look
_LONG_SAMPLES, _LONG_SHARE = 30, 0.25  # a stretch that is no mere checkpoint


def read(paste: Paste) -> list[Run]:
    runs = []
    for stream in paste.streams:
        run = Run(KIND, 0, stream.host)
        for line, row in (*_csv(stream), *_dmon(stream), *_table(stream)):
            run.line = run.line or line.number
            if row:
                run.rows.append(row)
            elif line is not stream.lines[-1]:  # a log is usually stopped in the middle of a line
                run.lacks(line.number)
        runs += [run] if run.line else []
    return runs


def _row(titles: list[str], cells: list[str]) -> Data | None:
    if len(cells) != len(titles):
        return None
    row: Data = {}
    for title, cell in zip(titles, map(str.strip, cells), strict=True):
        measure = _MEASURE.fullmatch(cell)
        key, unit = key_for(title), key_for(measure[2] or "") if measure else ""
        key = key if key.endswith(unit) else f"{key}_{unit}"
        value = number(measure[1]) if measure else None
        unknown = cell.upper() in ("", "-", "N/A") or cell.startswith("[")
        if title:
            row[_KEYS.get(key, key)] = value if value is not None or unknown else cell
    busy = row.get(BUSY)
    return None if isinstance(busy, str) or (busy or 0) > 100 else row


def _csv(stream: Stream) -> Iterator[tuple[Line, Data | None]]:
    titles: list[str] = []
    separator = ","

    def split(line: Line) -> list[str]:
        text = line.spaced if separator == "\t" else line.text
        return next(csv.reader([text[:10_000]], delimiter=separator, skipinitialspace=True))

    for line in stream.lines:
        if (query := _QUERY.search(line.text)) or line.is_command:  # perhaps with noheader
            titles = query[1].split(",") if query and _TITLE.search(query[1]) else []
            separator = ","
        elif _TITLE.search(line.text):
            separator = _separator(line)
            titles = split(line)
            if line is stream.lines[-1] and len(titles) > 1:  # a log that has no sample yet
                yield line, None
        elif titles and _SAMPLE.search(line.text):
            cells = split(line)
            if len(cells) > 1 or (len(titles) == 1 and line.text[0] in "0123456789["):
                yield line, _row(titles, cells)


def _separator(header: Line) -> str:
    """A tab may also stand for the space after a comma, or before a unit."""
    mark = max(",;|", key=header.text.count)
    return "\t" if mark not in header.text and re.search(r"\t[^\[]", header.spaced) else mark


def _dmon(stream: Stream) -> Iterator[tuple[Line, Data | None]]:
    titles: list[str] = []
    for line in stream.lines:
        cells = line.text.lstrip("#").split()
        if line.is_command:
            titles = []
        elif _DMON.fullmatch(line.text):
            titles = cells
        elif titles and _DMON_UNITS.match(line.text) and len(cells) == len(titles):
            titles = [
                title if title.lower() in ("date", "time", "gpu") else f"{title} {unit}"
                for title, unit in zip(titles, cells, strict=True)
            ]
        elif titles and line.text[0].isdigit():
            yield line, _row(titles, cells)


def _table(stream: Stream) -> Iterator[tuple[Line, Data | None]]:
    titles, index = ["index", "memory.used MiB", "memory.total MiB", "utilization.gpu"], None
    for line in stream.lines:
        if gpu := _TABLE_GPU.match(line.text):
            index = gpu[1]
        elif index and (use := _TABLE_USE.match(line.text)):
            yield line, _row(titles, [index, *use.groups()])


def judge(runs: list[Run]) -> None:
    for run in runs:
        of_gpu = defaultdict(list)
        for row in run.rows:
            of_gpu[next((row[key] for key in _IDENTITIES if key in row), None)].append(row)
        for gpu, rows in of_gpu.items():
            label = " ".join(filter(None, (run.host, "GPU", None if gpu is None else str(gpu))))
            check = _utilisation(rows, known=gpu is not None)
            run.checks.append(check._replace(reason=f"{label}: {check.reason}"))
        if not run.rows:
            run.checks.append(undecided("utilisation", "the log has no sample"))


def _utilisation(rows: list[Data], *, known: bool) -> Check:
    name = "utilisation"
    samples = [row[BUSY] for row in rows if row.get(BUSY) is not None]
    if 2 * len(samples) <= len(rows):
        return undecided(name, "its utilisation is not reported")
    looks = len(samples)
    if not known and "timestamp" in rows[0]:
        looks = len({str(row.get("timestamp")).rsplit(".", 1)[0] for row in rows})
    elif not known and looks <= _MOST_GPUS:
        looks = 1
    if looks < _LEAST_SAMPLES:
        return undecided(
            name, "a snapshot cannot show what lasts: log it with its index, over a job"
        )

    def is_low(sample: float) -> bool:
        return sample < LEAST_UTILISATION

    found = f"the median of {len(samples):,} samples is {median(samples):g}%"
    if is_low(median(samples)):
        return failed(name, f"it stays under {LEAST_UTILISATION}%: {found}")
    started = dropwhile(is_low, samples)
    stretch = max((len(list(each)) for low, each in groupby(started, is_low) if low), default=0)
    if stretch >= max(_LONG_SAMPLES, _LONG_SHARE * len(samples)):
        return failed(name, f"it stays under {LEAST_UTILISATION}% for {stretch:,} samples in a row")
    if not known:  # the rows may be of several GPUs in turn
        turns = range(2, min(_MOST_GPUS, len(samples) // _LEAST_SAMPLES) + 1)
        if any(all(map(is_low, samples[first::gpus])) for gpus in turns for first in range(gpus)):
            return undecided(name, f"{found}, but one of several may be idle: log the index too")
    return passed(name, found)
