"""Overlays for SONiC's config_db.json: one for each role, and one for each switch."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import msgspec

from plait.planning.exports.folder import Folder
from plait.planning.exports.ports import Port, Ports, Switch
from plait.planning.exports.routing import Router, Routing
from plait.planning.qos import TRIMMED_SIZE, Settings, headroom, pause_reserve
from plait.planning.values import speed

Tables = dict[str, dict[str, Any]]

_NAME = "PLAIT"  # of maps and profiles


def write(folder: Folder, routing: Routing, ports: Ports) -> None:
    settings = routing.settings
    for role, own, links in ports.roles("sonic"):
        tables = _queues(settings, own)
        if settings.lossless:
            tables |= _lossless(settings, links)
        else:
            tables |= _lossy(settings, own)
        _save(folder, f"sonic/roles/{role}.json", tables)
        cages = {port.cage: port for port in reversed(own)}  # each by its first port
        modes = {
            port.name: {"default_brkout_mode": f"{port.split}x{speed(port.bps)}"}
            for _, port in sorted(cages.items())
        }
        _save(folder, f"sonic/roles/{role}-breakout.json", {"interfaces": modes})
    for switch in ports.switches("sonic"):
        tables = _routing(routing.router(switch), switch.interfaces)
        if settings.lossless:
            tables |= _headroom(settings, switch, ports)
        _save(folder, f"sonic/switches/{switch.name}.json", tables)


def _save(folder: Folder, name: str, tables: Tables) -> None:
    filled = {title: table for title, table in tables.items() if table}
    folder.text(name, msgspec.json.format(msgspec.json.encode(filled), indent=2).decode() + "\n")


def _queues(settings: Settings, ports: list[Port]) -> Tables:
    classes, data = settings.classes.values(), settings.data.queue
    queue_of = {each.dscp: each.queue for each in classes}
    same = {str(queue): str(queue) for queue in range(8)}
    maps = dict.fromkeys(("dscp_to_tc_map", "tc_to_queue_map", "tc_to_pg_map"), _NAME)
    if settings.lossless:
        maps |= {"pfc_to_queue_map": _NAME, "pfc_enable": str(data), "pfcwd_sw_enable": str(data)}
    else:
        maps["pfc_enable"] = ""
    groups = dict.fromkeys(same, "0") | ({str(data): str(data)} if settings.lossless else {})
    return {
        "PORT": {
            port.name: {
                "speed": str(port.bps // 10**6),
                "mtu": str(settings.mtu),
                "admin_status": "up",
            }
            for port in ports
        },
        "DSCP_TO_TC_MAP": {_NAME: {str(dscp): str(queue_of.get(dscp, 0)) for dscp in range(64)}},
        "TC_TO_QUEUE_MAP": {_NAME: same},
        "TC_TO_PRIORITY_GROUP_MAP": {_NAME: groups},
        "MAP_PFC_PRIORITY_TO_QUEUE": {_NAME: same} if settings.lossless else {},
        "PORT_QOS_MAP": {port.name: maps for port in ports},
        "SCHEDULER": {
            each.name: {"type": "DWRR", "weight": str(each.weight)}
            if each.weight
            else {"type": "STRICT"}
            for each in classes
        },
        "WRED_PROFILE": {
            _NAME: {
                "ecn": "ecn_all",
                "wred_green_enable": "true",
                "green_min_threshold": str(settings.ecn_min),
                "green_max_threshold": str(settings.ecn_max),
                "green_drop_probability": "100",
            }
        },
        "QUEUE": {
            f"{port.name}|{each.queue}": {"scheduler": each.name}
            | ({"wred_profile": _NAME} if each in settings.marked(to_host=port.to_host) else {})
            for port in ports
            for each in classes
        },
    }


@cache
def _profile(bps: int, metres: float) -> str:
    return f"plait_{bps // 10**6}_{metres:g}m".replace(".", "_")


def _lossless(settings: Settings, links: list[tuple[int, float]]) -> Tables:
    profiles = {}
    for bps, metres in links:
        xon, xoff = pause_reserve(bps), int(headroom(bps, metres, settings.mtu))
        profiles[_profile(bps, metres)] = {
            "pool": "ingress_lossless_pool",
            "xon": str(xon),
            "xoff": str(xoff),
            "size": str(xon + xoff),
            "dynamic_th": "0",  # an alpha of 1
        }
    return {"BUFFER_PROFILE": profiles}


def _lossy(settings: Settings, ports: list[Port]) -> Tables:
    profile = {"pool": "egress_lossy_pool", "size": "0", "dynamic_th": str(settings.queue_alpha)}
    tables: Tables = {
        "BUFFER_PROFILE": {_NAME: profile},
        "BUFFER_QUEUE": {f"{p.name}|{settings.data.queue}": {"profile": _NAME} for p in ports},
    }
    if trimmed := settings.classes.get("trimmed"):
        profile["packet_discard_action"] = "trim"
        fields = {"size": TRIMMED_SIZE, "dscp_value": trimmed.dscp, "queue_index": trimmed.queue}
        tables["SWITCH_TRIMMING"] = {"GLOBAL": {key: str(value) for key, value in fields.items()}}
    return tables


def _headroom(settings: Settings, switch: Switch, ports: Ports) -> Tables:
    links, group = list(ports.links(switch)), settings.data.queue
    return {
        "CABLE_LENGTH": {"AZURE": {name: f"{math.ceil(metres)}m" for name, _, metres in links}},
        "BUFFER_PG": {
            f"{name}|{group}": {"profile": _profile(bps, metres)} for name, bps, metres in links
        },
    }


def _routing(router: Router, ports: list[str]) -> Tables:
    device = {"hostname": router.name}
    if router.bgp:  # which is left to frr.conf
        device |= {"bgp_asn": str(router.asn), "docker_routing_config_mode": "split-unified"}
    plain: dict[str, dict[str, str]] = {name: {} for name in ports}
    tagged = {
        name: {"vlan": str(network.vlan), "admin_status": "up"}
        | ({"vrf_name": network.vrf} if network.vrf else {})
        for name, (_, network) in router.tagged.items()
    }
    for bgp in router.bgp.values():
        for name in bgp.peers:
            (tagged if name in tagged else plain)[name]["ipv6_use_link_local_only"] = "enable"
    for name, address in router.addresses.items():
        (tagged if name in tagged else plain)[f"{name}|{address}"] = {}
    tables: Tables = {
        "DEVICE_METADATA": {"localhost": device},
        "VRF": {vrf: {} for vrf in router.bgp if vrf},
        "INTERFACE": plain,
        "VLAN_SUB_INTERFACE": tagged,
    }
    if router.sid:
        lengths = {"block_len": "32", "node_len": "16", "func_len": "16", "arg_len": "0"}
        tables |= {
            "SRV6_MY_LOCATORS": {"fabric": {"prefix": router.sid.partition("/")[0], **lengths}},
            "SRV6_MY_SIDS": {f"fabric|{router.sid}": {"action": "uN", "decap_dscp_mode": "pipe"}},
            "STATIC_ROUTE": {
                f"default|{prefix}": {"nexthop": ",".join(hops), "ifname": ",".join(hops.values())}
                for prefix, hops in router.routes.items()
            },
        }
    return tables
