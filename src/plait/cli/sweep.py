"""``plait sweep``: one scenario over many values and seeds."""

import itertools
import json
import re
from collections.abc import Iterable
from typing import Annotated, Any

from typer import Argument, Option

from plait import units
from plait.cli import flags
from plait.cli.values import parse_flag, parse_value
from plait.errors import ConfigError, PlaitError

PURPOSE = """Simulate a scenario with many values and seeds.

Every combination of the values is run, but for those whose results are in --out already.
"""

_VARY = (
    "Any key, as fabric.hosts=16,64 or seed=1-5; may be repeated. "
    "Keys vary together as protocol+fabric.planes=mrc+4,roce+1."
)
_TOKEN = re.compile(r"""(?<![^\s,+:\[{])(?:"[^"]*"|'[^']*')|.""", re.DOTALL)
_GROUPED = re.compile(r"(?<![^,+\s])[1-9]\d{0,2},0\d\d(?!\d)")  # 1,500 may well be two values
_SEEDS = re.compile(r"(\d{1,20})(?:-(\d{1,20}))?")


def sweep(
    scenario: Annotated[str, Argument(metavar="SCENARIO.yaml")],
    vary: Annotated[list[str], Option(metavar="KEY=A,B,...", help=_VARY)],
    out: Annotated[str | None, Option(metavar="DIR", help="Keep each result there.")] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Local processes: by default, one for each core.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on Dask, as tcp://HOST:8786.")
    ] = None,
    timeout: Annotated[
        str, Option(metavar="N", help="Seconds to wait for the scheduler, or for any worker.")
    ] = "20",
    report: flags.Report = None,
    as_json: flags.AsJson = False,
) -> None:
    from plait import sim
    from plait.cli import sweep_view
    from plait.report import output

    if report is not None:
        output.check(report)
    axes = parse_axes(vary)
    with sweep_view.progress() as progress:
        results = sim.sweep(
            scenario,
            axes,
            out=out,
            workers=workers,
            scheduler=scheduler,
            timeout=parse_flag("--timeout", units.parse_seconds, timeout),
            progress=progress,
        )
    summary = results.summary()
    print(json.dumps(summary) if as_json else sweep_view.table(summary))
    if report is not None:
        from plait.report.sweep import page

        output.write(page(results), report)
    if failed := sum(run["error"] is not None for run in results.runs):
        raise PlaitError(f"{failed:,} of {len(results.runs):,} runs failed")


def parse_axes(options: Iterable[str]) -> dict[Any, Iterable[Any]]:
    from plait.text import as_typed

    axes: dict[Any, Iterable[Any]] = {}
    for option in options:
        name, equals, written = (part.strip() for part in as_typed(option).partition("="))
        name = name.lower()
        keys = tuple(key.strip() for key in name.split("+"))
        if not (equals and all(keys)):
            raise ConfigError(f"--vary takes KEY=A,B,..., as fabric.hosts=16,64, not {option!r}")
        if name in axes or keys in axes:
            raise ConfigError(f"{name}: is varied twice")
        if grouped := _GROUPED.search(written):
            raise ConfigError(
                f"--vary {name}: {grouped[0]!r} is ambiguous, as a comma ends a value: "
                "write a number without it"
            )
        values = _split(written, ",")
        if len(keys) > 1:
            axes[keys] = [[_value(name, part) for part in _split(each, "+")] for each in values]
        elif name == "seed":
            axes[name] = itertools.chain(*map(_seeds, values))
        else:
            axes[name] = [_value(name, each) for each in values]
    return axes


def _split(text: str, separator: str) -> list[str]:
    """But not inside brackets or quotes."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == separator and depth <= 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _value(name: str, text: str) -> Any:
    if not text:
        raise ConfigError(f"--vary {name}: a value is empty; to leave the key out, write null")
    return parse_value(f"--vary {name}", text)


def _seeds(text: str) -> range:
    match = _SEEDS.fullmatch(text)
    if not (seeds := match and range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise ConfigError(f"--vary seed: {text!r} is not a whole number, or a range like 1-5")
    return seeds
