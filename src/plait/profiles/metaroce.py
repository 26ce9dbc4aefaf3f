"""The profiles of MetaRoCE. Section numbers are those of its specification."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from plait import _core
from plait.errors import ConfigError
from plait.profiles.values import (
    MICROSECOND,
    MILLISECOND,
    SECOND,
    check_fields,
    check_range,
    fabric_rtt,
    fill,
)

SackMode = Literal["off", "delayed", "immediate", "timed"]

_YEAR = 366 * 86_400 * SECOND
_RANGES: dict[str, tuple[float, float]] = {
    "max_reads": (1, 4096),
    "max_peer_reads": (1, 16_384),
    "max_messages": (1, 16_384),
    "brnr_backoff": (0, 15),
    "hrnr_backoff": (0, 15),
    "brnr_retries": (0, 65_535),
    "hrnr_timeout_ns": (0, _YEAR),
    "request_timeout_ns": (0, _YEAR),
    "flows": (1, 64),
    "receive_flows": (1, 4096),
    "batch": (1, 64),
    "average_window": (1, 256),
    "ack_delay_ns": (0, SECOND),
    "max_ack_age": (0, 32_767),
    "reorder_tolerance": (0.0, 1),
    "flow_rtt_shift": (0, 10),
    "qp_rtt_shift": (0, 10),
    "min_rto_ns": (MICROSECOND, 1000 * SECOND),
    "max_rto_ns": (MICROSECOND, 1000 * SECOND),
    "rho_ns": (0, 1000 * SECOND),
    "resend_count": (0, 256),
    "linear_retries": (0, 255),
    "retry_count": (0, 254),
    "retries_per_entropy": (0, 254),
    "migration_limit": (1, 100),
    "plane_dead_after_ns": (0, 1000 * SECOND),
    "max_probe_interval_ns": (MICROSECOND, 1000 * SECOND),
    "debounce_ns": (0, 1000 * SECOND),
    "link_gbps": (0.0, 1e6),
    "rate_offset_gbps": (-1e6, 1e6),
    "rate_limit_gbps": (0.0, 1e6),
    # Zero turns each of these three off, for programmable control (§6.2).
    "epsilon": (0.0, 100),
    "beta": (0.0, 1),
    "lambda_": (0.0, 1),
    "gamma": (1.0, 2),
    "omega_ns": (0, SECOND),
    "qwnd_min": (1, 256),
    "fwnd_max": (1, 256),
    "fwnd_floor": (0, 256),
    "initial_qwnd_max": (0, 1 << 24),
    "fast_start_burst": (1, 100),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class MetaRoceProfile:
    """How an endpoint runs MetaRoCE. Make one with `host` or `spec`.

    Both take any of the public fields as keywords, to override it. Windows count packets.
    """

    name: str

    send_last: bool = True
    """Whether a plain send ends with the Send Last opcode."""
    max_reads: int = 64
    """Reads and atomics that a connection may have outstanding (``max_rd_atomic``)."""
    max_peer_reads: int = 256
    """Those of the peer's that it holds at once. One more draws an HRNR."""
    max_messages: int = 1024
    """Messages of one tag that it tracks at once. One more draws a BRNR."""
    brnr_backoff: int = 10
    """Asks a refused sender to wait 5 us times two to this power; 0 for no wait."""
    hrnr_backoff: int = 10
    brnr_retries: int = 0
    """Refused probes after which a request fails; 0 for no limit."""
    hrnr_timeout_ns: int = 0
    """For how long to bear HRNRs; 0 for as long as a silent peer."""
    request_timeout_ns: int = 0
    """For how long a request may be the oldest of its tag; 0 for no limit."""

    flows: int
    """The most that a connection sends on."""
    receive_flows: int = 256
    batch: int = 4
    """Packets that a flow sends in its turn, the last of which asks for an ACK."""
    average_window: int
    """A flow is added when there is this much window for each."""
    drained: tuple[int, ...] = ()
    """Planes that still receive, but send no data."""

    ack_delay_ns: int
    """Before data that asked for no ACK gets one."""
    max_ack_age: int
    """In round trips. With 0 an ACK is too old once its flow has moved on by 16,384 packets."""
    sack_mode: SackMode
    """When a hole in a SACK counts as a loss."""
    reorder_tolerance: float = 0.5
    """The share of a flow's window that must pass a hole in mode ``delayed``."""
    flow_rtt_shift: int = 3
    """The gain of a flow's smoothed RTT is two to minus this power."""
    qp_rtt_shift: int = 4
    min_rto_ns: int
    max_rto_ns: int
    """With `min_rto_ns`, the bounds of the retransmission timer."""
    rho_ns: int
    """That timer's margin."""
    resend_count: int
    """Packets to resend at a timeout; 0 for all."""
    linear_retries: int = 7
    """Timeouts in a row before the timer starts to double."""
    retry_count: int = 0
    """Timeouts in a row that a connection survives; 0 for as many as fit its timeout."""

    retries_per_entropy: int
    """Timeouts before a flow changes its source port."""
    migration_limit: int
    """Timeouts, while another plane answers, before flows leave a plane."""
    plane_dead_after_ns: int
    """And the least silence."""
    max_probe_interval_ns: int
    """Between echoes on a dead plane."""
    debounce_ns: int = 5 * MILLISECOND
    """Before a port that the peer reported down counts as up."""

    link_gbps: float = 0
    """Over all planes, for rate hints; 0 sends none."""
    rate_offset_gbps: float = 0
    rate_limit_gbps: float = 0
    """For each connection; 0 for none."""
    # Only profile `spec` uses the rest (§6.1, §6.3).
    epsilon: float = 1
    beta: float = 0.5
    lambda_: float = 1
    """With `epsilon` and `beta`, the gains of the window law. Zero turns each off."""
    gamma: float = 1
    omega_ns: int = MICROSECOND
    qwnd_min: int = 1
    fwnd_max: int = 128
    fwnd_floor: int = 2
    """With the two above, the bounds of the connection's window and of a flow's."""
    initial_qwnd_max: int = 0
    """Until the first rate hint; 0 for what the links carry in one round trip."""
    fast_start_burst: int = 4
    """The window that a new flow starts with."""
    skip_high_rtt: bool = True
    """Whether a flow that is slower than the average gains no window."""

    def __post_init__(self) -> None:
        check_fields(self, _RANGES)
        if self.sack_mode not in tuple(_core.SackMode.__members__):
            modes = ", ".join(_core.SackMode.__members__)
            raise ConfigError(f"unknown sack_mode {self.sack_mode!r}: choose from {modes}")
        if self.min_rto_ns > self.max_rto_ns:
            raise ConfigError("min_rto_ns must not be above max_rto_ns")
        if self.max_ack_age * self.fwnd_max >= 1 << 15:
            raise ConfigError("max_ack_age times fwnd_max must be under 32,768, or FSNs could wrap")
        if not isinstance(self.drained, tuple | list):
            raise ConfigError(f"drained must list planes by number, not {self.drained!r}")
        for plane in self.drained:
            check_range("a drained plane", plane, 0, _core.MAX_PLANES - 1)

    @classmethod
    def host(cls, **overrides: Any) -> MetaRoceProfile:
        """For ordinary networks and busy hosts. It needs no tuning."""
        profile = cls(
            name="host",
            flows=64,
            average_window=32,
            ack_delay_ns=500 * MICROSECOND,
            max_ack_age=0,
            sack_mode="timed",
            min_rto_ns=MILLISECOND,
            max_rto_ns=2 * SECOND,
            rho_ns=500 * MICROSECOND,
            resend_count=1,
            retries_per_entropy=1,
            migration_limit=3,
            plane_dead_after_ns=10 * MILLISECOND,
            max_probe_interval_ns=200 * MILLISECOND,
        )
        return replace(profile, **overrides)

    @classmethod
    def spec(
        cls, *, rtt_us: float = 12, link_gbps: float = 100, **overrides: Any
    ) -> MetaRoceProfile:
        """The standard's policies, for a fabric that marks ECN.

        `rtt_us` is the unloaded round trip of the longest path, and `link_gbps` this end's rate
        over all its planes.
        """
        rtt = fabric_rtt(rtt_us, link_gbps)
        profile = cls(
            name="spec",
            flows=32,
            average_window=12,
            ack_delay_ns=min(2 * rtt, SECOND),
            max_ack_age=64,
            sack_mode="immediate",
            min_rto_ns=max(10 * MICROSECOND, 8 * rtt),
            max_rto_ns=max(200 * MILLISECOND, 16 * rtt),
            rho_ns=rtt,
            resend_count=0,
            retries_per_entropy=0,
            migration_limit=2,
            plane_dead_after_ns=2 * rtt,
            max_probe_interval_ns=max(10 * MILLISECOND, 4 * rtt),
            link_gbps=link_gbps,
        )
        return replace(profile, **overrides)


def check_drained(profile: MetaRoceProfile, planes: int) -> None:
    if not set(profile.drained) < set(range(planes)):
        raise ConfigError(
            f"drained must leave one of planes 0 to {planes - 1} and name no other, "
            f"and is {profile.drained!r}"
        )


def metaroce_settings(
    profile: MetaRoceProfile, planes: int, give_up_after: int
) -> _core.MetaRoceSettings:
    check_drained(profile, planes)
    values = {name.removesuffix("_ns"): value for name, value in asdict(profile).items()}
    values |= {
        "baseline": values.pop("name") == "spec",
        "sack_mode": _core.SackMode[profile.sack_mode],
        "drained": sum(1 << plane for plane in set(profile.drained)),
        "link_gbps": profile.link_gbps / planes,
        "hrnr_timeout": profile.hrnr_timeout_ns or give_up_after,
        "request_timeout": profile.request_timeout_ns or _core.NEVER,
    }
    return fill(_core.MetaRoceSettings(), values)
