"""The topology file of HPCC's ns-3 simulator: three counts, the switches, then the links."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait.errors import ConfigError
from plait.fabric.formats.rows import Row, quote, rows
from plait.fabric.graph import Fabric
from plait.fabric.irregular import LinkError, from_links
from plait.fabric.wiring import number_ports
from plait.text import StrPath
from plait.units import parse_picoseconds, parse_rate


class HpccTopology(NamedTuple):
    fabric: Fabric
    hosts: dict[int, int]
    """From the file's node ids, which hosts share with switches, to hosts."""
    loss: NDArray[np.float64]
    """For each port: the share of its packets that are lost."""


def read_hpcc_topology(path: StrPath) -> HpccTopology:
    """What follows the counted links is ignored: HPCC's own samples keep spare rows there."""
    lines = rows(path)
    header = next(lines)
    if len(header.words) != 3:
        raise header.error(
            f"expected the counts of nodes, switches and links, not {header.quoted()}"
        )
    nodes = header.integer(0, "the count of nodes", 2)
    switch_count = header.integer(1, "the count of switches", 1, nodes - 1)
    link_count = header.integer(2, "the count of links", 1)
    switches = _read_switches(header, lines, switch_count, nodes)

    link_rows = list(islice(lines, link_count))
    links = [_link(row, nodes) for row in link_rows]
    if len(links) < link_count:
        raise header.error(f"this counts {link_count} links, but the file has {len(links)}")
    linked = {end for link in links for end in link[:2]}
    if len(linked) < nodes:
        lonely = next(id_ for id_ in range(nodes) if id_ not in linked)
        raise header.error(
            f"this counts {nodes} nodes and {link_count} links, but none reaches node {lonely}"
        )
    hosts = [id_ for id_ in range(nodes) if id_ not in switches]
    ordered = sorted(switches)
    try:
        fabric = from_links(links, hosts=hosts, switches=ordered)
    except LinkError as error:
        raise link_rows[error.index].error(error.cause) from None
    except ConfigError as error:
        raise header.error(str(error)) from None

    node_of_id = np.argsort(hosts + ordered)
    end_of_port, _ = number_ports(node_of_id[[end for link in links for end in link[:2]]])
    loss = np.array([row.parsed(4, _parse_error_rate) for row in link_rows])
    return HpccTopology(
        fabric, {id_: host for host, id_ in enumerate(hosts)}, loss[end_of_port // 2]
    )


def _read_switches(header: Row, lines: Iterator[Row], count: int, nodes: int) -> set[int]:
    switches: set[int] = set()
    while len(switches) < count:
        row = next(lines, None)
        if row is None or (switches and _looks_like_a_link(row)):
            break
        for column in range(len(row.words)):
            switch = row.integer(column, "a switch", most=nodes - 1)
            if switch in switches:
                raise row.error(f"switch {switch} is listed twice")
            switches.add(switch)
    if len(switches) != count:
        raise header.error(f"this counts {count} switches, but the file lists {len(switches)}")
    return switches


def _looks_like_a_link(row: Row) -> bool:
    return len(row.words) == 5 and not row.words[2].isdecimal()


def _link(row: Row, nodes: int) -> tuple[int, int, int, int]:
    if len(row.words) != 5:
        raise row.error(f"expected a link like '0 1 100Gbps 1us 0', not {row.quoted()}")
    a, b = (row.integer(column, "a node", most=nodes - 1) for column in (0, 1))
    return a, b, row.parsed(2, parse_rate), row.parsed(3, parse_picoseconds)


def _parse_error_rate(text: str) -> float:
    try:
        if 0 <= (share := float(text)) <= 1:
            return share
    except ValueError:
        pass
    raise ConfigError(f"the error rate must be a number from 0 to 1, not {quote(text)}")
