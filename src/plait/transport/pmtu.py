"""How much payload a packet can carry over a link of a given MTU."""

from plait.profiles.dialects import Dialect

_IP_HEADER = {4: 20, 6: 40}
_UDP_AND_CRC = 8 + 4


def overhead(dialect: Dialect, ip_version: int) -> int:
    """The most bytes that an IP packet holds besides its payload."""
    return _IP_HEADER[ip_version] + _UDP_AND_CRC + dialect.data_header


def fitting_pmtus(dialect: Dialect, ip_version: int, mtu: int) -> list[int]:
    """Largest first."""
    return [pmtu for pmtu in dialect.pmtus if pmtu + overhead(dialect, ip_version) <= mtu]
