"""A slice of today's first plane that a laptop can boot: FRR for switches, and a few NIC ports."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import yaml

from plait.fabric.graph import HOST
from plait.fabric.subnets import LOWER, UPPER
from plait.planning.exports import frr
from plait.planning.exports.folder import Folder
from plait.planning.exports.netbox import slug
from plait.planning.exports.ports import Switch
from plait.planning.exports.routing import Routing
from plait.planning.hardware import Hardware
from plait.planning.plans import TODAY

_IMAGE = "quay.io/frrouting/frr:10.4.1"  # static SIDs came with 10.3
_DAEMONS = 'bgpd=yes\nvtysh_enable=yes\nzebra_options="-A 127.0.0.1"\nbgpd_options="-A 127.0.0.1"\n'


def write(folder: Folder, whole: Routing, cluster: str) -> None:
    hardware, settings, fabric = whole.hardware, whole.settings, whole.hardware.fabric
    routing = Routing(hardware, settings, tagged=False)
    ports = _slice(hardware)
    names = {node: _name(hardware, node, own[0]) for node, own in ports.items()}
    ends = {
        port: f"{names[node]}:eth{number}"  # eth0 is management
        for node, own in ports.items()
        for number, port in enumerate(own, 1)
    }
    nodes: dict[str, dict[str, Any]] = {}
    for node, own in ports.items():
        name = names[node]
        nodes[name] = {"kind": "linux", "image": _IMAGE}
        if fabric.tier[node] == HOST:
            nodes[name]["exec"] = _host_commands(routing, ports, node)
            continue
        interfaces = [ends[port].partition(":")[2] for port in own]
        switch = Switch(int(hardware.device[node]), name, np.array(own, np.int32), interfaces)
        folder.text(f"containerlab/{name}.conf", frr.config(routing.router(switch)))
        nodes[name]["binds"] = ["daemons:/etc/frr/daemons", f"{name}.conf:/etc/frr/frr.conf"]
        nodes[name]["sysctls"] = {"net.ipv6.conf.all.forwarding": 1}
        if settings.srv6:  # FRR puts a uN on this device
            nodes[name]["exec"] = ["ip link add sr0 type dummy", "ip link set sr0 up"]
    links = [
        {"endpoints": [ends[port], ends[int(fabric.peer[port])]], "mtu": settings.mtu}
        for port in ends
        if port < fabric.peer[port]
    ]
    lab = {
        "name": f"plait-{slug(cluster)}"[:30].strip("-"),
        "topology": {"nodes": nodes, "links": links},
    }
    folder.text("containerlab/slice.clab.yml", yaml.safe_dump(lab, sort_keys=False, width=200))
    folder.text("containerlab/daemons", _DAEMONS)


def _slice(hardware: Hardware) -> dict[int, list[int]]:
    """Each node's ports. Up from one NIC and then down, it takes the first and the last way."""
    fabric, installed = hardware.fabric, hardware.stage[hardware.device] == TODAY
    ports: dict[int, set[int]] = defaultdict(set)

    def step(nodes: set[int], tier: int) -> set[int]:
        reached = set()
        for node in nodes:
            own = fabric.ports_of(node)
            far = fabric.neighbour[own]
            own = own[(fabric.tier[far] == tier) & installed[far] & (fabric.port_plane[own] == 0)]
            firsts = own[np.unique(fabric.neighbour[own], return_index=True)[1]]
            for port in firsts[[0, -1]].tolist():
                ports[node].add(port)
                ports[int(fabric.neighbour[port])].add(int(fabric.peer[port]))
                reached.add(int(fabric.neighbour[port]))
        return reached

    top, nodes = hardware.design.sizing.tiers(hardware.design.stages[TODAY].nodes), {0}
    for tier in (*range(1, top + 1), *reversed(range(top))):
        nodes = step(nodes, tier)
    return {node: sorted(ports[node]) for node in sorted(ports)}


def _name(hardware: Hardware, node: int, port: int) -> str:
    name = hardware.names[hardware.device[node]]
    return f"{name}-{hardware.interfaces[port]}" if node < hardware.fabric.hosts else name


def _host_commands(routing: Routing, ports: dict[int, list[int]], host: int) -> list[str]:
    fabric, srv6, compute = routing.hardware.fabric, routing.settings.srv6, routing.networks[0]
    upper = fabric.peer[ports[host]]
    (address,), (gateway,) = (routing.addresses(compute, upper, end) for end in (LOWER, UPPER))
    commands = [f"ip -6 address add {address}/64 dev eth1 nodad"]
    commands += [f"ip -6 route add {to} via {gateway}" for to in routing.reached(compute, 0)]
    if not srv6:
        return commands
    # The kernel does what an MRC NIC would, on one path to each other host.
    last = routing.prefix(int(srv6.next_usids[upper[0]]))
    commands += [
        f"ip -6 address add {srv6.host_address(host)}/128 dev eth1 nodad",
        f"ip -6 route add {last} encap seg6local action End.DT6 table 255 dev eth1",
    ]
    routes: dict[int, list[int]] = {host: []}
    for node in (queue := [host]):
        for port in ports[node]:
            if (far := int(fabric.neighbour[port])) not in routes:
                routes[far] = [*routes[node], port]
                queue.append(far)
    return commands + [
        f"ip -6 route add {srv6.host_address(far)}/128 encap seg6 mode encap.red segs "
        f"{srv6.outer_address(route)} dev eth1"
        for far, route in sorted(routes.items())
        if route and far < fabric.hosts
    ]
