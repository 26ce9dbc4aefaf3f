"""The settings of a RoCEv2 NIC, and the switch values that go with each DCQCN preset."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, Literal

from plait import _core
from plait.errors import ConfigError
from plait.profiles import MICROSECOND, SECOND

Preset = Literal["hpcc", "paper", "off"]

_KB, _MB = 10**3, 10**6
_MBPS, _GBPS = 1e6, 1e9
_HPCC_LINK_BPS = 100 * _GBPS
_HOUR = 3600 * SECOND

# The shortest timeout that verbs offer (4.096 us times a power of two) in which the full buffers
# of five switches drain, with either preset. A shorter one would take PFC's pauses for losses.
_TIMEOUT_NS = 4096 << 12

_RANGES: dict[str, tuple[type, float, float]] = {
    "g": (float, 0, 1),
    "cut_interval_ns": (int, 0, _HOUR),
    "alpha_interval_ns": (int, 1, _HOUR),
    "increase_interval_ns": (int, 1, _HOUR),
    "increase_bytes": (int, 0, 2**60),
    "fast_recovery_steps": (int, 0, 1000),
    "additive_step_bps": (float, 1000, 1e15),
    "hyper_step_bps": (float, 1000, 1e15),
    "min_rate_bps": (float, 1000, 1e15),
    "cnp_interval_ns": (int, 0, _HOUR),
    "cnp_delay_ns": (int, 0, _HOUR),
    "timeout_ns": (int, 1, _HOUR),
    "retries": (int, 0, 255),
    "ack_interval": (int, 1, 65536),
}


@dataclass(frozen=True, slots=True)
class SwitchDefaults:
    """Sizes are bytes."""

    ecn_min: int
    ecn_max: int
    ecn_probability: float
    shared_buffer: int
    alpha: float
    """An ingress port is paused above this times the free buffer."""
    resume_margin: int
    """How far below that it resumes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Nic:
    """How one NIC runs RoCEv2. None stands for the preset's value."""

    dcqcn: Preset = "hpcc"
    g: float | None = None
    """The weight of one CNP, or one quiet period, in alpha."""
    cut_interval_ns: int | None = None
    """The sender's least time between two cuts."""
    alpha_interval_ns: int | None = None
    increase_interval_ns: int | None = None
    increase_bytes: int | None = None
    """0 turns the byte counter off."""
    fast_recovery_steps: int | None = None
    additive_step_bps: float | None = None
    hyper_step_bps: float | None = None
    min_rate_bps: float | None = None
    clamp_target: bool | None = None
    """Whether every cut saves the rate as the target, or only the first since an increase."""
    cnp_interval_ns: int | None = None
    """The receiver's least time between two CNPs for one queue pair."""
    cnp_delay_ns: int = 0
    """From a marked packet's arrival to its CNP."""
    timeout_ns: int | None = None
    retries: int = 7
    """Timeouts in a row that a queue pair survives."""
    ack_interval: int = 4
    """Packets for each ACK."""

    def __post_init__(self) -> None:
        if self.dcqcn not in ("hpcc", "paper", "off"):
            raise ConfigError(f"dcqcn must be 'hpcc', 'paper' or 'off', not {self.dcqcn!r}")
        if not isinstance(self.clamp_target, bool | None):
            raise ConfigError(f"clamp_target must be true or false, not {self.clamp_target!r}")
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in _RANGES and not (value is None and field.default is None):
                _check(field.name, value)

    def settings(
        self, *, planes: int, link_bps: float, rtt_ns: int, give_up_after_ns: int
    ) -> _core.RoceSettings:
        """What the engine needs. `link_bps` is the rate of one port."""
        settings = _core.RoceSettings()
        settings.ports = planes
        settings.link_rate = _bytes_per_ns(link_bps)
        settings.ack_interval = self.ack_interval
        settings.timeout = self.timeout_ns or max(_TIMEOUT_NS, 16 * rtt_ns)
        settings.retries = self.retries
        settings.give_up_after = give_up_after_ns
        if self.dcqcn == "off":
            return settings

        values = _paper() if self.dcqcn == "paper" else _hpcc(link_bps)
        values |= {name: own for name in values if (own := getattr(self, name)) is not None}
        settings.cnp_interval = values["cnp_interval_ns"]
        settings.cnp_delay = self.cnp_delay_ns
        dcqcn = _core.DcqcnSettings()
        dcqcn.gain = values["g"]
        dcqcn.cut_interval = values["cut_interval_ns"]
        dcqcn.alpha_interval = values["alpha_interval_ns"]
        dcqcn.increase_interval = values["increase_interval_ns"]
        dcqcn.increase_bytes = values["increase_bytes"]
        dcqcn.fast_recovery_steps = values["fast_recovery_steps"]
        dcqcn.additive_step = _bytes_per_ns(values["additive_step_bps"])
        dcqcn.hyper_step = _bytes_per_ns(values["hyper_step_bps"])
        dcqcn.min_rate = _bytes_per_ns(values["min_rate_bps"])
        dcqcn.clamp_target = values["clamp_target"]
        settings.dcqcn = dcqcn
        return settings

    def switch_defaults(self, link_bps: float) -> SwitchDefaults:
        """The preset's switch values for ports of this rate. ``off`` has those of ``hpcc``."""
        if self.dcqcn == "paper":
            return SwitchDefaults(5 * _KB, 200 * _KB, 0.01, 12 * _MB, 1.0, 3 * _KB)
        # The buffer scales too, or a fast port would pause before it marked.
        scale = link_bps / _HPCC_LINK_BPS
        low, high, buffer = (round(size * scale) for size in (400 * _KB, 1600 * _KB, 32 * _MB))
        return SwitchDefaults(low, high, 0.2, buffer, 1 / 8, 3 * _KB)


def _paper() -> dict[str, Any]:
    return {
        "g": 1 / 256,
        "cut_interval_ns": 0,
        "alpha_interval_ns": 55 * MICROSECOND,
        "increase_interval_ns": 55 * MICROSECOND,
        "increase_bytes": 10 * _MB,
        "fast_recovery_steps": 5,
        "additive_step_bps": 40 * _MBPS,
        "hyper_step_bps": 200 * _MBPS,
        "min_rate_bps": 100 * _MBPS,
        "clamp_target": True,
        "cnp_interval_ns": 50 * MICROSECOND,
    }


def _hpcc(link_bps: float) -> dict[str, Any]:
    scale = link_bps / _HPCC_LINK_BPS
    return {
        "g": 1 / 256,
        "cut_interval_ns": 4 * MICROSECOND,
        "alpha_interval_ns": MICROSECOND,
        "increase_interval_ns": 300 * MICROSECOND,
        "increase_bytes": 0,
        "fast_recovery_steps": 1,
        "additive_step_bps": 20 * _MBPS * scale,
        "hyper_step_bps": 200 * _MBPS * scale,
        "min_rate_bps": _GBPS,
        "clamp_target": False,
        "cnp_interval_ns": 0,
    }


def _bytes_per_ns(bps: float) -> float:
    return bps / 8 / SECOND


def _check(name: str, value: Any) -> None:
    kind, low, high = _RANGES[name]
    fits = isinstance(value, (int, kind)) and not isinstance(value, bool)
    if not fits or not low <= value <= high:
        what = "a whole number" if kind is int else "a number"
        raise ConfigError(f"{name} must be {what} from {low:g} to {high:g}, not {value!r}")
