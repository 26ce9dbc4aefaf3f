"""Reads perftest's bandwidth and latency tests, as text and from ``--out_json``."""

from __future__ import annotations

import re
from ipaddress import IPv6Address

from plait.planning.accept.paste import Line, Paste, Stream, pattern
from plait.planning.accept.runs import INTEGER, Data, Run, failed, key_for, number

BANDWIDTH, LATENCY = "perftest-bandwidth", "perftest-latency"

_MEBIBYTE = 2**20 * 8 / 1e9  # in Gb. What older releases call MB is this too.
_KEYS = {
    "bytes": "size_bytes",
    "msgsize": "size_bytes",
    "n_iterations": "iterations",
    "bw_peak": "peak_gbps",
    "bw_average": "average_gbps",
    "bw_port1": "port1_gbps",
    "bw_port2": "port2_gbps",
    "msgrate": "rate_mpps",
    "msgrate_port1": "port1_rate_mpps",
    "msgrate_port2": "port2_rate_mpps",
    "t_min": "min_us",
    "t_max": "max_us",
    "t_typical": "p50_us",
    "t_avg": "mean_us",
    "t_stdev": "stdev_us",
    "99_percent_percentile": "p99_us",
    "percentile_99": "p99_us",
    "99_9_percent_percentile": "p99_9_us",
    "percentile_99_9": "p99_9_us",
    "tps_average": "transactions_per_s",
    "cpu_util": "cpu_percent",
}
_USUAL = {  # for rows whose header was cropped, by their length
    5: ["size_bytes", "iterations", "peak_gbps", "average_gbps", "rate_mpps"],
    9: [
        *("size_bytes", "iterations", "min_us", "max_us", "p50_us"),
        *("mean_us", "stdev_us", "p99_us", "p99_9_us"),
    ],
}
_VERB = "(send|write|read|atomic)"
_COMMAND = pattern(rf"\bib_{_VERB}_(bw|lat)\b([^|;&<>]*)")
_TITLE = pattern(rf"(?:RDMA_)?{_VERB}[\w ]{{0,50}}?[ _](BW|Latency)[ _][\w ]{{0,50}}Test")
_COLUMN = pattern(r"#(\w+)|(tps average)|([^\s#\[][^\[]{0,40})\[([^\]]{0,40})\]")
_ROW = pattern(rf"{INTEGER} {INTEGER}(?: (?:[\d.,]+|-?nan|inf)){{0,30}}")
_SETTING = pattern(r"(Device|Number of qps|Dual-port|Mtu|Link type) ?: ?(\w+)")
_ADDRESS = pattern(r"(local|remote) address:? LID (\w+)")
_GID = pattern(r"GID: ((?:\d{1,3}:){15}\d{1,3})")
_ERROR = pattern(
    r"Completion with error|Failed status \d|Couldn't (?:connect|listen)|Failed to (?:modify QP"
    r"|exchange|complete)|Unable to (?:Connect|init|perform|find|open)|IB device \S+ not found"
)
_SWITCHES = re.compile(r"-[abCeFHNORUVz]+|--[\w-]+=.*|--(report_gbits|all|rdma_cm|CPU-freq|\w+al)")
_JSON_OBJECT = r'"?\s*:\s*(\{[^{}]*\})'
# The second order is that of sorted keys.
_JSON = pattern(
    rf"test_info{_JSON_OBJECT}[^{{}}]*(\{{[^{{}}]*\}})"
    rf'|results{_JSON_OBJECT}[\s,"]*test_info{_JSON_OBJECT}'
)
_JSON_PAIR = pattern(r'(?<![\w.])([\w.]+)"?\s*:\s*"?([^",\n{}]+)')
_NOT_SETTINGS = ("verb", "peer", "hosts", "local_address", "remote_address")  # facts of our own


def read(paste: Paste) -> list[Run]:
    return [run for stream in paste.streams for run in (*_Text(stream).runs, *_from_json(stream))]


def _new_run(line: int, host: str | None, verb: str | None, test: str) -> Run:
    kind = BANDWIDTH if test.lower() == "bw" else LATENCY
    return Run(kind, line, host, {"verb": verb and verb.lower()})


class _Text:
    def __init__(self, stream: Stream) -> None:
        self.runs: list[Run] = []
        self._host, self._last = stream.host, stream.lines[-1]
        self._keys: list[str] = []
        self._unit: float | None = None
        self._titled, self._side = False, "local"
        for line in stream.lines:
            self._read(line)
        # A server that was sent to the background, or a run whose results went to a JSON file.
        self.runs = [run for run in self.runs if run.rows or run.checks or len(run.facts) > 1]

    def _start(self, line: Line, verb: str | None, test: str) -> Run:
        self.runs.append(_new_run(line.number, self._host, verb, test))
        self._keys, self._unit, self._titled = [], None, False
        return self.runs[-1]

    def _read(self, line: Line) -> None:
        text, run = line.text, self.runs[-1] if self.runs else None
        if command := (_COMMAND.search if line.is_command else _COMMAND.match)(text.lstrip("# ")):
            run = self._start(line, command[1], command[2])
            words = command[3].split()
            if peer := _peer(words):
                run.facts["peer"] = peer
            if "-b" in words or "--bidirectional" in words:
                run.facts["bidirectional"] = True
        elif title := _TITLE.fullmatch(text):
            if not run or run.rows or self._titled:
                run = self._start(line, title[1], title[2])
            self._titled = True
            run.facts["bidirectional"] = "bidirectional" in text.lower()
        elif text.lower().startswith("#bytes"):
            if not run or run.rows:
                run = self._start(line, None, "lat" if "usec" in text.lower() else "bw")
            columns = _COLUMN.findall(text)
            titles = [key_for("".join(column[:3])) for column in columns]
            self._keys = [_KEYS.get(title, title) for title in titles]
            self._unit = 1 if "gb/s" in text.lower() else _MEBIBYTE
            run.facts.setdefault("bidirectional", None)
        elif _ROW.fullmatch(text):
            self._row(line)
        elif run and _ERROR.search(text):
            if not run.checks:
                run.checks.append(failed("completion", f"the run failed: {text[:200]}"))
        elif address := _ADDRESS.match(text):
            if not run or run.rows:
                run = self._start(line, None, "bw")
            self._side = address[1].lower()
            if address[2].strip("0xX"):  # on Ethernet it is 0
                run.facts.setdefault(f"{self._side}_address", f"LID {address[2].lower()}")
        elif run and (gid := _GID.match(text)):
            run.facts.setdefault(f"{self._side}_address", _address(gid[1]))
        elif run and not run.rows:
            for name, value in _SETTING.findall(text):
                run.facts[key_for(name)] = number(value) or value

    def _row(self, line: Line) -> None:
        cells = [number(cell) for cell in line.text.split()]
        keys = self._keys or _USUAL.get(len(cells), [])
        row = dict(zip(keys, cells, strict=False))
        # Every row ends in a fraction. The 3 of 35.00 must not pass for a latency.
        cut = len(cells) < len(keys) or (line is self._last and isinstance(cells[-1], int))
        if self._keys and (cut or row["size_bytes"] is None):
            self.runs[-1].lacks(line.number)
            return
        is_latency = any(key.endswith("_us") for key in keys)
        unit = self._unit or _unit(row)
        if not self._keys:
            decimals = all(isinstance(cell, float) for cell in cells[2:])
            if not (decimals and (is_latency or unit) and row["size_bytes"]):
                return
            if not self.runs:
                self._start(line, None, "bw")
        self.runs[-1].kind = LATENCY if is_latency else BANDWIDTH
        self.runs[-1].rows.append(_in_gbps(row, unit))


def _peer(words: list[str]) -> str | None:
    """The one argument that belongs to no option."""
    for before, word in zip(["-F", *words], words, strict=False):
        free = not before.startswith("-") or _SWITCHES.fullmatch(before)
        if free and re.fullmatch(r"(?!\d+$)\w[\w.:-]*", word):
            return word
    return None


def _address(gid: str) -> str:
    """perftest prints each byte in decimal."""
    address = IPv6Address(bytes(int(byte) % 256 for byte in gid.split(":")))
    return str(address.ipv4_mapped or address)


def _unit(row: Data) -> float | None:
    """Where none is printed, the message rate tells which it is."""
    size, rate, average = (row.get(key) for key in ("size_bytes", "rate_mpps", "average_gbps"))
    if not (size and rate and average):
        return 1 if average == 0 else None
    gbps = size * rate * 8 / 1e3
    return next((unit for unit in (1, _MEBIBYTE) if 0.5 < average * unit / gbps < 2), None)


def _in_gbps(row: Data, unit: float | None) -> Data:
    if not unit:
        return {key.replace("_gbps", "_in_unknown_unit"): cell for key, cell in row.items()}
    return {
        key: round(cell * unit, 6) if key.endswith("_gbps") and cell else cell
        for key, cell in row.items()
    }


def _from_json(stream: Stream) -> list[Run]:
    """By pattern, since releases before 2022 quote no keys."""
    runs = []
    for part in _JSON.finditer(stream.text):
        info, results = (
            {key_for(key): value.strip() for key, value in _JSON_PAIR.findall(each)}
            for each in (part[1] or part[4], part[2] or part[3])
        )
        row = {_KEYS.get(key, key): number(value) for key, value in results.items()}
        if not (title := _TITLE.search(info.get("test", ""))):
            continue
        run = _new_run(stream.line_at(part.start()).number, stream.host, title[1], title[2])
        settings = (key for key in info if key not in _NOT_SETTINGS)
        run.facts |= {key: number(info[key]) or info[key] for key in settings}
        run.facts["bidirectional"] = "bidirectional" in title[0].lower()
        run.rows = [_in_gbps(row, _unit(row))] if row.get("size_bytes") else []
        runs.append(run)
    return runs
