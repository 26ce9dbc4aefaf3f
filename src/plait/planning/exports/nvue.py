"""Patches for Cumulus Linux 5.15's NVUE: one for each role, and one for each switch."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from plait.planning.exports.folder import Folder
from plait.planning.exports.ports import Port, Ports
from plait.planning.exports.routing import Bgp, Router, Routing
from plait.planning.qos import LOSSLESS_SHARE, TRIMMED_SIZE, Settings, headroom, pause_reserve
from plait.planning.values import speed

Tree = dict[str, Any]

MOST_PATHS = 64  # in this version's schema
_GLOBAL = "default-global"  # the profile of every port that is given no other
_LAST_HOP = "last-hop"
_ON = {"state": "enabled"}
_FASTEST = 800e9


def write(folder: Folder, routing: Routing, ports: Ports) -> None:
    settings = routing.settings
    for role, own, links in ports.roles("cumulus"):
        tree = {"interface": _ports(settings, own), "qos": _qos(settings, links)}
        if trimmed := settings.classes.get("trimmed"):
            trim = {
                "size": TRIMMED_SIZE,
                "remark": {"dscp": trimmed.dscp},
                "switch-priority": trimmed.queue,
            }
            tree["system"] = {"forwarding": {"packet-trim": _ON | trim}}
        _save(folder, f"nvue/roles/{role}.yaml", tree)
    for switch in ports.switches("cumulus"):
        tree = _routing(routing.router(switch))
        if settings.lossless:
            for name, bps, metres in ports.links(switch):
                tree["interface"][name]["qos"] = {"pfc": {"profile": _profile(bps, metres)}}
        _save(folder, f"nvue/switches/{switch.name}.yaml", tree)


def _save(folder: Folder, name: str, tree: Tree) -> None:
    lines = "\n".join(_yaml(tree, "    "))
    folder.text(name, f"# For Cumulus Linux 5.15: nv config patch FILE\n- set:\n{lines}\n")


def _yaml(tree: Tree, indent: str, *, table: bool = False) -> Iterator[str]:
    """A line for each row of the long tables. A YAML library would take hours over them."""
    for key, value in tree.items():
        label = (
            f'{indent}"{key}":'
            if table or not key[0].isalpha() or ":" in key
            else f"{indent}{key}:"
        )
        if isinstance(value, dict) and value and not table:
            yield label
            yield from _yaml(value, indent + "  ", table=key in ("interface", "neighbor", "static"))
        else:
            yield f"{label} {msgspec.json.format(msgspec.json.encode(value), indent=0).decode()}"


def _ports(settings: Settings, ports: list[Port]) -> Tree:
    tree: Tree = {}
    for port in ports:
        if port.split > 1:
            tree[f"swp{port.cage + 1}"] = {
                "type": "swp",
                "link": {"breakout": {f"{port.split}x": {}}},
            }
        rate = speed(port.bps) if port.bps <= _FASTEST else "auto"
        link = {"mtu": settings.mtu, "speed": rate, "state": {"up": {}}}
        own = tree[port.name] = {"type": "swp", "link": link}
        if settings.lossless:
            own["qos"] = {"pfc-watchdog": {"state": "enable"}}
        if not settings.marked(to_host=port.to_host):
            own["qos"] = {"congestion-control": {"profile": _LAST_HOP}}
        if settings.trimming:
            eligible: Tree = {"traffic-class": {str(settings.data.queue): {}}}
            own["packet-trim"] = {"egress-eligibility": eligible}
    return tree


def _qos(settings: Settings, links: list[tuple[int, float]]) -> Tree:
    classes, data = settings.classes.values(), str(settings.data.queue)
    queue_of = {each.dscp: each.queue for each in classes}
    shares = {queue: {"mode": "dwrr", "bw-percent": 0} for queue in range(8)} | {
        each.queue: {"mode": "dwrr", "bw-percent": each.weight}
        if each.weight
        else {"mode": "strict"}
        for each in classes
    }
    marking = {
        "ecn": "enable",
        "min-threshold": settings.ecn_min,
        "max-threshold": settings.ecn_max,
        "probability": 100,
    }
    marked = [str(each.queue) for each in settings.marked(to_host=False)]
    tree: Tree = {
        "roce": _ON | {"mode": "lossless" if settings.lossless else "lossy"},
        "mapping": {
            _GLOBAL: {
                "trust": "l3",
                "dscp": {str(d): {"switch-priority": queue_of.get(d, 0)} for d in range(64)},
            }
        },
        "egress-queue-mapping": {
            _GLOBAL: {"switch-priority": {str(q): {"traffic-class": q} for q in range(8)}}
        },
        "egress-scheduler": {_GLOBAL: {"traffic-class": {str(q): s for q, s in shares.items()}}},
        "congestion-control": {_GLOBAL: {"traffic-class": dict.fromkeys(marked, marking)}},
    }
    if not settings.ecn_last_hop:
        unmarked = dict.fromkeys(marked, marking | {"ecn": "disable"})
        tree["congestion-control"][_LAST_HOP] = {"traffic-class": unmarked}
    if not settings.lossless:
        alpha = f"alpha_1_{2**-settings.queue_alpha}" if settings.queue_alpha else "alpha_1"
        buffers = {"egress-lossy-buffer": {"traffic-class": {data: {"shared-alpha": alpha}}}}
        return tree | {"advance-buffer-config": {_GLOBAL: buffers}}
    percent = round(100 * LOSSLESS_SHARE)
    return tree | {
        "traffic-pool": {
            "roce-lossless": {"memory-percent": percent},
            "default-lossy": {"memory-percent": 100 - percent},
        },
        "advance-buffer-config": {
            _GLOBAL: {"ingress-lossless-buffer": {"shared-alpha": "alpha_1"}}
        },
        "pfc": {
            _profile(bps, metres): {
                "switch-priority": {data: {}},
                "tx": "enable",
                "rx": "enable",
                "cable-length": math.ceil(metres),
                "xon-threshold": pause_reserve(bps),
                "xoff-threshold": pause_reserve(bps),
                "port-buffer": pause_reserve(bps) + int(headroom(bps, metres, settings.mtu)),
            }
            for bps, metres in links
        },
    }


@cache
def _profile(bps: int, metres: float) -> str:
    return f"pfc-{speed(bps)}-{metres:g}m".replace(".", "_")


def _routing(router: Router) -> Tree:
    interfaces: Tree = defaultdict(dict)
    for name, (port, network) in router.tagged.items():
        interfaces[name] = {"type": "sub", "base-interface": port, "vlan": network.vlan}
        if network.vrf:
            interfaces[name]["vrf"] = network.vrf
    for name, address in router.addresses.items():
        interfaces[name]["ipv6"] = {"address": {address: {}}}
    vrfs = {vrf or "default": _bgp(bgp) for vrf, bgp in router.bgp.items()}
    shared: Tree = {}
    if router.bgp:
        shared["bgp"] = _ON | {"autonomous-system": router.asn, "router-id": router.router_id}
    if router.sid:
        locator = {"prefix": router.sid, "block-length": 32, "node-length": 16, "func-length": 0}
        shared["segment-routing"] = {
            "srv6": _ON | {"locator": {"fabric": locator}},
            "static": {"srv6-sid": {router.sid: {"locator-name": "fabric", "behavior": "uN"}}},
        }
        static = vrfs.setdefault("default", {}).setdefault("static", {})
        hop = {"type": "ipv6-address"}
        for prefix, hops in router.routes.items():
            static[prefix] = {"address-family": "ipv6-unicast", "via": dict.fromkeys(hops, hop)}
    return {
        "system": {"hostname": router.name},
        "interface": interfaces,
        "router": shared,
        "vrf": {name: {"router": each} for name, each in vrfs.items()},
    }


def _bgp(bgp: Bgp) -> Tree:
    family = {
        "network": {prefix: {} for prefix in bgp.prefixes},
        "multipaths": {"ebgp": min(max(1, len(bgp.peers)), MOST_PATHS)},
    }
    peer = {"type": "unnumbered", "peer-group": "fabric"}
    discard = {"address-family": "ipv6-unicast", "via": {"blackhole": {"type": "blackhole"}}}
    return {
        "bgp": _ON
        | {
            "path-selection": {"multipath": {"aspath-ignore": "enabled"}},
            "address-family": {"ipv6-unicast": _ON | family},
            "peer-group": {
                "fabric": {"remote-as": "external", "address-family": {"ipv6-unicast": _ON}}
            },
            "neighbor": dict.fromkeys(bgp.peers, peer),
        },
        "static": dict.fromkeys(bgp.prefixes, discard),
    }
