"""The object that ``plait doctor --json`` prints."""

import platform
from dataclasses import asdict
from typing import Any

import plait
from plait.doctor.advice import advise
from plait.doctor.machine import Interface, Machine
from plait.extras import EXTRAS


def summarise(machine: Machine) -> dict[str, Any]:
    return {
        "plait": plait.__version__,
        "python": platform.python_version(),
        "system": machine.system,
        "cpu": asdict(machine.cpu),
        "interfaces": [_interface(interface) for interface in machine.interfaces],
        "sockets": machine.sockets and asdict(machine.sockets),
        "sysctls": dict(machine.limits),
        "extras": [
            {"name": extra.name, "installed": extra.installed(), "command": extra.command()}
            for extra in EXTRAS
        ],
        "unseen": list(machine.unseen),
        "advice": [advice._asdict() for advice in advise(machine)],
    }


def _interface(interface: Interface) -> dict[str, Any]:
    offloads = interface.offloads
    return {
        "name": interface.name,
        "up": interface.up,
        "addresses": [str(address) for address in interface.addresses],
        "speed_gbps": interface.speed_gbps,
        "mtu_bytes": interface.mtu,
        "max_mtu_bytes": interface.max_mtu,
        "pmtu_bytes": interface.pmtus(),
        "offloads": offloads and {name: offload.state for name, offload in offloads.items()},
    }
