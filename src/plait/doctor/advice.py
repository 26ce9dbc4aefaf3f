"""What to change on a machine, where plait would gain by it."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from plait.doctor.machine import DIALECTS, Cpu, Interface, Machine, Sockets
from plait.units import format_size

_JUMBO = 9000  # what switches are commonly set to. It holds the largest packet of each protocol
_TUNNELS = {"tun", "wireguard", "vxlan", "geneve", "gre", "ipip", "sit", "ip6tnl"}
_FEWEST_CORES = 2  # one moves packets while the program runs on another


class Advice(NamedTuple):
    reason: str
    command: str | None = None


def advise(machine: Machine) -> list[Advice]:
    found: list[Advice] = []
    if machine.sockets:
        found += [*_buffers(machine.sockets), *_kernel(machine.sockets)]
    for interface in machine.interfaces:
        if interface.can_reach_others:
            found += [*_mtu(interface), *_offloads(interface)]
    return [*found, *_cpu(machine.cpu)]


def _as_root(*command: object) -> str:
    return shlex.join(["sudo", *map(str, command)])


def _buffers(sockets: Sockets) -> Iterator[Advice]:
    granted = {"rmem_max": sockets.receive_bytes, "wmem_max": sockets.send_bytes}
    if short := [limit for limit, size in granted.items() if size < sockets.asked_bytes]:
        yield Advice(
            f"plait asks for socket buffers of {format_size(sockets.asked_bytes)} and gets "
            f"{format_size(min(granted.values()))}, which limits a plane's data in flight. "
            "For a container, set this on its host.",
            _as_root("sysctl", "-w", *(f"net.core.{name}={sockets.asked_bytes}" for name in short)),
        )


def _kernel(sockets: Sockets) -> Iterator[Advice]:
    if not (sockets.gso and sockets.gro):
        yield Advice(
            f"UDP {'GRO' if sockets.gso else 'GSO'} does not work here, so the kernel takes each "
            "packet singly. Use Linux 5.0 or later, outside any sandbox that emulates it."
        )


def _mtu(interface: Interface) -> Iterator[Advice]:
    if interface.mtu is None or interface.kind in _TUNNELS:  # whose MTU is the network's beneath
        return
    mtu = min(_JUMBO, interface.max_mtu or _JUMBO)
    now, then = interface.pmtus(), interface.pmtus(mtu)
    gains = [
        f"{dialect.title}'s payload from {now[protocol] or 0} to {then[protocol]} bytes"
        for protocol, dialect in DIALECTS.items()
        if (then[protocol] or 0) > (now[protocol] or 0)
    ]
    if gains:
        yield Advice(
            f"A larger MTU on {interface.name} raises {' and '.join(gains)}. "
            "First make sure that its switches and peers carry it.",
            _as_root("ip", "link", "set", "dev", interface.name, "mtu", mtu),
        )


def _offloads(interface: Interface) -> Iterator[Advice]:
    offloads = dict(interface.offloads or {})
    if interface.kind:  # no hardware is behind it, and GRO only adds a queue
        offloads.pop("gro", None)
    if off := [offload.feature for offload in offloads.values() if offload.state == "off"]:
        switches = [word for feature in off for word in (feature, "on")]
        yield Advice(
            f"{interface.name} has offloads that are off, which costs CPU time on every packet.",
            _as_root("ethtool", "-K", interface.name, *switches),
        )


def _cpu(cpu: Cpu) -> Iterator[Advice]:
    if cpu.architecture == "x86_64" and (cpu.crc == "table" or cpu.reduction == "portable"):
        yield Advice(
            "Without PCLMULQDQ and AVX2, checksums and reductions use slower code. "
            "A virtual machine may hide them: give it the host's CPU model, as by QEMU's -cpu host."
        )
    if (cores := min(cpu.cores, cpu.quota_cores or cpu.cores)) < _FEWEST_CORES:
        yield Advice(
            f"This process may use {cores:g} {'core' if cores == 1 else 'cores'}, so moving "
            f"packets takes time from your program. Give each process {_FEWEST_CORES} or more."
        )
