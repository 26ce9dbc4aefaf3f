"""The simulator from Python."""

from collections.abc import Mapping
from typing import Any

from plait.sim import runner
from plait.sim.loader import load
from plait.sim.results import Results
from plait.text import StrPath


def simulate(scenario: StrPath | Mapping[str, Any], /, **overrides: Any) -> Results:
    """Runs a scenario file, or a dictionary of the same keys.

    Each override replaces a key, as ``seed=2``, or one further in, as ``**{"fabric.hosts": 64}``.
    Bad input raises `plait.ConfigError`. Flows that cannot finish do not: see `Results.stuck`.
    """
    experiment = load(scenario, overrides)
    return Results(experiment, runner.run(experiment))
