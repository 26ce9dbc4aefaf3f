"""Reads iperf3: text, ``-J`` and ``--json-stream``.

A row's `role` is ``interval``, or for a whole test ``sender`` or ``receiver``.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from plait.planning.accept.paste import Line, Paste, Stream, pattern
from plait.planning.accept.runs import INTEGER, Data, Run, failed, integer, number

KIND = "iperf3"

_START = pattern(r"Connecting to host (\S+), port|Accepted connection from (\S+), port")
_ENDS = pattern(r"\] local (\S+) port \d+ connected to (\S+) port")
_FIGURE = r"([\d.,]{1,30})"
_ROW = pattern(
    rf"\[ ?(\d+|SUM)\](?:\[(\w\w)-\w\])? {_FIGURE}-{_FIGURE} sec {_FIGURE} ([KMGT]?)Bytes "
    rf"{_FIGURE} ([KMGT]?)(bits|Bytes)/sec(.{{0,200}})"
)
_DATAGRAMS = pattern(rf"{_FIGURE} ms (\d+)/ ?(\d+) \((\S+)%\)")
_COUNT = pattern(rf" ?({INTEGER})(?: {_FIGURE} ([KMGT]?)Bytes)?(?![\d.,])")
_UDP_HEADER = pattern(r"\[ ID\].*Datagrams")
_REVERSE = pattern(r"Reverse mode")
_ERROR = pattern(r"iperf3: (?:error|interrupt) - (.*)")
_SETTINGS = (
    *("num_streams", "blksize", "omit", "duration", "bytes", "blocks"),
    *("reverse", "tos", "bidir", "fqrate", "interval"),
)


def read(paste: Paste) -> list[Run]:
    runs = []
    for stream in paste.streams:
        runs += _from_text(stream)
        documents = [*stream.objects("start", "end"), *_joined_events(stream)]
        runs += [_from_json(line, stream.host, document) for line, document in documents]
    return runs


def _stopped(run: Run, message: str) -> None:
    run.checks.append(failed("completion", f"the run failed: {message[:200]}"))


def _from_text(stream: Stream) -> list[Run]:
    runs: list[Run] = []

    def current(line: Line, *, fresh: bool = False) -> Run:
        if fresh or not runs:
            runs.append(Run(KIND, line.number, stream.host, {"protocol": "TCP"}))
        return runs[-1]

    for line in stream.lines:
        if start := _START.match(line.text):
            current(line, fresh=True).facts["peer"] = start[1] or start[2]
        elif ends := _ENDS.search(line.text):
            current(line).facts |= {"local_address": ends[1], "remote_address": ends[2]}
        elif _UDP_HEADER.match(line.text):
            current(line).facts["protocol"] = "UDP"
        elif _REVERSE.match(line.text):
            current(line).facts["reverse"] = 1
        elif error := _ERROR.match(line.text):
            _stopped(current(line), error[1])
        elif match := _ROW.match(line.text):
            row = _text_row(match, udp=current(line).facts["protocol"] == "UDP")
            ended = runs[-1].rows and runs[-1].rows[-1]["role"] != "interval"
            current(line, fresh=bool(ended and row["role"] == "interval")).rows.append(row)
    return runs


def _scaled(figure: str, prefix: str, base: int) -> float:
    return float((number(figure) or 0) * base ** " KMGT".index(prefix.upper() or " "))


def _text_row(match: re.Match[str], *, udp: bool) -> Data:
    name, way, start, end, size, size_prefix, rate, rate_prefix, unit, rest = match.groups()
    in_bits, rest = unit.lower() == "bits", rest.lower()
    bps = _scaled(rate, rate_prefix, 1000) if in_bits else 8 * _scaled(rate, rate_prefix, 1024)
    row: Data = {
        "role": next((role for role in ("sender", "receiver") if role in rest), "interval"),
        "stream": number(name),
        "reversed": (way or "").upper() == "RX",
        "start_s": number(start),
        "end_s": number(end),
        "bytes": round(_scaled(size, size_prefix, 1024)),
        "gbps": round(bps / 1e9, 9),
    }
    if datagrams := _DATAGRAMS.search(rest):
        keys = ("jitter_ms", "lost_packets", "packets", "lost_percent")
        row |= zip(keys, map(number, datagrams.groups()), strict=True)
    elif count := _COUNT.match(rest):
        row["packets" if udp else "retransmits"] = number(count[1])
        if count[2]:
            row["cwnd_bytes"] = round(_scaled(count[2], count[3], 1024))
    return row


def _joined_events(stream: Stream) -> list[tuple[int, Data]]:
    """``--json-stream``, put together as ``-J`` has it."""
    documents: list[tuple[int, Data]] = []
    for line, event in stream.objects("event", "data"):
        if event["event"] == "start" or not documents:
            documents.append((line, {"start": {}, "intervals": [], "end": {}}))
        if event["event"] == "interval":
            documents[-1][1]["intervals"].append(event["data"])
        else:
            documents[-1][1][event["event"]] = event["data"]
    return documents


def _from_json(line: int, host: str | None, document: Data) -> Run:
    start, end = document["start"], document["end"]
    system = start.get("system_info", "").split()  # uname's
    run = Run(KIND, line, host or (system[1] if len(system) > 1 else None))
    test = start.get("test_start", {})
    run.facts = {"protocol": test.get("protocol", "TCP").upper()}
    run.facts |= {key: number(test[key]) for key in _SETTINGS if key in test}
    target_bps = (number(test.get("target_bitrate")) or 0) * integer(test.get("num_streams", 1))
    run.facts["target_gbps"] = target_bps / 1e9
    if "connecting_to" in start:
        run.facts["peer"] = str(start["connecting_to"]["host"])
    for ends in start.get("connected", [])[:1]:
        run.facts["local_address"] = str(ends["local_host"])
        run.facts["remote_address"] = str(ends["remote_host"])
    run.facts |= {f"cpu_{k}_percent": v for k, v in end.get("cpu_utilization_percent", {}).items()}
    run.rows = [_json_row(*each) for each in _json_parts(document)]
    if "error" in document:
        _stopped(run, str(document["error"]))
    return run


def _json_parts(document: Data) -> Iterator[tuple[str, str, Data]]:
    for interval in document.get("intervals", []):
        yield from (("interval", "", stream) for stream in interval.get("streams", []))
        yield from (("interval", key, sum_) for key, sum_ in interval.items() if key != "streams")
    end = document["end"]
    for stream in end.get("streams", []):
        yield from (("receiver" if k == "receiver" else "sender", "", v) for k, v in stream.items())
    for key, total in end.items():
        if key.startswith(("sum_sent", "sum_received")):
            yield "sender" if "sent" in key else "receiver", key, total
    if "sum" in end and "sum_received" not in end:  # UDP before 3.11: only the sender's rate
        total = end["sum"]
        yield "sender", "sum", total
        arrived = total["bits_per_second"] * (1 - total["lost_percent"] / 100)
        yield "receiver", "sum", total | {"bits_per_second": arrived}


def _json_row(role: str, name: str, figures: Data) -> Data:
    keys = {"start": "start_s", "end": "end_s", "socket": "stream", "snd_cwnd": "cwnd_bytes"}
    row: Data = {"role": role, "stream": None, "reversed": name.endswith("reverse")}
    for key, value in figures.items():
        if key == "bits_per_second":
            row["gbps"] = (bps := number(value)) and bps / 1e9
        elif key != "sender":
            row[keys.get(key, f"{key}_us" if "rtt" in key else key)] = (
                value if isinstance(value, bool) else number(value)
            )
    return row
