"""The topology file of HPCC's ns-3 simulator: three counts, the switches, then the links."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait.errors import ConfigError
from plait.fabric.formats.rows import Row, quote, read_rows
from plait.fabric.graph import Fabric
from plait.fabric.irregular import LinkError, from_links
from plait.fabric.limits import MOST_HOSTS, MOST_LINKS, MOST_SWITCHES, require_count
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
    return parse_hpcc_topology(read_rows(path))


def parse_hpcc_topology(rows: Iterator[Row]) -> HpccTopology:
    header = next(rows)
    nodes, switch_count, link_count = _counts(header)
    switches = _read_switches(header, rows, switch_count, nodes)
    links, losses, lines = [], [], []
    for row in islice(rows, link_count):
        if len(row.words) != 5:
            raise row.error(f"expected a link like '0 1 100Gbps 1us 0', not {row.quoted()}")
        a, b = (row.integer(word, "a node", most=nodes - 1) for word in row.words[:2])
        rate_bps, delay_ps, loss = row.call(_properties, *row.words[2:])
        links.append((a, b, rate_bps, delay_ps))
        losses.append(loss)
        lines.append(row.line)
    if len(links) < link_count:
        raise header.error(f"this counts {link_count} links, but the file has {len(links)}")
    ends = [end for link in links for end in link[:2]]
    if len(linked := set(ends)) < nodes:
        lonely = next(id_ for id_ in range(nodes) if id_ not in linked)
        raise header.error(
            f"this counts {nodes} nodes and {link_count} links, but none reaches node {lonely}"
        )
    hosts = [id_ for id_ in range(nodes) if id_ not in switches]
    ordered = sorted(switches)
    try:
        fabric = from_links(links, hosts=hosts, switches=ordered)
    except LinkError as error:
        raise header._replace(line=lines[error.index]).error(error.cause) from None
    except ConfigError as error:
        raise header.error(str(error)) from None

    node_of_id = np.argsort(hosts + ordered)
    end_of_port, _ = number_ports(node_of_id[ends])
    return HpccTopology(
        fabric, {id_: host for host, id_ in enumerate(hosts)}, np.array(losses)[end_of_port // 2]
    )


def _counts(header: Row) -> tuple[int, int, int]:
    if len(header.words) != 3:
        raise header.error(
            f"expected the counts of nodes, switches and links, not {header.quoted()}"
        )
    words = header.words
    nodes = header.integer(words[0], "the count of nodes", 2, MOST_HOSTS + MOST_SWITCHES)
    switches = header.integer(words[1], "the count of switches", 1, min(nodes - 1, MOST_SWITCHES))
    header.call(require_count, "the count of hosts", nodes - switches, MOST_HOSTS)
    return nodes, switches, header.integer(words[2], "the count of links", 1, MOST_LINKS)


def _read_switches(header: Row, rows: Iterator[Row], count: int, nodes: int) -> set[int]:
    switches: set[int] = set()
    while len(switches) < count:
        row = next(rows, None)
        if row is None or (switches and _looks_like_a_link(row)):
            break
        for word in row.words:
            switch = row.integer(word, "a switch", most=nodes - 1)
            if switch in switches:
                raise row.error(f"switch {switch} is listed twice")
            switches.add(switch)
    if len(switches) != count:
        raise header.error(f"this counts {count} switches, but the file lists {len(switches)}")
    return switches


def _looks_like_a_link(row: Row) -> bool:
    return len(row.words) == 5 and not row.words[2].isdecimal()


@lru_cache(256)  # most links are alike
def _properties(rate: str, delay: str, error_rate: str) -> tuple[int, int, float]:
    return parse_rate(rate), parse_picoseconds(delay), _parse_error_rate(error_rate)


def _parse_error_rate(text: str) -> float:
    try:
        if 0 <= (share := float(text)) <= 1:
            return share
    except ValueError:
        pass
    raise ConfigError(f"the error rate must be a number from 0 to 1, not {quote(text)}")
