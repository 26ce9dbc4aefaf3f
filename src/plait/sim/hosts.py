"""The NICs of an experiment: packet sizes, and each engine's settings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait.errors import ConfigError
from plait.fabric.graph import Fabric
from plait.fabric.routing import PathCosts
from plait.profiles import (
    AnyProfile,
    MetaRoceProfile,
    Profile,
    agree_with,
    engine_settings,
    htsim_profile,
)
from plait.sim.model import Switching, Transport
from plait.sim.roce import Nic

_ETHERNET = 38  # header, FCS, preamble and gap
_IPV6, _UDP = 40, 8
_BASE_HEADER, _SACK_HEADERS, _CRC = 12, 36, 4
_HTSIM_HEADER, _HTSIM_PMTU = 64, {"mrc": 4086, "metaroce": 4096, "roce": 4000}
_FIRST_SOURCE_PORT = 49152
_MAX_ENTROPIES = 4096


@dataclass(frozen=True, slots=True)
class PacketSizes:
    """Bytes on the wire."""

    pmtu: int
    header: int
    """Of a data packet: all but its payload."""
    sack: int
    """0 for a protocol that has none."""
    ack: int
    framing: int
    """Around a UDP payload; 0 if every header has the one size."""

    @property
    def full(self) -> int:
        return self.pmtu + self.header

    @property
    def expansion(self) -> float:
        """Bytes on the wire for each byte of payload."""
        return self.full / self.pmtu


def packet_sizes(transport: Transport, switching: Switching) -> PacketSizes:
    mrc = transport.protocol == "mrc"
    low, high = (1024, 8192) if transport.protocol == "metaroce" else (256, 4096)
    if transport.pmtu is not None and not low <= transport.pmtu <= high:
        raise ConfigError(f"the PMTU must be from {low:,} to {high:,} bytes, not {transport.pmtu}")
    if transport.profile == "htsim":
        pmtu = transport.pmtu or _HTSIM_PMTU[transport.protocol]
        return PacketSizes(pmtu, _HTSIM_HEADER, _HTSIM_HEADER * mrc, _HTSIM_HEADER, framing=0)
    framing = _ETHERNET + _IPV6 * (2 if switching.routing == "srv6" else 1) + _UDP
    around = framing + _BASE_HEADER + _CRC
    # The headers after the base one, of a write and of an ACK.
    write, ack = {
        "mrc": (24 if transport.mrc.get("timestamps") else 20, 4),
        "metaroce": (36, 20),
        "roce": (0, 4),
    }[transport.protocol]
    sack = around + _SACK_HEADERS if mrc else 0
    return PacketSizes(transport.pmtu or 4096, around + write, sack, around + ack, framing)


def base_rtt(longest: PathCosts, sizes: PacketSizes) -> int:
    """The longest path out and back, with a full packet one way and its answer the other."""
    sent = sizes.full + (sizes.sack or sizes.ack)
    return round(float(np.max(2 * longest.delay_ps + sent * longest.ps_per_byte)))


def nic_ports(fabric: Fabric) -> NDArray[np.int32]:
    """A row for each host, and a column for each plane."""
    ports = fabric.first_port[: fabric.hosts, None] + np.arange(fabric.planes)
    return ports.astype(np.int32)


def nic_rates(fabric: Fabric) -> NDArray[np.int64]:
    """Of each host, over all its planes."""
    return np.asarray(fabric.rate_bps[nic_ports(fabric)].sum(axis=1))


def entropy_count(transport: Transport) -> int:
    """The paths of one queue pair, over all planes."""
    if transport.protocol == "roce":
        return 1
    return transport.entropies or (64 if transport.profile == "htsim" else 256)


def uses_trimming(transport: Transport, switching: Switching) -> bool:
    if switching.trimming and transport.protocol != "mrc":
        raise ConfigError("only mrc can use trimmed packets: turn trimming off")
    if switching.trimming is None:
        return transport.protocol == "mrc" and transport.profile != "host"
    return switching.trimming


class Hosts:
    """Hosts with the same rate and options share one set of settings."""

    def __init__(
        self,
        fabric: Fabric,
        transport: Transport,
        switching: Switching,
        sizes: PacketSizes,
        rtt: int,
    ) -> None:
        self._fabric, self._transport, self.protocol = fabric, transport, transport.protocol
        self._trimming = uses_trimming(transport, switching)
        self._rtt_ns = max(1, round(rtt / 1000))
        self._give_up_after_ns = max(1, transport.give_up_after // 1000)

        options = [dict(transport.roce)]
        option_of = np.zeros(fabric.hosts, np.int64)
        for hosts, changes in transport.roce_nics:
            option_of[hosts] = len(options)
            options.append({**transport.roce, **changes})
        rates = nic_rates(fabric)
        kinds: dict[tuple[int, int], int] = {}
        pairs = zip(rates.tolist(), option_of.tolist(), strict=True)
        self.engine_of = np.array([kinds.setdefault(pair, len(kinds)) for pair in pairs], np.int32)

        self.settings = _core.NicSettings()
        self.settings.planes = fabric.planes
        self.settings.framing = sizes.framing
        self.settings.fixed_header = 0 if sizes.framing else sizes.header
        self.settings.rails = fabric.hosts_per_server if fabric.rail_only else 0
        self.setup = _core.ConnectionSetup()
        self.setup.pmtu = sizes.pmtu
        self.setup.plane_rtts = [self._rtt_ns] * fabric.planes
        if transport.protocol != "roce":
            self.settings.engines = [self._multipath(rate) for rate, _ in kinds]
            agree_with(self.setup, self.profile(int(rates[0])))
        else:
            self.settings.engines = [self._roce(Nic(**options[at]), rate) for rate, at in kinds]

    def profile(self, rate: int) -> AnyProfile:
        transport = self._transport
        fabric: dict[str, Any] = {"rtt_us": self._rtt_ns / 1000, "link_gbps": rate / 1e9}
        if transport.protocol == "metaroce":
            if transport.profile == "host":
                return MetaRoceProfile.host(**transport.metaroce)
            return MetaRoceProfile.spec(**{**fabric, **transport.metaroce})
        overrides = {"trimmable": self._trimming, **transport.mrc}
        if transport.profile == "host":
            return Profile.host(**overrides)
        make = htsim_profile if transport.profile == "htsim" else Profile.spec
        return make(**{**fabric, **overrides})

    def source_ports(self, plane: int) -> range:
        count = entropy_count(self._transport) // self._fabric.planes
        return range(_FIRST_SOURCE_PORT + plane * count, _FIRST_SOURCE_PORT + (plane + 1) * count)

    def _multipath(self, rate: int) -> _core.MrcSettings | _core.MetaRoceSettings:
        planes = self._fabric.planes
        entropies = entropy_count(self._transport)
        if not planes <= entropies <= _MAX_ENTROPIES:
            raise ConfigError(
                f"entropies must be from {planes}, one for each plane, to {_MAX_ENTROPIES:,}"
            )
        return engine_settings(
            self.profile(rate),
            planes=planes,
            entropies=entropies // planes,
            first_source_port=_FIRST_SOURCE_PORT,
            give_up_after=self._give_up_after_ns,
        )

    def _roce(self, nic: Nic, rate: int) -> _core.RoceSettings:
        planes = self._fabric.planes
        return nic.settings(
            planes=planes,
            link_bps=rate // planes,
            rtt_ns=self._rtt_ns,
            give_up_after_ns=self._give_up_after_ns,
        )
