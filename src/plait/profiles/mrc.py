"""The profiles of MRC."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

from plait import _core
from plait.profiles.values import MICROSECOND, MILLISECOND, SECOND, check_fields, fabric_rtt, fill


@dataclass(frozen=True, slots=True)
class _Nscc:
    """NSCC's parameters, from the fabric's unloaded RTT and link rate (UET 1.0.1 §3.6.13)."""

    rtt: int
    bits_per_second: float
    trimming: bool
    adapt_on_delay: bool
    needs_whole_packet: bool = False

    def settings(self) -> _core.NsccSettings:
        link_rate = self.bits_per_second / 8 / SECOND
        target = round(0.75 * self.rtt) if self.trimming else self.rtt
        # The gains are stated for 100 Gb/s and 12 us, and scale from there.
        size_scale = link_rate * self.rtt / 150_000
        delay_scale = target / (12 * MICROSECOND)

        nscc = _core.NsccSettings()
        nscc.base_rtt = self.rtt
        nscc.link_rate = link_rate
        nscc.target_delay = target
        nscc.max_window_bdps = 1.5
        nscc.alpha = 4 * size_scale * delay_scale / target
        nscc.fair_increase = 5 * size_scale
        nscc.fast_increase = 0.25 * size_scale
        nscc.eta = 0.15 * size_scale
        nscc.gamma = 0.8
        nscc.max_decrease = 0.5
        nscc.adjust_packets = 8
        nscc.quick_adapt_delay = 4 * target if self.adapt_on_delay else _core.NEVER
        nscc.quick_adapt_gate = 3
        nscc.needs_whole_packet = self.needs_whole_packet
        # The standard leaves these two open; the values are htsim's.
        nscc.near_zero_delay = MICROSECOND
        nscc.delay_weight = 0.0125
        return nscc


@dataclass(frozen=True, slots=True, kw_only=True)
class _Policy:
    """Choices that the standard leaves to the implementation. Times are in nanoseconds."""

    sack_per_burst: bool
    timeout_follows_rtt: bool
    fast_resend_once: bool
    losses_to_retire: int
    probe_margin: int
    reorder_margin: int
    plane_dead_after: int
    max_probe_interval: int
    reuse_clear_paths: bool = False
    mpr_budget: int = 8192  # a million packets, or 256 KiB of bitmaps
    sack_min_packet: int = 1024


_RANGES = {
    "mpr": (1, 255),
    "max_immediates": (1, 1024),
    "sack_threshold": (0, 2**31),
    "timeout_exponent": (0, 24),
    "linear_retries": (0, 7),
    "exponential_retries": (0, 25),
    "backlog_penalty": (0, 127),
    "pkey": (0, 0xFFFF),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """How an endpoint runs MRC. Make one with `host` or `spec`.

    Both take any of the public fields as keywords, to override it.
    """

    name: str
    mpr: int
    """The receive window, in units of 128 packets."""
    max_immediates: int
    """Writes with an immediate that a peer may have in flight (``max_wimm``)."""
    sack_threshold: int
    """Bytes received that draw a SACK unasked."""
    timeout_exponent: int
    """The retry timer is 1.024 us times two to this power."""
    linear_retries: int = 7
    exponential_retries: int = 25
    """25 means for ever, or until the endpoint's ``timeout``."""
    dynamic_mpr: bool = True
    backlog_penalty: int = 32
    """The ``rcv_cwnd_pen`` to send while the receiver is behind; 0 turns flow control off."""
    trimmable: bool = False
    trim_nacks: bool = True
    timestamps: bool = False
    service_time: bool = False
    pkey: int = 0xFFFF
    _policy: _Policy
    _nscc: _Nscc | None = None

    def __post_init__(self) -> None:
        check_fields(self, _RANGES)

    @classmethod
    def host(cls, **overrides: Any) -> Profile:
        """For ordinary networks and busy hosts. It needs no tuning."""
        policy = _Policy(
            sack_per_burst=True,
            timeout_follows_rtt=True,
            fast_resend_once=False,
            losses_to_retire=3,
            probe_margin=500 * MICROSECOND,
            reorder_margin=50 * MICROSECOND,
            plane_dead_after=10 * MILLISECOND,
            max_probe_interval=200 * MILLISECOND,
        )
        profile = cls(
            name="host",
            mpr=255,
            max_immediates=256,
            sack_threshold=256 << 10,
            timeout_exponent=18,
            _policy=policy,
        )
        return replace(profile, **overrides)

    @classmethod
    def spec(
        cls,
        *,
        rtt_us: float = 12,
        link_gbps: float = 100,
        trimmable: bool = False,
        **overrides: Any,
    ) -> Profile:
        """The standard's policies, for a fabric that marks ECN.

        `rtt_us` is the unloaded round trip of the longest path, and `link_gbps` the rate of the
        slower end, over all its planes.
        """
        rtt = fabric_rtt(rtt_us, link_gbps)
        policy = _Policy(
            sack_per_burst=False,
            timeout_follows_rtt=False,
            fast_resend_once=True,
            losses_to_retire=1,
            probe_margin=2 * rtt,
            reorder_margin=2 * rtt,
            plane_dead_after=2 * rtt,
            max_probe_interval=max(10 * MILLISECOND, 4 * rtt),
        )
        profile = cls(
            name="spec",
            mpr=32,
            max_immediates=32,
            sack_threshold=16 << 10,
            # 262 us, the API's example, unless that is too short for full queues on this fabric.
            timeout_exponent=min(24, max(8, (16 * rtt // 1024).bit_length())),
            trimmable=trimmable,
            _policy=policy,
            _nscc=_Nscc(rtt, link_gbps * 1e9, trimmable, adapt_on_delay=not trimmable),
        )
        return replace(profile, **overrides)


def htsim_profile(**arguments: Any) -> Profile:
    """`Profile.spec`, with the values in which htsim's defaults differ from the standard's."""
    # htsim's 16,384 bytes count its headers, which makes a SACK for every fourth packet.
    profile = Profile.spec(**{"sack_threshold": 16_384 - 4 * 64, **arguments})
    assert profile._nscc
    return replace(
        profile,
        name="htsim",
        _policy=replace(profile._policy, reuse_clear_paths=True),
        _nscc=replace(profile._nscc, adapt_on_delay=True, needs_whole_packet=True),
    )


def mrc_settings(profile: Profile) -> _core.MrcSettings:
    values = asdict(profile)
    values |= values.pop("_policy")
    del values["name"], values["_nscc"]
    return fill(_core.MrcSettings(), values | {"nscc": profile._nscc and profile._nscc.settings()})
