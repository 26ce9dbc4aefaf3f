"""Reads nccl-tests and rccl-tests: the table of every release, and ``-J``."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from plait.planning.accept.paste import RANK_TAG, Line, Paste, Stream, pattern
from plait.planning.accept.runs import INTEGER, Data, Run, failed, integer, key_for, number

KIND = "nccl-tests"
PLACES = ("out_of_place", "in_place")

_KEYS = {
    "time": "time_us",
    "cputime": "cpu_time_us",
    "cpu_time": "cpu_time_us",
    "algbw": "algbw_gbytes_per_s",
    "alg_bw": "algbw_gbytes_per_s",
    "busbw": "busbw_gbytes_per_s",
    "bus_bw": "busbw_gbytes_per_s",
    "nwrong": "wrong",
    "res": "error",
    "i_min": "min_us",
    "i_max": "max_us",
    "i_p99": "p99_us",
    "i_cv_percent": "cv_percent",
    "cv_pct": "cv_percent",
}
_PROGRAM = pattern(r"\b([a-z_]+)_perf(?:_mpi)?\b")
_START = pattern(r"nThread \d+ nGpus \d+ minBytes \d+ maxBytes (\d+) step: (\d+)\((\w+)\)")
_RANK = pattern(r"Rank (\d+) (?:Group (\d+) )?(?:Pid \d+ )?on (\S+) device")
_HEADER = pattern(r"\b(?:size count|bytes N) type .{0,100}busbw.{0,500}")
_ROW = pattern(rf"\b{INTEGER} {INTEGER} (?:u?int\d*|char|half|b?float\d*|double|bf16|fp?8\w*)\b")
_FOOTER = pattern(r"(Out of bounds values|Avg bus bandwidth) ?: ?(\S+)")
_SIGN = pattern(rf"busbw|nThread|{_ROW.pattern}")
_DEVICE = pattern(r"\[\d+\]")
_TIMESTAMP = pattern(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d")
# A log line may start in the middle of a row, with no space before the name of its host.
_LOG = pattern(r"(N/A|sum|none|\de[-+]\d\d)?(?:[A-Za-z][\w.-]{0,80})?:\d+:\d+ \[\d+\] .*")
_CRASH = pattern(
    r"Test (?:\w+ )?failure|(?:Cuda|NCCL|HIP) failure \S+:\d|Segmentation fault|Test timeout"
    r"|exited on signal|exited with non-zero status|srun: error|CANCELLED AT|core dumped"
)
_OWN_CRASH = pattern(r"Test (NCCL|CUDA|HIP) failure")
_LONGEST_ROW = 1000


def read(paste: Paste) -> list[Run]:
    runs = [run for stream in paste.streams for run in _Table(stream).runs]
    runs += [
        _from_json(line, document)
        for stream in paste.streams
        for line, document in stream.objects("config", "results")
    ]
    runs.sort(key=lambda run: run.line)
    # Any rank may report a crash, and only rank 0 prints the table.
    crashes = (line for each in paste.streams for line in each.lines if _CRASH.search(line.text))
    for line in crashes:
        if not runs and _OWN_CRASH.search(line.text):
            runs.append(_new_run(line.number))
        if runs:
            later = bisect_right(runs, line.number, key=lambda run: run.line)
            _crashed(runs[max(later - 1, 0)], line.text)
    return runs


def _new_run(line: int) -> Run:
    return Run(KIND, line, facts={"collective": None, "ranks": 0, "hosts": [], "groups": 1})


def _collective(command: str) -> str | None:
    program = _PROGRAM.search(command)
    return program[1].lower() if program else None


def _crashed(run: Run, message: str) -> None:
    if not any(check.name == "completion" for check in run.checks[-1:]):
        run.checks.append(failed("completion", f"the run crashed: {message[:200]}"))


class _Table:
    def __init__(self, stream: Stream) -> None:
        self.runs: list[Run] = []
        self._collective: str | None = None
        self._titles: list[str] | None = None
        self._hosts: set[str] = set()
        self._ranks: dict[str, str] = {}  # the host of each
        self._begun: Line | None = None  # a row that a log line has broken
        if _SIGN.search(stream.text):
            for line in stream.lines:
                self._read(line)
            self._end_row()

    def _run(self, line: Line, *, opens: bool = False) -> Run:
        """The run of a line. One that `opens` cannot follow rows of its own run."""
        last = self.runs[-1] if self.runs else None
        if not last or (opens and (last.rows or "out_of_bounds" in last.facts)):
            self._start(line)
        return self.runs[-1]

    def _start(self, line: Line) -> None:
        self._end_row()
        self.runs.append(_new_run(line.number))
        self.runs[-1].facts["collective"], self._collective = self._collective, None
        self._titles, self._hosts, self._ranks = None, set(), {}

    def _read(self, line: Line) -> None:
        text = RANK_TAG.sub(" ", line.text)
        text = _LOG.sub(r"\1", text) if " nccl " in text.lower() else text
        text = " ".join(_DEVICE.sub(" ", text).split())
        if line.is_command or "collective test starting" in text.lower():
            self._collective = _collective(text)
        elif start := _START.search(text):
            self._start(line)
            step = "step_factor" if start[3].lower() == "factor" else "step_bytes"
            self.runs[-1].facts |= {"max_bytes": number(start[1]), step: number(start[2])}
        elif rank := _RANK.search(text):
            facts = self._run(line, opens=True).facts
            facts["ranks"] = max(facts["ranks"], (number(rank[1]) or 0) + 1)
            facts["groups"] = max(facts["groups"], (number(rank[2]) or 0) + 1)
            if self._ranks.setdefault(rank[1], rank[3]) != rank[3]:
                facts["rank_repeats"] = True
            if rank[3] not in self._hosts:
                self._hosts.add(rank[3])
                facts["hosts"].append(rank[3])
        elif header := _HEADER.search(text):
            self._run(line, opens=True)
            self._titles = [key_for(t) for t in header[0].split() if t.lower() != "timestamp"]
        elif footer := _FOOTER.search(text):
            self._end_row()
            average = footer[1].lower().startswith("avg")
            key = "average_busbw_gbytes_per_s" if average else "out_of_bounds"
            self._run(line).facts[key] = number(footer[2])
        elif _ROW.match(text):
            self._end_row()
            if not self.runs or "out_of_bounds" in self.runs[-1].facts:
                self._start(line)
            self._add(Line(line.number, text))
        elif self._begun and text and number(text.split()[0]) is not None:
            self._add(Line(self._begun.number, f"{self._begun.text} {text}"))

    def _add(self, line: Line) -> None:
        row = _row(line.text, self._titles)
        self._begun = None if row else line
        if row:
            self.runs[-1].rows.append(row)
        elif len(line.text) > _LONGEST_ROW:
            self._end_row()

    def _end_row(self) -> None:
        if self._begun:
            self.runs[-1].lacks(self._begun.number)
        self._begun = None


def _row(text: str, titles: list[str] | None) -> Data | None:
    size, count, element, *cells = _TIMESTAMP.sub("", text).split()
    row: Data = {"size_bytes": number(size), "count": number(count), "type": element.lower()}
    if cells and cells[0].isalpha():  # alltoall once left it blank
        row["redop"] = cells.pop(0).lower()
    titles = titles or _usual_titles(cells)
    if cells and "root" in titles:
        row["root"] = number(cells.pop(0))
    starts = [index for index, title in enumerate(titles) if title in ("time", "cputime")]
    if not starts or len(cells) < len(titles) - starts[0] or row["size_bytes"] is None:
        return None
    width = (starts[1] if len(starts) > 1 else len(titles)) - starts[0]
    for index, (title, cell) in enumerate(zip(titles[starts[0] :], cells, strict=False)):
        key, value = _KEYS.get(title, title), number(cell.rstrip("*"))
        if index >= 2 * width:  # such as the algorithm, from rccl-tests
            row.setdefault(key, cell if value is None else value)
            continue
        place, word = PLACES[index // width], cell.lower()
        row[f"{place}_{key}"] = value
        if key in ("wrong", "error") and re.search(r"\*|nan|inf", word):
            row[f"{place}_wrong"] = value if key == "wrong" and value else 1
        elif value is None and not re.fullmatch("n/a|-?(nan|inf)", word):
            return None
    if stamp := _TIMESTAMP.search(text):
        row["timestamp"] = stamp[0]
    return row


def _usual_titles(cells: list[str]) -> list[str]:
    """For rows whose header was cropped."""
    check = "error" if any(re.fullmatch(r"\d[eE][-+]\d\d\*?", cell) for cell in cells) else "wrong"
    group = ["time", "algbw", "busbw", check]
    group += ["i_min", "i_max", "i_p99", "i_cv_percent"] if len(cells) >= 16 else []
    rooted = cells[:1] == ["-1"] or len(cells) % 2
    return ["root"] * rooted + group * 2


def _from_json(line: int, document: Data) -> Run:
    run, config = _new_run(line), document["config"]
    devices = config.get("devices") or document.get("devices") or []  # one for each process
    threads, gpus = (integer(config.get(key, 1)) for key in ("nthreads", "ngpus"))
    average = document.get("average_bus_bandwidth") or document.get("average_bus_bandwidith") or {}
    run.facts |= {
        "collective": _collective(" ".join(document.get("args", [])[:1])),
        "ranks": len(devices) * threads * gpus,
        "hosts": list(dict.fromkeys(str(device["hostname"]) for device in devices)),
        "groups": len({device.get("group") for device in devices}) or 1,
        "average_busbw_gbytes_per_s": number(average.get("bandwidth", average.get("bandwidith"))),
    }
    if "out_of_bounds" in document:
        run.facts["out_of_bounds"] = number(document["out_of_bounds"]["count"])
    run.rows = [dict(_json_cells(result)) for result in document["results"]]
    for error in filter(None, document.get("errors", [])):
        _crashed(run, str(error))
    return run


def _json_cells(result: Data) -> Iterator[tuple[str, Any]]:
    for key, value in result.items():
        if isinstance(value, dict):
            for title, cell in value.items():
                name = f"{key.removesuffix('_per_iter')}_{_KEYS.get(title, title)}"
                yield name, cell if title.endswith("times_us") else number(cell)
        elif key != "size" and not key.startswith(PLACES) and value is not None:
            yield key, number(value) if key == "root" else value
    yield "size_bytes", integer(result["size"])
