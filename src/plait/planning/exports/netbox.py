"""NetBox's bulk import files, numbered so that each refers only to earlier ones."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from plait.fabric.graph import LEAF
from plait.folders import text_cell
from plait.planning.exports.folder import Folder
from plait.planning.exports.ports import Ports, labels, pieces, shown
from plait.planning.hardware import ROLES
from plait.planning.plans import TODAY

if TYPE_CHECKING:
    from plait.planning.plans import Plan

_RACK = ("site", "name", "status", "width", "u_height")
_DEVICE = (
    "name", "role", "manufacturer", "device_type", "site", "status", "rack", "position", "face"
)  # fmt: skip
_LONGEST_NAME = 100
_TALLEST_RACK = 100
_COLOURS = ("607d8b", "4caf50", "2196f3", "9c27b0")  # by role
_CABLES = ("dac-passive", "aoc", "mmf-om4", "smf-os2", "smf-os2")  # by medium
_INFINIBAND = {100: "edr", 200: "hdr", 400: "ndr", 800: "xdr"}
_CAGES = {"osfp": (400, 800), "qsfpdd": (200, 400, 800), "qsfp112": (400,), "qsfp56": (200,)}


def write(folder: Folder, plan: Plan, ports: Ports) -> None:
    site, roles = _name(plan.cluster.name), ROLES[: ports.tiers + 1]
    folder.csv("netbox/1-sites.csv", ("name", "slug", "status"), [(site, slug(site), "active")])
    folder.csv("netbox/2-racks.csv", _RACK, _racks(plan, site))
    rows = zip(roles, roles, _COLOURS, strict=False)
    folder.csv("netbox/3-device-roles.csv", ("name", "slug", "color"), rows)

    types = dict.fromkeys(_device_types(plan)[: len(roles)])
    makers = dict.fromkeys(maker for maker, _, _ in types)
    folder.csv("netbox/4-manufacturers.csv", ("name", "slug"), _with_slugs(makers))
    slugs = dict(_with_slugs(dict.fromkeys(model for _, model, _ in types)))
    folder.csv(
        "netbox/5-device-types.csv",
        ("manufacturer", "model", "slug", "u_height"),
        ((maker, model, slugs[model], units) for maker, model, units in types),
    )

    folder.csv("netbox/6-devices.csv", _DEVICE, _devices(plan, site))
    folder.columns("netbox/7-interfaces.csv", _interfaces(plan, ports))
    links = pieces(np.arange(len(plan.hardware.lower)))
    folder.columns("netbox/8-cables.csv", (_cables(plan, ports, site, each) for each in links))


def slug(name: str) -> str:
    """In a-z, 0-9 and hyphens. A name with none of those gets a digest."""
    return "-".join(re.findall("[a-z0-9]+", name.lower()))[:60].strip("-") or _digest(name)


def _with_slugs(names: Iterable[str]) -> list[tuple[str, str]]:
    taken: dict[str, str] = {}
    for name in names:
        taken[f"{slug(name)}-{_digest(name)}" if slug(name) in taken else slug(name)] = name
    return [(name, each) for each, name in taken.items()]


def _digest(name: str) -> str:
    return xxhash.xxh32_hexdigest(name.encode())


def _name(text: str) -> str:
    text = text_cell(text)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 9]} {_digest(text)}"


def _status(installed: bool) -> str:
    return "active" if installed else "planned"


def _racks(plan: Plan, site: str) -> Iterator[tuple[Any, ...]]:
    hall, height = plan.hall, min(plan.cluster.racks.units, _TALLEST_RACK)
    in_use = set(hall.rack[plan.hardware.stage == TODAY].tolist())
    for rack in range(hall.count):
        yield site, hall.rack_name(rack), _status(rack in in_use), 19, height


def _devices(plan: Plan, site: str) -> Iterator[tuple[Any, ...]]:
    """They get no position in a rack that is taller than NetBox allows."""
    hardware, hall, types = plan.hardware, plan.hall, _device_types(plan)
    columns = (each.tolist() for each in (hardware.tier, hardware.stage, hall.rack, hall.position))
    for name, tier, stage, rack, position in zip(hardware.names, *columns, strict=True):
        (maker, model, _), status = types[tier], _status(stage == TODAY)
        place = (position, "front") if plan.cluster.racks.units <= _TALLEST_RACK else ("", "")
        yield name, ROLES[tier], maker, model, site, status, hall.rack_name(rack), *place


def _device_types(plan: Plan) -> list[tuple[str, str, int]]:
    """For each role: its maker, model and height."""
    server = f"{plan.cluster.gpus_per_node}-GPU server"
    return [("Generic", server, plan.cluster.racks.server_units)] + [
        (_name(each.part.get("maker") or "Generic"), _name(each.part.name), each.rack_units)
        for each in plan.design.switches
    ]


def _interfaces(plan: Plan, ports: Ports) -> Iterator[dict[str, Any]]:
    """One for each logical port, since an interface takes one cable."""
    hardware, design = plan.hardware, plan.design
    parts = [design.nics.part, *(switch.part for switch in design.switches)]
    for below in range(ports.tiers):
        links = hardware.links_of(below)
        bps = int(plan.fabric.rate_bps[hardware.lower[links[0]]])
        for tier, ends in ((below, hardware.lower), (below + LEAF, hardware.upper)):
            kind = _interface_type(plan, bps // 10**9, parts[tier].get("cage_type"))
            for some in pieces(np.sort(ends[links])):
                yield dict(zip(("device", "name"), ports.ends(some), strict=True)) | {
                    "type": repeat(kind),
                    "speed": repeat(bps // 1000),
                    "mtu": repeat(plan.settings.mtu if plan.settings else ""),
                }


def _interface_type(plan: Plan, gbps: int, cage: str | None) -> str:
    if not plan.settings:
        return f"infiniband-{_INFINIBAND[gbps]}" if gbps in _INFINIBAND else "other"
    cage = (cage or "").lower().replace("-", "")
    return f"{gbps}gbase-x-{cage}" if gbps in _CAGES.get(cage, ()) else "other"


def _cables(plan: Plan, ports: Ports, site: str, links: NDArray[np.integer]) -> dict[str, Any]:
    hardware, cabling = plan.hardware, plan.cabling
    table: dict[str, Any] = {}
    for side, ends in (("side_a", hardware.lower), ("side_b", hardware.upper)):
        table[f"{side}_site"], table[f"{side}_type"] = repeat(site), repeat("dcim.interface")
        table[f"{side}_device"], table[f"{side}_name"] = ports.ends(ends[links])
    later = hardware.link_stage[links] > TODAY
    return table | {
        "type": labels(_CABLES)[cabling.medium[links]].tolist(),
        "status": labels(("connected", "planned"))[later.astype(int)].tolist(),
        "label": (links + 1).tolist(),
        "length": shown(cabling.metres[links]),
        "length_unit": repeat("m"),
    }
