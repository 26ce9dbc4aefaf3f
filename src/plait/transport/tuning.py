"""Settings that one MetaRoCE connection has for itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

from plait import _core
from plait.errors import ConfigError
from plait.profiles.dialects import METAROCE
from plait.profiles.metaroce import MetaRoceProfile, check_drained
from plait.transport.station import Station, settings_for

_AGREED = {limit.profile_field for limit in METAROCE.limits.values()}
_TUNABLE = {field.name for field in fields(MetaRoceProfile)} - _AGREED - {"name"}


class Tuning:
    """Call with the reactor's lock held."""

    def __init__(self, station: Station, qp: int, planes: int) -> None:
        assert isinstance(station.profile, MetaRoceProfile)
        self._station, self._qp, self._planes = station, qp, planes
        self.profile = station.profile
        self.on_signal: Callable[[], None] | None = None
        self._signal_interval = _core.NEVER

    def change(self, changes: Mapping[str, Any]) -> None:
        for name in changes:
            if name in _AGREED:
                raise ConfigError(f"the peer relies on {name}: set it in the endpoint's profile")
            if name not in _TUNABLE:
                raise ConfigError(f"{name!r} is not a field of MetaRoceProfile that can be tuned")
        profile = replace(self.profile, **changes)
        if "drained" in changes:
            check_drained(profile, self._planes)
        self.profile = profile
        self._apply()

    def signal(self, listener: Callable[[], None] | None, interval_ns: int = _core.NEVER) -> None:
        """Has `listener` called at most once in each interval, while ACKs come."""
        self.on_signal, self._signal_interval = listener, interval_ns
        self._apply()

    def _apply(self) -> None:
        settings = settings_for(self.profile, self._station.attachments, self._station.timeout)
        assert isinstance(settings, _core.MetaRoceSettings)
        settings.signal_interval = self._signal_interval
        _core.metaroce_configure(self._station.driver, self._qp, settings)
