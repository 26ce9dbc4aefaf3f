"""The flow file of HPCC's ns-3 simulator: a count, and then a flow on each row."""

from __future__ import annotations

import logging
from array import array
from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from plait.fabric.formats.rows import Row
from plait.fabric.limits import MOST_FLOWS
from plait.sim.flows import LARGEST_SIZE, check_flow, make_flows
from plait.sim.formats.starts import start_ps
from plait.sim.model import Flows

_log = logging.getLogger("plait")


def parse_hpcc_flows(
    rows: Iterator[Row], hosts: int, start_unit: str, host_of_node: Mapping[int, int] | None
) -> Flows:
    """HPCC's own samples go on after the flows that they count, with more rows and with prose."""
    header = next(rows)
    if len(header.words) != 1:
        raise header.error("an HPCC flow file begins with its number of flows")
    count = header.integer(header.words[0], "the number of flows", 1, MOST_FLOWS)
    table, found, width = array("q"), 0, 0
    for row in islice(rows, count):
        words = row.words
        if not _is_flow(row) and not any(map(_is_flow, rows)):  # the prose has begun
            break
        if len(words) not in (5, 6):  # ConWeave's have no port
            raise row.error("expected source, destination, priority, port, bytes and start")
        if len(words) != (width := width or len(words)):
            raise row.error(f"{len(words)} values, where the first flow has {width}")
        source, destination = (_host(row, word, host_of_node) for word in words[:2])
        size = row.integer(words[-2], "the size", 1, LARGEST_SIZE)
        row.call(check_flow, source, destination, size, hosts)
        table.extend((source, destination, size, start_ps(row, words[-1], start_unit)))
        found += 1
    if found < count:
        raise header.error(f"declares {count} flows, but holds {found}")
    if spare := sum(map(_is_flow, rows)):
        _log.warning(f"{header.place}: declares {count} flows; ignoring {spare} more rows")
    return make_flows(*np.asarray(table).reshape(count, -1).T)


def _is_flow(row: Row) -> bool:
    return row.words[0][0].isdecimal()


def _host(row: Row, word: str, host_of_node: Mapping[int, int] | None) -> int:
    node = row.integer(word, "a host")
    if host_of_node is None:
        return node
    if node not in host_of_node:
        raise row.error(f"node {node} is not a host of the topology")
    return host_of_node[node]
