"""A machine as plain data. None stands for what could not be seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from plait.profiles.dialects import METAROCE, MRC
from plait.transport.addresses import IPAddress
from plait.transport.pmtu import fitting_pmtus

DIALECTS = {"mrc": MRC, "metaroce": METAROCE}


@dataclass(frozen=True, slots=True)
class Offload:
    state: Literal["on", "off", "absent"]
    feature: str
    """Its name for ``ethtool -K``."""


@dataclass(frozen=True, slots=True)
class Interface:
    name: str
    up: bool
    addresses: tuple[IPAddress, ...]
    """The first is the one that plait uses when it is given the interface's name."""
    mtu: int | None
    speed_gbps: float | None = None
    max_mtu: int | None = None
    kind: str | None = None
    """Of a virtual interface, such as ``veth``."""
    offloads: Mapping[str, Offload] | None = None

    @property
    def can_reach_others(self) -> bool:
        return self.up and bool(self.addresses) and not self.addresses[0].is_loopback

    def pmtus(self, mtu: int | None = None) -> dict[str, int | None]:
        """Each protocol's, at this MTU or another. None if it cannot run, or nothing is known."""
        version = self.addresses[0].version if self.addresses else 4
        return {
            protocol: max(fitting_pmtus(dialect, version, mtu or self.mtu or 0), default=None)
            for protocol, dialect in DIALECTS.items()
        }


@dataclass(frozen=True, slots=True)
class Sockets:
    """What an endpoint's sockets got, on loopback."""

    asked_bytes: int
    receive_bytes: int
    send_bytes: int
    gso: bool
    gro: bool | None
    """It cannot be tried without GSO."""


@dataclass(frozen=True, slots=True)
class Cpu:
    architecture: str
    model: str | None
    features: tuple[str, ...] | None
    """Only those that bear on checksums and arithmetic."""
    crc: str
    reduction: str
    cores: int
    """That this process may run on."""
    quota_cores: float | None = None
    """A control group's limit on its time, if there is one."""


@dataclass(frozen=True, slots=True)
class Machine:
    system: str
    cpu: Cpu
    interfaces: tuple[Interface, ...]
    sockets: Sockets | None
    limits: Mapping[str, int | None]
    """Sysctls, by name."""
    unseen: tuple[str, ...] = ()
    """What could not be seen, and why."""
