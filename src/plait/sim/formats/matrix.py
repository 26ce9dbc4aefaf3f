"""htsim's connection matrix, a ``.cm`` or ``.tm`` file: flows, triggers and failed links."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from plait.errors import ConfigError
from plait.fabric.formats.rows import Row, peek, quote
from plait.fabric.graph import LEAF, SPINE, Fabric
from plait.fabric.limits import MOST_FAULTS, MOST_FLOWS, MOST_HOSTS
from plait.sim.flows import LARGEST_SIZE, Signal, check_dependencies, check_flow, make_flows
from plait.sim.formats.starts import start_ps
from plait.sim.model import MULTISHOT, SECOND, Fault, Flows
from plait.text import suggest

_ARROW = re.compile(" ?-> ?")
# Each with the most that it may declare.
_HEADERS = {
    "nodes": MOST_HOSTS,
    "connections": MOST_FLOWS,
    "triggers": MOST_FLOWS,
    "failures": MOST_FAULTS,
}
_SIGNALS = {"send_done_trigger": False, "recv_done_trigger": True}
_FLOW_KEYS = ("id", "size", "start", "trigger", "prio", "msg", *_SIGNALS)
_TRIGGER_KINDS = ("oneshot", "multishot", "barrier")
_FAILURE_KEYS = ("switch_type", "switch_id", "link_id")

_LARGEST_ID = 2**64 - 1
_MOST_UNDECLARED = 50_000  # rows that are still read, so that the error can give the true count

_log = logging.getLogger("plait")


class _Flow(NamedTuple):
    source: int
    destination: int
    size: int
    start: int
    line: int
    id: int | None
    message: bool
    trigger: int | None
    signals: tuple[tuple[int, bool], ...]


def begins_a_matrix(row: Row) -> bool:
    first = _words(row)[0]
    return first in _HEADERS or "->" in first


def parse_matrix(
    rows: Iterator[Row], fabric: Fabric, start_unit: str | None
) -> tuple[Flows, tuple[Fault, ...]]:
    first, rows = peek(rows)
    matrix = _Matrix(first, fabric, start_unit)
    for row in rows:
        matrix.add(row)
    return matrix.finish()


class _Matrix:
    def __init__(self, top: Row, fabric: Fabric, start_unit: str | None) -> None:
        self._top = top
        self._fabric = fabric
        self._start_unit = start_unit
        self._declared: dict[str, tuple[int, Row]] = {}
        self._held: Counter[str] = Counter()
        self._flows: list[_Flow] = []
        self._triggers: dict[int, int] = {}  # by id, as in `Flows.trigger_count`
        self._faults: list[Fault] = []
        self._switches = {
            "TOR": np.flatnonzero(fabric.tier == LEAF),
            "AGG": np.flatnonzero(fabric.tier == SPINE),
        }

    def add(self, row: Row) -> None:
        first, *rest = _words(row)
        if "->" in first:
            self._count("connections")
            self._add_flow(row, first, _pairs(row, rest, _FLOW_KEYS, bare=["msg"]))
        elif first == "trigger":
            self._count("triggers")
            keys = ("id", "count", *_TRIGGER_KINDS)
            self._add_trigger(row, _pairs(row, rest, keys, bare=_TRIGGER_KINDS))
        elif first == "failure":
            self._count("failures")
            self._add_failure(row, _pairs(row, rest, ("id", *_FAILURE_KEYS)))
        elif first in self._declared:
            raise row.error(f"{first.title()} is already on line {self._declared[first][1].line}")
        elif first in _HEADERS:
            count = row.integer(" ".join(rest), first.title(), most=_HEADERS[first])
            self._declared[first] = count, row
        elif first in ("tiers", "podsize"):
            raise row.error("this is a topology, not traffic")
        else:
            near = suggest(first, (*map(str.title, _HEADERS), "trigger", "failure"))
            raise row.error(f"expected a flow such as 0->1, not {quote(first)}{near}")

    def finish(self) -> tuple[Flows, tuple[Fault, ...]]:
        self._check_counts()
        flows = self._assemble()
        check_dependencies(flows, lambda flow: self._place(self._flows[flow]))
        late = next((flow for flow in self._flows if flow.start >= SECOND), None)
        if late and self._start_unit is None:
            _log.warning(
                f"{self._place(late)}: this flow starts after {late.start / SECOND:,.0f} s, "
                "as start is read in microseconds; if it is in picoseconds, give --start-unit ps"
            )
        return flows, tuple(self._faults)

    def _place(self, flow: _Flow) -> str:
        return f"{self._top.path}:{flow.line}"

    def _error(self, flow: _Flow, cause: str) -> ConfigError:
        return ConfigError(f"{self._place(flow)}: {cause}")

    def _declaration(self, header: str) -> tuple[int, Row]:
        return self._declared.get(header) or (0, self._top)

    def _count(self, header: str) -> None:
        self._held[header] += 1
        count, row = self._declaration(header)
        if self._held[header] > count + _MOST_UNDECLARED:
            raise row.error(f"declares {count} {header}, but holds far more")

    def _add_flow(self, row: Row, ends: str, values: dict[str, str]) -> None:
        source, destination = (row.integer(end, "a host") for end in ends.split("->", 1))
        if "size" not in values:
            raise row.error("a flow needs a size")
        if ("start" in values) == ("trigger" in values):
            raise row.error("a flow needs either a start or a trigger")
        start = start_ps(row, values.pop("start", "0"), self._start_unit or "us")
        size = row.integer(values.pop("size"), "size", 1, LARGEST_SIZE)
        ids = {key: row.integer(word or "0", key, most=_LARGEST_ID) for key, word in values.items()}
        row.call(check_flow, source, destination, size, self._fabric.hosts)
        if ids.get("id") == 0:
            raise row.error("ids begin at 1")
        self._flows.append(
            _Flow(
                source,
                destination,
                size,
                start,
                row.line,
                id=ids.get("id"),
                message="msg" in ids,
                trigger=ids.get("trigger"),
                signals=tuple((ids[key], _SIGNALS[key]) for key in _SIGNALS if key in ids),
            )
        )

    def _add_trigger(self, row: Row, values: dict[str, str]) -> None:
        kinds = [kind for kind in _TRIGGER_KINDS if kind in values]
        if "id" not in values or len(kinds) != 1 or ("count" in values) != (kinds == ["barrier"]):
            raise row.error("expected 'trigger id N' and oneshot, multishot or 'barrier count K'")
        trigger = row.integer(values["id"], "id", most=_LARGEST_ID)
        if trigger in self._triggers:
            raise row.error(f"trigger {trigger} is defined twice")
        count = row.integer(values.get("count", "1"), "a barrier's count", 1)
        self._triggers[trigger] = MULTISHOT if kinds == ["multishot"] else count

    def _add_failure(self, row: Row, values: dict[str, str]) -> None:
        if any(key not in values for key in _FAILURE_KEYS):
            raise row.error("expected 'failure switch_type AGG switch_id S link_id L'")
        fabric, kind = self._fabric, values["switch_type"].upper()
        if (switches := self._switches.get(kind)) is None:
            raise row.error(f"a failure names an uplink of a TOR or an AGG, not of {kind:.40}")
        switch, link = (row.integer(values[key], key) for key in ("switch_id", "link_id"))
        if switch >= len(switches):
            raise row.error(f"there is no {kind} switch {switch}: the fabric has {len(switches)}")
        ports = fabric.ports_of(switches[switch])
        uplinks = ports[fabric.tier[fabric.neighbour[ports]] > fabric.tier[switches[switch]]]
        if link >= len(uplinks):
            raise row.error(f"{kind} switch {switch} has no uplink {link}: it has {len(uplinks)}")
        ends = np.array([uplinks[link], fabric.peer[uplinks[link]]], np.int32)
        self._faults.append(Fault(kind="down", ports=ends))

    def _check_counts(self) -> None:
        for header in ("nodes", "connections"):
            if header not in self._declared:
                raise self._top.error(f"the header has no '{header.title()} N'")
        for header in ("connections", "triggers", "failures"):
            count, row = self._declaration(header)
            if count != self._held[header]:
                raise row.error(f"declares {count} {header}, but holds {self._held[header]}")
        if not self._flows:
            raise self._declared["connections"][1].error("holds no flows")
        nodes, _ = self._declared["nodes"]
        for flow in self._flows:
            if (host := max(flow.source, flow.destination)) >= nodes:
                raise self._error(flow, f"host {host} is outside the {nodes} nodes of the header")

    def _assemble(self) -> Flows:
        index = {trigger: n for n, trigger in enumerate(self._triggers)}

        def defined(trigger: int, flow: _Flow) -> int:
            if trigger not in index:
                raise self._error(flow, f"trigger {trigger} is never defined")
            return index[trigger]

        shared = {flow.id for flow in self._flows if flow.message and flow.id}
        first_with_id: dict[int | None, int] = {}
        messages: Counter[int | None] = Counter()
        connections, triggers, names = [], [], []
        signals: list[Signal] = []
        for n, flow in enumerate(self._flows):
            triggers.append(-1 if flow.trigger is None else defined(flow.trigger, flow))
            signals += [(n, defined(each, flow), on_arrival) for each, on_arrival in flow.signals]
            if flow.id not in shared:
                connections.append(n)
                names.append(str(flow.id or n + 1))
                continue
            connections.append(first_with_id.setdefault(flow.id, n))
            messages[flow.id] += 1
            names.append(f"{flow.id}/{messages[flow.id]}")
            first = self._flows[connections[-1]]
            if (first.source, first.destination) != (flow.source, flow.destination):
                raise self._error(
                    flow, f"connection {flow.id} joins other hosts on line {first.line}"
                )
        return make_flows(
            *np.array([(f.source, f.destination, f.size, f.start) for f in self._flows]).T,
            connection=connections,
            trigger=triggers,
            trigger_count=list(self._triggers.values()),
            signals=signals,
            names=names,
        )


def _words(row: Row) -> list[str]:
    """In lower case, and with the ends of a flow as one word."""
    return _ARROW.sub("->", " ".join(row.words).lower()).split()


def _pairs(
    row: Row, words: list[str], keys: Collection[str], bare: Collection[str] = ()
) -> dict[str, str]:
    """Keywords with their values. Those in `bare` may go without."""
    values: dict[str, str] = {}
    rest = words[::-1]
    while rest:
        key = rest.pop()
        if key not in keys:
            raise row.error(f"unknown keyword {quote(key)}{suggest(key, keys)}")
        if key in values:
            raise row.error(f"{key} is given twice")
        if rest and (rest[-1].isdecimal() if key in bare else rest[-1] not in keys):
            values[key] = rest.pop()
        elif key in bare:
            values[key] = ""
        else:
            raise row.error(f"{key} needs a value")
    return values
