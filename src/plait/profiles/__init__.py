"""Profiles: the policies and values that the protocol engine runs with."""

from plait import _core
from plait.errors import ConfigError
from plait.profiles.dialects import dialect_of
from plait.profiles.metaroce import MetaRoceProfile, metaroce_settings
from plait.profiles.mrc import Profile, htsim_profile, mrc_settings
from plait.profiles.values import MICROSECOND, MILLISECOND, SECOND

__all__ = [
    "MICROSECOND",
    "MILLISECOND",
    "PROTOCOLS",
    "SECOND",
    "UDP_PORTS",
    "AnyProfile",
    "MetaRoceProfile",
    "Profile",
    "agree_with",
    "engine_settings",
    "htsim_profile",
    "resolve_profile",
]

AnyProfile = Profile | MetaRoceProfile
PROTOCOLS: dict[str, type[Profile] | type[MetaRoceProfile]] = {
    "mrc": Profile,
    "metaroce": MetaRoceProfile,
}
UDP_PORTS = {"mrc": 4791, "metaroce": 2766, "roce": 4791}


def resolve_profile(profile: str | AnyProfile, protocol: str = "mrc") -> AnyProfile:
    if protocol not in PROTOCOLS:
        raise ConfigError(f"unknown protocol {protocol!r}: choose {' or '.join(PROTOCOLS)}")
    kind = PROTOCOLS[protocol]
    if isinstance(profile, AnyProfile):
        if not isinstance(profile, kind):
            given = type(profile).__name__
            raise ConfigError(f"protocol {protocol} takes a {kind.__name__}, not a {given}")
        return profile
    if profile not in ("host", "spec"):
        raise ConfigError(f"unknown profile {profile!r}: choose host or spec")
    return kind.host() if profile == "host" else kind.spec()


def engine_settings(
    profile: AnyProfile, *, planes: int, entropies: int, first_source_port: int, give_up_after: int
) -> _core.MrcSettings | _core.MetaRoceSettings:
    """What the engine needs. `entropies` is for each plane, and `give_up_after` in nanoseconds."""
    settings = (
        mrc_settings(profile)
        if isinstance(profile, Profile)
        else metaroce_settings(profile, planes, give_up_after)
    )
    settings.ports, settings.entropies = planes, entropies
    settings.first_source_port, settings.give_up_after = first_source_port, give_up_after
    return settings


def agree_with(setup: _core.ConnectionSetup, peer: AnyProfile) -> None:
    """Tells a connection the limits of a peer that runs this profile."""
    for limit in dialect_of(peer).limits.values():
        if limit.setup_field:
            setattr(setup, limit.setup_field, getattr(peer, limit.profile_field))
