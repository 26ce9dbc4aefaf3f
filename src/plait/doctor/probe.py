"""Looks at this machine. It changes nothing, and its one datagram stays on loopback."""

import contextlib
import inspect
import os
import platform
import socket
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import psutil

from plait import _core
from plait.children import cores
from plait.doctor import links
from plait.doctor.machine import Cpu, Interface, Machine, Sockets
from plait.errors import ConfigError
from plait.transport.addresses import interface_addresses, resolve_planes
from plait.transport.endpoint import Endpoint
from plait.transport.sockets import UDP_SEGMENT, open_planes

T = TypeVar("T")

_LIMITS = ("net.core.rmem_max", "net.core.wmem_max")
_CPU_FEATURES = ("pclmulqdq", "vpclmulqdq", "avx2", "avx512f", "asimd", "crc32", "pmull")
_SEGMENT = 256


def examine() -> Machine:
    return _Examination().machine()


class _Examination:
    """A sandbox may refuse any question. Each refusal is noted, and the others are still asked."""

    def __init__(self) -> None:
        self._linux = hasattr(_core, "UdpDriver")
        self._refused: dict[str, list[str]] = {}

    def machine(self) -> Machine:
        cpu = _cpu(self._ask_linux("the CPU's features", _read, "/proc/cpuinfo"))
        interfaces = self._ask("the interfaces", self._interfaces) or ()
        sockets = self._ask_linux("an endpoint's sockets", _try_sockets)
        limits = {name: self._ask_linux(name, _sysctl, name) for name in _LIMITS}
        unseen = tuple(f"{', '.join(what)}: {why}" for why, what in self._refused.items())
        system = f"{platform.system()} {platform.release()}"
        return Machine(system, cpu, interfaces, sockets, limits, unseen)

    def _interfaces(self) -> tuple[Interface, ...]:
        statuses = self._ask("the links' state", psutil.net_if_stats) or {}
        found = []
        for name, addresses in interface_addresses().items():
            status = statuses.get(name)
            link = self._ask_linux(f"{name}'s largest MTU", links.read_link, name) or links.Link()
            interface = Interface(
                name,
                up=bool(status and status.isup),
                addresses=tuple(addresses),
                mtu=status.mtu if status else None,
                speed_gbps=status.speed / 1000 if status and status.speed else None,
                max_mtu=link.max_mtu,
                kind=link.kind,
                offloads=self._ask_linux(f"{name}'s offloads", links.read_offloads, name),
            )
            found.append(interface)
        return tuple(found)

    def _ask_linux(self, what: str, question: Callable[..., T], *arguments: str) -> T | None:
        if self._linux:
            return self._ask(what, question, *arguments)
        self._refused.setdefault("only on Linux", []).append(what)
        return None

    def _ask(self, what: str, question: Callable[..., T], *arguments: str) -> T | None:
        try:
            return question(*arguments)
        except (OSError, ConfigError) as error:
            why = getattr(error, "strerror", None) or str(error)
            self._refused.setdefault(why, []).append(what)
            return None


def _read(path: str) -> str:
    return Path(path).read_text("ascii", errors="replace")


def _sysctl(name: str) -> int:
    return int(_read(f"/proc/sys/{name.replace('.', '/')}"))


def _try_sockets() -> Sockets:
    """Opens them as an endpoint does, and sends two segments as one datagram."""
    asked = inspect.signature(Endpoint).parameters["socket_buffer"].default
    opened = open_planes(
        resolve_planes("127.0.0.1"), udp_port=0, entropies=1, buffer=asked, offload=True, srv6=False
    )
    (plane,) = opened.sockets
    with (
        contextlib.closing(opened),
        socket.socket(fileno=os.dup(plane.receiver)) as receiver,
        socket.socket(fileno=os.dup(plane.senders[0])) as sender,
    ):
        received = None
        receiver.settimeout(1)
        with contextlib.suppress(OSError):
            sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, _SEGMENT)
            sender.sendto(bytes(2 * _SEGMENT), receiver.getsockname())
            received = len(receiver.recv(2 * _SEGMENT))
        return Sockets(
            asked_bytes=asked,
            receive_bytes=plane.receive_buffer,
            send_bytes=sender.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) // 2,
            gso=received is not None,
            gro=None if received is None else received > _SEGMENT,
        )


def _cpu(cpuinfo: str | None) -> Cpu:
    model, features = (None, None) if cpuinfo is None else parse_cpuinfo(cpuinfo)
    return Cpu(
        architecture=platform.machine(),
        model=model,
        features=features,
        crc=_core.crc32_methods()[-1],
        # Reductions and digests use their vector code on the same processors.
        reduction=next((name for name in _core.digests(b"") if name != "portable"), "portable"),
        cores=cores(),
        quota_cores=_quota(),
    )


def parse_cpuinfo(text: str) -> tuple[str | None, tuple[str, ...]]:
    """The model, and the features that matter. x86 calls them flags."""
    lines = (line.partition(":") for line in text.splitlines())
    fields = {key.strip(): value.strip() for key, _, value in lines}
    features = (fields.get("flags") or fields.get("Features", "")).split()
    return fields.get("model name"), tuple(name for name in _CPU_FEATURES if name in features)


def _quota() -> float | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, then v1
        with contextlib.suppress(OSError):
            return parse_quota(" ".join(_read(f"/sys/fs/cgroup/{file}") for file in files))
    return None


def parse_quota(text: str) -> float | None:
    quota, period = text.split()
    return int(quota) / int(period) if quota.isdigit() else None
