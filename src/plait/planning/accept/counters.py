"""Reads snapshots of ``ethtool -S``, and of an RDMA device's ``hw_counters``."""

from __future__ import annotations

import re

from plait.planning.accept.paste import Line, Paste, Stream, pattern
from plait.planning.accept.runs import Run

ETHTOOL, RDMA = "ethtool", "hw_counters"

# Enough of what RDMA drivers count to tell their snapshots from ethtool's.
_OF_RDMA = pattern(
    r"np_|rp_|roce_|out_of_(sequence|buffer)$|packet_seq_err|local_ack_|implied_nak|lifespan"
    r"|duplicate_request|rnr_nak|re(q|sp)_|rx_\w+_requests|rx_icrc|rx_dct|cnp[a-z]"
)
_OF_ETHTOOL = pattern(r"[rt]x\d*_")
_VALUE = r"(\d{1,20}|\d{1,3}(?:,\d{3}){1,6})"
_COUNTER = pattern(rf"(\S*/)?((?:\[\d+\]: )?[a-z][\w.\[\]-]*)(?: ?[:=] ?| ){_VALUE}")
_PATH = pattern(r"infiniband/([\w.-]+)/ports/(\d+)|\b(\w+)/ports/(\d+)/hw_counters")
_FILE = pattern(r"(?:==> )?(\S*/)?((?=\w*_)[a-z]\w+|lifespan)(?: <==|:)?")  # its value follows
_LINK = pattern(r"link (\S+/\d+)(.*)")
_PAIRS = pattern(r"(?: ?[a-z]\w* \d{1,20}\b)++")
_INTERFACE = pattern(r"\bethtool\b.{0,200}(?:-S|--statistics) ([\w.@-]+)")
_HEADING = pattern(r"\W*+(?:\w+:? )?((?:eth|en[ops]|ib|bond|swp|rdma|mlx\d_)\d[\w.]*+)\W*")


def read(paste: Paste) -> list[Run]:
    return [run for stream in paste.streams for run in _Snapshots(stream).runs()]


class _Snapshots:
    def __init__(self, stream: Stream) -> None:
        self._host = stream.host
        self._all: list[tuple[Run, dict[str, int]]] = []
        self._open: dict[str | None, dict[str, int]] = {}
        self._device: str | None = None
        self._kind: str | None = None
        self._awaited: str | None = None
        for line in stream.lines:
            self._read(line)
        for at, link in stream.objects("ifname", "port"):  # rdma -j statistic
            self._begin(RDMA, f"{link['ifname']}/{link['port']}")
            for name, value in link.items():
                if name not in ("ifindex", "port") and type(value) is int:
                    self._add(at, name, str(value))

    def runs(self) -> list[Run]:
        runs = []
        for run, counters in self._all:
            if not run.kind and any(map(_OF_ETHTOOL.match, counters)):
                run.kind = ETHTOOL
            run.rows = [{"counter": name, "value": value} for name, value in counters.items()]
            runs += [run] if run.kind else []
        return runs

    def _begin(self, kind: str | None, device: str | None) -> None:
        self._kind, self._device = kind, device
        self._open.pop(device, None)

    def _read(self, line: Line) -> None:
        text, awaited, self._awaited = line.text, self._awaited, None
        if interface := _INTERFACE.search(text):
            self._begin(ETHTOOL, interface[1])
        elif line.is_command:
            self._begin(None, _device_in(text))
        elif text.lower() == "nic statistics:":
            self._begin(ETHTOOL, self._device if self._kind != RDMA else None)
        elif link := _LINK.match(text):
            self._begin(RDMA, link[1])
            self._add_pairs(line.number, link[2])
        elif heading := _HEADING.fullmatch(text):
            self._begin(None, heading[1])
        elif counter := _COUNTER.fullmatch(text):
            self._follow(counter[1])
            self._add(line.number, counter[2], counter[3])
        elif self._kind == RDMA and _PAIRS.fullmatch(text):
            self._add_pairs(line.number, text)
        elif awaited and re.fullmatch(_VALUE, text):
            self._add(line.number, awaited, text)
        elif file := _FILE.fullmatch(text):
            self._follow(file[1])
            self._awaited = file[2]

    def _follow(self, folder: str | None) -> None:
        if folder and (device := _device_in(folder)):
            self._kind, self._device = RDMA, device

    def _add_pairs(self, at: int, text: str) -> None:
        words = text.split() if _PAIRS.fullmatch(text) else []
        for name, value in zip(words[::2], words[1::2], strict=False):
            self._add(at, name, value)

    def _add(self, at: int, name: str, value: str) -> None:
        name, counters = name.lower(), self._open.get(self._device)
        # Some drivers repeat a name within one snapshot, so there only the first name starts one.
        if counters is None or (
            name in counters and (self._kind != ETHTOOL or name == next(iter(counters)))
        ):
            counters = self._open[self._device] = {}
            run = Run(self._kind or "", at, self._host, {"device": self._device})
            self._all.append((run, counters))
        run = self._all[-1][0]
        if not run.kind and _OF_RDMA.match(name):
            run.kind = RDMA
        counters[name] = int(value.replace(",", ""))


def _device_in(path: str) -> str | None:
    match = _PATH.search(path)
    return "/".join(filter(None, match.groups())) if match else None
