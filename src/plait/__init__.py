"""Multipath RDMA for AI clusters, in software.

What is public stays working in every later version. That is what ``tests/surface/surface.txt``
lists: the names in the ``__all__`` of this package and of ``commit``, ``fabric``, ``lab``,
``planning``, ``sim`` and ``torch``, the commands, their output and the file formats. All else may
change, and so may ``plait.experimental``.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from plait.errors import (
    ClosedError,
    CollectiveError,
    CollectiveMismatchError,
    ConfigError,
    CorruptionError,
    DeadlockError,
    MismatchError,
    PeerLostError,
    PlaitError,
    ProtocolError,
    RankLostError,
    RemoteAccessError,
    SetupError,
    TransferError,
    WaitTimeoutError,
)

if TYPE_CHECKING:
    from plait.collectives.checks import CommunicatorStats
    from plait.collectives.communicator import Communicator
    from plait.collectives.costs import Costs
    from plait.collectives.launch import join
    from plait.collectives.work import Work
    from plait.profiles import MetaRoceProfile, Profile
    from plait.transport.connection import Connection
    from plait.transport.endpoint import Endpoint
    from plait.transport.faults import Faults
    from plait.transport.listener import Listener
    from plait.transport.operations import Operation, Received, Waitable
    from plait.transport.probes import PathProbe
    from plait.transport.regions import Region, RemoteRegion
    from plait.transport.stats import (
        ConnectionStats,
        EndpointStats,
        MetaRoceStats,
        PlaneStats,
        PortStats,
    )

__version__ = "0.1.0"

__all__ = [
    "ClosedError",
    "CollectiveError",
    "CollectiveMismatchError",
    "Communicator",
    "CommunicatorStats",
    "ConfigError",
    "Connection",
    "ConnectionStats",
    "CorruptionError",
    "Costs",
    "DeadlockError",
    "Endpoint",
    "EndpointStats",
    "Faults",
    "Listener",
    "MetaRoceProfile",
    "MetaRoceStats",
    "MismatchError",
    "Operation",
    "PathProbe",
    "PeerLostError",
    "PlaitError",
    "PlaneStats",
    "PortStats",
    "Profile",
    "ProtocolError",
    "RankLostError",
    "Received",
    "Region",
    "RemoteAccessError",
    "RemoteRegion",
    "SetupError",
    "TransferError",
    "WaitTimeoutError",
    "Waitable",
    "Work",
    "join",
]

# Imported on first use, so that a command pays only for what it needs.
_HOMES = {
    "collectives.checks": ("CommunicatorStats",),
    "collectives.communicator": ("Communicator",),
    "collectives.costs": ("Costs",),
    "collectives.launch": ("join",),
    "collectives.work": ("Work",),
    "profiles": ("MetaRoceProfile", "Profile"),
    "transport.connection": ("Connection",),
    "transport.endpoint": ("Endpoint",),
    "transport.faults": ("Faults",),
    "transport.listener": ("Listener",),
    "transport.operations": ("Operation", "Received", "Waitable"),
    "transport.probes": ("PathProbe",),
    "transport.regions": ("Region", "RemoteRegion"),
    "transport.stats": (
        "ConnectionStats",
        "EndpointStats",
        "MetaRoceStats",
        "PlaneStats",
        "PortStats",
    ),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"plait.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'plait' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
