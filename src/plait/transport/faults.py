"""Fault injection, for trying a program on a bad network without having one."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from plait import _core
from plait.errors import ConfigError


@dataclass(frozen=True, slots=True, kw_only=True)
class Faults:
    """What befalls the packets that arrive at an endpoint. Shares run from 0 to 1.

    The fate of a plane's n-th packet depends only on `seed` and n, however packets were batched.
    """

    loss: float = 0
    reordering: float = 0
    """The share of packets that are held back by `reordering_us`."""
    reordering_us: float = 200
    duplication: float = 0
    corruption: float = 0
    """The share of packets with one bit flipped."""
    cut: Collection[int] = ()
    """Planes, counted from 0, that pass nothing in either direction."""
    seed: int = 1

    def __post_init__(self) -> None:
        for name in ("loss", "reordering", "duplication", "corruption"):
            if not 0 <= getattr(self, name) <= 1:
                raise ConfigError(f"{name} must be a share from 0 to 1, not {getattr(self, name)}")
        if not 0 <= self.reordering_us <= 1e6:
            raise ConfigError(f"reordering_us must be from 0 to 1e6, not {self.reordering_us}")


def fault_settings(faults: Faults, planes: int) -> _core.FaultSettings:
    for plane in faults.cut:
        if plane not in range(planes):
            raise ConfigError(f"cannot cut plane {plane}: the planes are 0 to {planes - 1}")
    settings = _core.FaultSettings()
    settings.loss = faults.loss
    settings.reordering = faults.reordering
    settings.reordering_delay = round(faults.reordering_us * 1000)
    settings.duplication = faults.duplication
    settings.corruption = faults.corruption
    settings.cut = sum(1 << plane for plane in set(faults.cut))
    settings.seed = faults.seed % 2**64
    return settings
