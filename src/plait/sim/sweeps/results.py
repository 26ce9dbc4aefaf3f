"""What a sweep gave: its runs, their spread over seeds, and the files that hold them."""

import csv
import json
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from plait import folders
from plait.sim.sweeps.batch import Run
from plait.sim.sweeps.grid import as_text
from plait.sim.sweeps.store import VERSION, read_saved
from plait.text import StrPath

_JSON, _CSV = "sweep.json", "runs.csv"
_DETAILS = ("planes", "stuck", "stuck_jobs", "deadlock")  # too many for columns
_KIND = ("job", "group", "collective", "algorithm", "ranks", "size_bytes")


class Sweep:
    """The results of a sweep. Runs are in the order of their values, whichever ended first."""

    def __init__(
        self, points: Sequence[Mapping[str, Any]], runs: Sequence[Run], scenario: Mapping[str, Any]
    ) -> None:
        self._scenario = scenario
        self._pairs = [(points[run.index], run) for run in sorted(runs, key=lambda run: run.index)]
        self.varied = list(points[0])
        """The keys."""

    def __repr__(self) -> str:
        failed = sum(run.error is not None for _, run in self._pairs)
        return f"<Sweep of {len(self._pairs)} runs, {failed} failed>"

    def _repr_html_(self) -> str:
        from plait.report import notebook, sweep

        return notebook.show(sweep.page(self))

    @cached_property
    def runs(self) -> list[dict[str, Any]]:
        """The varied keys, `error`, and unless the run failed, the keys of its summary."""
        return [{**point, **(run.summary or {}), "error": run.error} for point, run in self._pairs]

    @cached_property
    def spread(self) -> list[dict[str, Any]]:
        """A row for the runs that differ only in their seed."""
        groups: dict[str, tuple[dict[str, Any], list[Run]]] = {}
        for point, run in self._pairs:
            setting = {key: value for key, value in point.items() if key != "seed"}
            groups.setdefault(json.dumps(setting), (setting, []))[1].append(run)
        return [setting | _over_seeds(runs) for setting, runs in groups.values()]

    def summary(self) -> dict[str, Any]:
        """What ``plait sweep --json`` prints."""
        reused = sum(run.reused for _, run in self._pairs)
        return {"varied": self.varied, "reused": reused, "runs": self.runs, "spread": self.spread}

    def save(self, folder: StrPath) -> None:
        """Writes the summary, and the runs as CSV."""
        rows = [
            {key: as_text(value) for key, value in point.items()}
            | {"error": run.error}
            | dict(_flatten(run.summary or {}))
            for point, run in self._pairs
        ]
        with folders.drafting(folder) as draft:
            with draft.open(_CSV) as file:
                writer = csv.DictWriter(file, dict.fromkeys(key for row in rows for key in row))
                writer.writeheader()
                writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
            with draft.open(_JSON) as file:
                print(json.dumps({"version": VERSION, **self.summary()}), file=file)


def check_writable(folder: StrPath) -> None:
    """Refuses a folder that `Sweep.save` would fail on, or that a newer plait has filled."""
    folders.check_writable(folder, (_JSON, _CSV))
    read_saved(Path(folder, _JSON))


def _flatten(value: Any, *keys: str) -> Iterator[tuple[str, Any]]:
    """Each single value, under a name like ``fct_us.p99`` or ``jobs.0.step_ms.mean``."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if keys or key not in _DETAILS:
                yield from _flatten(inner, *keys, str(key))
    else:
        yield ".".join(keys), value


def _over_seeds(runs: Sequence[Run]) -> dict[str, Any]:
    summaries = [dict(run.summary) for run in runs if run.summary]
    # A run lists its collectives as they first ended, so their places may differ between seeds.
    places: dict[tuple[Any, ...], int] = {}
    for summary in summaries:
        summary["collectives"] = {
            places.setdefault(tuple(each[key] for key in _KIND), len(places)): each
            for each in summary["collectives"]
        }
    return {
        "runs": len(runs),
        "errors": [run.error for run in runs if run.error is not None],
        "jobs": [job["name"] for summary in summaries[:1] for job in summary["jobs"]],
        "collectives": [dict(zip(_KIND, kind, strict=True)) for kind in places],
        "figures": _figures(summaries),
    }


def _figures(summaries: Sequence[dict[str, Any]]) -> dict[str, dict[str, float | None]]:
    samples = defaultdict(list)
    for summary in summaries:
        for name, value in _flatten(summary):
            if isinstance(value, int | float) and name != "seed":
                samples[name].append(value)
    return {
        name: {
            "min": min(values),
            "mean": round(statistics.fmean(values), 6),
            "max": max(values),
            "stdev": round(statistics.stdev(values), 6) if len(values) > 1 else None,
        }
        for name, values in samples.items()
    }


def _cell(value: Any) -> Any:
    return folders.text_cell(value) if isinstance(value, str) else value
