"""Other simulators' traffic: htsim's connection matrices, and HPCC's flow and CDF files."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from plait.errors import ConfigError
from plait.fabric.formats.rows import rows as split_rows
from plait.fabric.graph import LEAF, SPINE, Fabric
from plait.sim.flows import (
    LARGEST_SIZE,
    LATEST_TIME,
    Signal,
    check_dependencies,
    check_flow,
    make_flows,
)
from plait.sim.model import MICROSECOND, MULTISHOT, SECOND, Fault, Flows
from plait.sim.traffic import Sizes
from plait.text import StrPath, suggest

START_UNITS = {"ps": 1, "ns": 1000, "us": MICROSECOND, "ms": 10**9, "s": SECOND}

_NUMBER = re.compile(r"(\d{1,30}\.?\d{0,30}|\.\d{1,30})(e[+-]?\d{1,3})?", re.ASCII)
_ARROW = re.compile(" ?-> ?")
_HEADERS = ("nodes", "connections", "triggers", "failures")
_SIGNALS = {"send_done_trigger": False, "recv_done_trigger": True}
_FLOW_KEYS = ("id", "size", "start", "trigger", "prio", "msg", *_SIGNALS)
_TRIGGER_KINDS = ("oneshot", "multishot", "barrier")
_FAILURE_KEYS = ("switch_type", "switch_id", "link_id")

_log = logging.getLogger("plait")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class TrafficFile:
    flows: Flows
    faults: tuple[Fault, ...] = ()


def read_traffic(
    path: StrPath,
    fabric: Fabric,
    *,
    start_unit: str | None = None,
    host_of_node: Mapping[int, int] | None = None,
) -> TrafficFile:
    """Either format, told by its content. `host_of_node` renumbers the nodes of an HPCC file."""
    rows = _rows(path)
    line, (first, *_) = rows[0]
    if first in _HEADERS or "->" in first:
        return _Matrix(path, fabric, start_unit).read(rows)
    if _NUMBER.fullmatch(first):
        return TrafficFile(_hpcc_flows(path, rows, fabric.hosts, start_unit or "s", host_of_node))
    raise ConfigError(
        f"{path}:{line}: expected 'Nodes N' of an htsim matrix, or the count of an HPCC flow file"
    )


def read_cdf(path: StrPath) -> Sizes:
    """Rows of a size in bytes and a cumulative percentage, or a cumulative share that ends at 1."""
    points: list[tuple[int, float]] = []

    def add(words: list[str]) -> None:
        if len(words) != 2:
            raise ConfigError("expected a size in bytes and a cumulative percentage")
        share = _number("the percentage", words[1].removesuffix("%"))
        size = round(_number("the size", words[0]))
        if size > LARGEST_SIZE or share > 100:
            raise ConfigError("sizes go up to 2^56 bytes, and percentages up to 100")
        points.append((size, float(share)))
        Sizes.check_step(points[-2:][0], points[-1])

    rows = _rows(path)
    _each(path, rows, add)
    line, (_, written) = rows[-1]
    whole = points[-1][1]
    if whole != 100 and (whole != 1 or "%" in written):
        raise ConfigError(f"{path}:{line}: the last percentage must be 100, not {written}")
    return Sizes(tuple((size, share / whole) for size, share in points))


def _hpcc_flows(
    path: StrPath, rows: list[Row], hosts: int, unit: str, host_of_node: Mapping[int, int] | None
) -> Flows:
    flows: list[tuple[int, int, int, int]] = []

    def host(word: str) -> int:
        node = _whole("a host", word)
        if host_of_node is not None and node not in host_of_node:
            raise ConfigError(f"node {node} is not a host of the topology")
        return node if host_of_node is None else host_of_node[node]

    def add(words: list[str]) -> None:
        if len(words) not in (5, 6):  # ConWeave's have no port
            raise ConfigError("expected source, destination, priority, port, bytes and start")
        if len(words) != len(rows[1][1]):
            raise ConfigError(f"{len(words)} values, where the first flow has {len(rows[1][1])}")
        flow = host(words[0]), host(words[1]), _whole("the size", words[-2])
        check_flow(*flow, hosts)
        flows.append((*flow, _start(words[-1], unit)))

    line, header = rows[0]
    if len(header) != 1 or not header[0].isdecimal() or not header[0].strip("0"):
        raise ConfigError(f"{path}:{line}: an HPCC flow file begins with its number of flows")
    count = int(header[0][:30])
    # HPCC's own samples go on after the flows that they count, with more rows and with prose.
    found = sum(bool(_NUMBER.fullmatch(words[0])) for _, words in rows[1:])
    _each(path, rows[1 : 1 + min(count, found)], add)
    if found < count:
        raise ConfigError(f"{path}:{line}: declares {count} flows, but holds {found}")
    if found > count:
        _log.warning(f"{path}:{line}: declares {count} flows; ignoring {found - count} more rows")
    return make_flows(*np.array(flows).T)


@dataclass(slots=True)
class _Flow:
    line: int
    source: int
    destination: int
    size: int
    start: int
    id: int | None
    message: bool
    trigger: int | None
    signals: list[tuple[int, bool]]


class _Matrix:
    """A ``.cm`` or ``.tm`` file."""

    def __init__(self, path: StrPath, fabric: Fabric, start_unit: str | None) -> None:
        self._path = path
        self._fabric = fabric
        self._start_unit = start_unit
        self._line = 0
        self._declared: dict[str, tuple[int, int]] = {}  # a count and its line
        self._flows: list[_Flow] = []
        self._triggers: dict[int, int] = {}  # by id, as in `Flows.trigger_count`
        self._faults: list[Fault] = []

    def read(self, rows: list[Row]) -> TrafficFile:
        try:
            for self._line, words in rows:
                self._add(words)
            self._check_counts()
            flows = self._assemble()
        except ConfigError as error:
            raise ConfigError(f"{self._path}:{self._line}: {error}") from None
        check_dependencies(flows, lambda flow: f"{self._path}:{self._flows[flow].line}")
        late = next((flow for flow in self._flows if flow.start >= SECOND), None)
        if late and self._start_unit is None:
            _log.warning(
                f"{self._path}:{late.line}: this flow starts after {late.start / SECOND:,.0f} s, "
                "as start is read in microseconds; if it is in picoseconds, give --start-unit ps"
            )
        return TrafficFile(flows, tuple(self._faults))

    def _add(self, words: list[str]) -> None:
        first, *rest = words
        if "->" in first:
            self._add_flow(first, _pairs(rest, _FLOW_KEYS, bare=["msg"]))
        elif first == "trigger":
            self._add_trigger(_pairs(rest, ("id", "count", *_TRIGGER_KINDS), bare=_TRIGGER_KINDS))
        elif first == "failure":
            self._add_failure(_pairs(rest, ("id", *_FAILURE_KEYS)))
        elif first in _HEADERS:
            if first in self._declared:
                raise ConfigError(f"{first.title()} is already on line {self._declared[first][1]}")
            self._declared[first] = _whole(first.title(), " ".join(rest)), self._line
        elif first in ("tiers", "podsize"):
            raise ConfigError("this is a topology, not traffic")
        else:
            near = suggest(first, (*map(str.title, _HEADERS), "trigger", "failure"))
            raise ConfigError(f"expected a flow such as 0->1, not {first!r:.40}{near}")

    def _add_flow(self, ends: str, values: dict[str, str]) -> None:
        source, destination = (_whole("a host", end) for end in ends.split("->", 1))
        if "size" not in values:
            raise ConfigError("a flow needs a size")
        if ("start" in values) == ("trigger" in values):
            raise ConfigError("a flow needs either a start or a trigger")
        start = _start(values.pop("start", "0"), self._start_unit or "us")
        numbers = {key: _whole(key, value or "0") for key, value in values.items()}
        check_flow(source, destination, numbers["size"], self._fabric.hosts)
        if numbers.get("id") == 0:
            raise ConfigError("ids begin at 1")
        self._flows.append(
            _Flow(
                self._line,
                source,
                destination,
                numbers["size"],
                start,
                id=numbers.get("id"),
                message="msg" in numbers,
                trigger=numbers.get("trigger"),
                signals=[(numbers[key], _SIGNALS[key]) for key in _SIGNALS if key in numbers],
            )
        )

    def _add_trigger(self, values: dict[str, str]) -> None:
        kinds = [kind for kind in _TRIGGER_KINDS if kind in values]
        if "id" not in values or len(kinds) != 1 or ("count" in values) != (kinds == ["barrier"]):
            raise ConfigError("expected 'trigger id N' and oneshot, multishot or 'barrier count K'")
        trigger, count = _whole("id", values["id"]), _whole("count", values.get("count", "1"))
        if trigger in self._triggers:
            raise ConfigError(f"trigger {trigger} is defined twice")
        if not 0 < count < 2**31:
            raise ConfigError(f"a barrier cannot wait for {count} signals")
        self._triggers[trigger] = MULTISHOT if kinds == ["multishot"] else count

    def _add_failure(self, values: dict[str, str]) -> None:
        if any(key not in values for key in _FAILURE_KEYS):
            raise ConfigError("expected 'failure switch_type AGG switch_id S link_id L'")
        fabric, kind = self._fabric, values["switch_type"].upper()
        tier = {"TOR": LEAF, "AGG": SPINE}.get(kind)
        if tier is None:
            raise ConfigError(f"a failure names an uplink of a TOR or an AGG, not of {kind:.40}")
        switch, link = (
            _whole("switch_id", values["switch_id"]),
            _whole("link_id", values["link_id"]),
        )
        switches = np.flatnonzero(fabric.tier == tier)
        if switch >= len(switches):
            raise ConfigError(f"there is no {kind} switch {switch}: the fabric has {len(switches)}")
        ports = fabric.ports_of(switches[switch])
        uplinks = ports[fabric.tier[fabric.neighbour[ports]] > tier]
        if link >= len(uplinks):
            raise ConfigError(f"{kind} switch {switch} has no uplink {link}: it has {len(uplinks)}")
        ends = np.array([uplinks[link], fabric.peer[uplinks[link]]], np.int32)
        self._faults.append(Fault(kind="down", ports=ends))

    def _check_counts(self) -> None:
        self._line = 1
        for header in ("nodes", "connections"):
            if header not in self._declared:
                raise ConfigError(f"the header has no '{header.title()} N'")
        counts = len(self._flows), len(self._triggers), len(self._faults)
        for header, held in zip(_HEADERS[1:], counts, strict=True):
            count, self._line = self._declared.get(header, (0, 1))
            if count != held:
                raise ConfigError(f"declares {count} {header}, but holds {held}")
        if not self._flows:
            raise ConfigError("holds no flows")
        nodes, _ = self._declared["nodes"]
        for flow in self._flows:
            if (host := max(flow.source, flow.destination)) >= nodes:
                self._line = flow.line
                raise ConfigError(f"host {host} is outside the {nodes} nodes of the header")

    def _assemble(self) -> Flows:
        index = {trigger: n for n, trigger in enumerate(self._triggers)}

        def defined(trigger: int) -> int:
            if trigger not in index:
                raise ConfigError(f"trigger {trigger} is never defined")
            return index[trigger]

        shared = {flow.id for flow in self._flows if flow.message and flow.id}
        first_with_id: dict[int | None, int] = {}
        messages: Counter[int | None] = Counter()
        connections, triggers, names = [], [], []
        signals: list[Signal] = []
        for n, flow in enumerate(self._flows):
            self._line = flow.line
            triggers.append(-1 if flow.trigger is None else defined(flow.trigger))
            signals += [(n, defined(trigger), on_arrival) for trigger, on_arrival in flow.signals]
            if flow.id not in shared:
                connections.append(n)
                names.append(str(flow.id or n + 1))
                continue
            connections.append(first_with_id.setdefault(flow.id, n))
            messages[flow.id] += 1
            names.append(f"{flow.id}/{messages[flow.id]}")
            first = self._flows[connections[-1]]
            if (first.source, first.destination) != (flow.source, flow.destination):
                raise ConfigError(f"connection {flow.id} joins other hosts on line {first.line}")
        return make_flows(
            *np.array([(f.source, f.destination, f.size, f.start) for f in self._flows]).T,
            connection=connections,
            trigger=triggers,
            trigger_count=list(self._triggers.values()),
            signals=signals,
            names=names,
        )


def _rows(path: StrPath) -> list[Row]:
    """The words of each line that has any, in lower case and without comments."""
    return [
        (row.line, _ARROW.sub("->", " ".join(row.words).lower()).split())
        for row in split_rows(path)
    ]


def _each(path: StrPath, rows: list[Row], add: Callable[[list[str]], None]) -> None:
    for line, words in rows:
        try:
            add(words)
        except ConfigError as error:
            raise ConfigError(f"{path}:{line}: {error}") from None


def _pairs(words: list[str], keys: Collection[str], bare: Collection[str] = ()) -> dict[str, str]:
    """Keywords with their values. Those in `bare` may go without."""
    values: dict[str, str] = {}
    rest = words[::-1]
    while rest:
        key = rest.pop()
        if key not in keys:
            raise ConfigError(f"unknown keyword {key!r:.40}{suggest(key, keys)}")
        if key in values:
            raise ConfigError(f"{key} is given twice")
        if rest and (rest[-1].isdecimal() if key in bare else rest[-1] not in keys):
            values[key] = rest.pop()
        elif key in bare:
            values[key] = ""
        else:
            raise ConfigError(f"{key} needs a value")
    return values


def _number(what: str, word: str) -> int | Fraction:
    if word.isdecimal() and len(word) < 30:
        return int(word)
    if not _NUMBER.fullmatch(word):
        raise ConfigError(f"{what} must be a plain number, 0 or more, not {word!r:.40}")
    return Fraction(word)


def _whole(what: str, word: str) -> int:
    number = _number(what, word)
    if number.denominator != 1:
        raise ConfigError(f"{what} must be a whole number, not {word}")
    return int(number)


def _start(word: str, unit: str) -> int:
    start = round(_number("start", word) * START_UNITS[unit])
    if start > LATEST_TIME:
        raise ConfigError(
            f"a start of {word} {unit} is more than {LATEST_TIME // SECOND:,} s away: "
            "if it is in another unit, give --start-unit"
        )
    return start
