"""The keys that a sweep varies, and every combination of their values."""

import itertools
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from plait.errors import ConfigError
from plait.fabric.limits import MOST_RUNS
from plait.sim.sweeps.cases import plain

Keys = str | tuple[str, ...]
"""One key, or several that vary together."""


def combinations(axes: Iterable[tuple[Keys, Iterable[Any]]]) -> list[dict[str, Any]]:
    """The last axis changes fastest, but for the seed, which is faster still."""
    listed: list[tuple[Keys, list[Any]]] = []
    varied: set[str] = set()
    for keys, values in sorted(axes, key=lambda axis: _each(axis[0]) == ("seed",)):
        for key in _each(keys):
            if key in varied:
                raise ConfigError(f"{key}: is varied twice")
            varied.add(key)
        listed.append((keys, _listed(keys, values)))
        if math.prod(len(each) for _, each in listed) > MOST_RUNS:
            raise ConfigError(f"this sweep has more runs than the limit of {MOST_RUNS:,}")
    return [
        {key: value for step in point for key, value in step.items()}
        for point in itertools.product(*itertools.starmap(_steps, listed))
    ]


def as_text(value: Any) -> str:
    """Much as it would be typed."""
    if isinstance(value, list):
        return f"[{', '.join(map(as_text, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {as_text(inner)}" for key, inner in value.items()) + "}"
    return value if isinstance(value, str) else json.dumps(value)


def _each(keys: Keys) -> tuple[str, ...]:
    each = keys if isinstance(keys, tuple) else (keys,)
    if not each or not all(isinstance(key, str) and key for key in each):
        raise ConfigError(f"{keys!r} is not a key to vary, like 'fabric.hosts'")
    return tuple(key.lower() for key in each)


def _listed(keys: Keys, values: Iterable[Any]) -> list[Any]:
    name = "+".join(_each(keys))
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise ConfigError(f"{name}: needs a list of values, not {values!r:.60}")
    if not (listed := list(itertools.islice(values, MOST_RUNS + 1))):
        raise ConfigError(f"{name}: has no values")
    return listed


def _steps(keys: Keys, values: list[Any]) -> list[dict[str, Any]]:
    each = _each(keys)
    name = "+".join(each)
    steps: dict[str, dict[str, Any]] = {}
    for value in map(plain, values):
        together = value if isinstance(keys, tuple) else [value]
        if not isinstance(together, list) or len(together) != len(each):
            raise ConfigError(f"{name}: {as_text(value)} must have one value for each key")
        if (text := as_text(value)) in steps:
            raise ConfigError(f"{name}: {text} is given twice")
        steps[text] = dict(zip(each, together, strict=True))
    return list(steps.values())
