"""The packet-level simulator."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plait.sim.api import simulate
    from plait.sim.network import Network
    from plait.sim.results import Results
    from plait.sim.sweeps.api import sweep
    from plait.sim.sweeps.results import Sweep

__all__ = ["Network", "Results", "Sweep", "simulate", "sweep"]

_HOMES = {
    "Network": "network",
    "Results": "results",
    "Sweep": "sweeps.results",
    "simulate": "api",
    "sweep": "sweeps.api",
}

if not TYPE_CHECKING:
    # Imported on first use: a run from htsim's files needs neither YAML nor pydantic.
    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'plait.sim' has no attribute {name!r}")
        return getattr(import_module(f"plait.sim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
