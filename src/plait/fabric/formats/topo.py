"""htsim's ``.topo``: a fat tree, described tier by tier."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import pairwise

import numpy as np

from plait.errors import ConfigError
from plait.fabric.builders import clos
from plait.fabric.formats.rows import Row, peek, quote, read_rows
from plait.fabric.graph import Fabric
from plait.fabric.limits import LARGEST_INDEX, MOST_HOSTS
from plait.text import StrPath, suggest
from plait.units import parse_rate

# Each key with its least value.
_HEADER_KEYS = {"Nodes": 1, "Tiers": 2, "Podsize": 1}
_TIER_KEYS = {
    "Downlink_speed_Gbps": 1,
    "Downlink_Latency_ns": 0,
    "Switch_Latency_ns": 0,
    "Radix_Down": 1,
    "Radix_Up": 1,
    "Oversubscribed": 1,
    "Bundle": 1,
    "Queue_Up": 0,  # htsim_uec overwrites both queue sizes, so they have no effect here either
    "Queue_Down": 0,
}
_DEFAULTS = {"Switch_Latency_ns": 0, "Oversubscribed": 1, "Bundle": 1}
_SPELLINGS = {key.casefold(): key for key in ("Tier", *_HEADER_KEYS, *_TIER_KEYS)}


@dataclass
class _Block:
    """The header, or one tier."""

    name: str
    start: Row
    values: dict[str, int] = field(default_factory=dict)
    rows: dict[str, Row] = field(default_factory=dict)

    def __getitem__(self, key: str) -> int:
        value = self.values.get(key, _DEFAULTS.get(key))
        if value is None:
            raise self.start.error(f"{self.name} has no {key}")
        return value

    def add(self, key: str, row: Row, least: int) -> None:
        if key in self.rows:
            raise row.error(f"{key} was already set on line {self.rows[key].line}")
        word = row.words[1]
        if key == "Downlink_speed_Gbps" and word[-1].isalpha():
            row.call(parse_rate, word)  # which tells if the unit is ambiguous, too
        most = MOST_HOSTS if key == "Nodes" else LARGEST_INDEX
        self.values[key] = row.integer(word, key, least, most)
        self.rows[key] = row

    def error(self, key: str, cause: str) -> ConfigError:
        return self.rows.get(key, self.start).error(f"{key} is {self[key]}, but {cause}")


def read_topo(path: StrPath) -> Fabric:
    """The fabric of a ``.topo`` file, with htsim's wiring and its numbers for every node."""
    return parse_topo(read_rows(path))


def parse_topo(rows: Iterator[Row]) -> Fabric:
    header, tiers = _read_blocks(rows)
    _check_counts(header, tiers)
    _check_oversubscription(tiers)
    leaf, spine, top = tiers[0], tiers[1], tiers[-1]
    speeds = [tier["Downlink_speed_Gbps"] * 10**9 for tier in tiers]
    link_ps = np.array([tier["Downlink_Latency_ns"] * 1000 for tier in tiers])
    switch_ps = np.array([0] + [tier["Switch_Latency_ns"] * 1000 for tier in tiers])
    try:
        fabric = clos(
            hosts=header["Nodes"],
            tiers=len(tiers),
            hosts_per_leaf=leaf["Radix_Down"],
            leaves_per_pod=header["Podsize"] // leaf["Radix_Down"] if len(tiers) == 3 else None,
            nic_bps=speeds[0],
            fabric_bps=speeds[1],
            core_bps=speeds[-1],
            oversubscription=leaf["Oversubscribed"],
            core_oversubscription=spine["Oversubscribed"],
            parallel_links=spine["Bundle"],
            core_parallel_links=top["Bundle"],
        )
    except ConfigError as error:
        raise header.rows["Nodes"].error(str(error)) from None
    lower_end = np.minimum(fabric.tier[fabric.owner], fabric.tier[fabric.neighbour])
    return replace(fabric, delay_ps=link_ps[lower_end], latency_ps=switch_ps[fabric.tier])


def _read_blocks(rows: Iterator[Row]) -> tuple[_Block, list[_Block]]:
    first, rows = peek(rows)
    header = block = _Block("the header", first)
    tiers: dict[int, _Block] = {}
    for row in rows:
        word = row.words[0]
        key = _SPELLINGS.get(word.casefold())
        if key is None:
            raise row.error(f"unknown key {quote(word)}{suggest(word, _SPELLINGS.values())}")
        if len(row.words) != 2:
            raise row.error(f"expected {key} and one number, not {row.quoted()}")
        if key in _HEADER_KEYS:
            header.add(key, row, _HEADER_KEYS[key])
        elif key == "Tier":
            number = row.integer(row.words[1], key, most=2)
            if number in tiers:
                raise row.error(f"tier {number} already began on line {tiers[number].start.line}")
            block = tiers[number] = _Block(f"tier {number}", row)
        elif block is header:
            raise row.error(f"{key} must come after a line like 'Tier 0'")
        else:
            block.add(key, row, _TIER_KEYS[key])

    count = header["Tiers"]
    if count > 3:
        raise header.error("Tiers", "a fat tree has 2 or 3")
    for number in range(count):
        if number not in tiers:
            raise header.error("Tiers", f"there is no 'Tier {number}'")
    if count in tiers:
        raise tiers[count].start.error(f"there is no tier {count}, since Tiers is {count}")
    return header, [tiers[number] for number in range(count)]


def _check_counts(header: _Block, tiers: list[_Block]) -> None:
    nodes, pod, leaf = header["Nodes"], header["Podsize"], tiers[0]
    if len(tiers) == 2 and pod != nodes:
        raise header.error("Podsize", f"two tiers make one pod of all {nodes} nodes")
    if nodes % pod:
        raise header.error("Podsize", f"{nodes} nodes do not make whole pods of that size")
    if pod % leaf["Radix_Down"]:
        raise leaf.error("Radix_Down", f"a pod of {pod} does not make whole leaves of that size")
    if leaf["Bundle"] != 1:
        raise leaf.error("Bundle", "a host has only one link")
    below = [(pod // leaf["Radix_Down"], "leaves in a pod"), (nodes // pod, "pods")]
    for lower, tier, (count, what) in zip(tiers, tiers[1:], below, strict=False):
        bundle = tier["Bundle"]
        if tier["Radix_Down"] != count * bundle:
            raise tier.error(
                "Radix_Down", f"{count} {what} with Bundle {bundle} need {count * bundle}"
            )
        if lower["Radix_Up"] % bundle:
            raise lower.error("Radix_Up", f"it must be a multiple of Bundle {bundle} above it")


def _check_oversubscription(tiers: list[_Block]) -> None:
    for tier, above in pairwise(tiers):
        down = tier["Radix_Down"] * tier["Downlink_speed_Gbps"]
        up = tier["Radix_Up"] * above["Downlink_speed_Gbps"]
        if down != up * tier["Oversubscribed"]:
            ratio = Fraction(down, up)
            raise tier.error(
                "Oversubscribed",
                f"a switch of {tier.name} has {down} Gb/s down and {up} Gb/s up, "
                f"which is {ratio.numerator}:{ratio.denominator}",
            )
