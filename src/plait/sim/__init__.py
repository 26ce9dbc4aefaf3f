"""The packet-level simulator."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plait.sim.api import simulate
    from plait.sim.network import Network
    from plait.sim.results import Results

__all__ = ["Network", "Results", "simulate"]

if not TYPE_CHECKING:
    # Imported on first use: a run from htsim's files needs neither YAML nor pydantic.
    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'plait.sim' has no attribute {name!r}")
        home = "network" if name == "Network" else "api"
        return getattr(import_module(f"plait.sim.{home}"), name)


def __dir__() -> list[str]:
    return __all__
