"""``plait sim``: traffic on a simulated fabric."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer
from typer import Argument, Option

from plait.errors import ConfigError

if TYPE_CHECKING:
    from plait.sim.model import Experiment


def sim(
    scenario: Annotated[
        str | None, Argument(metavar="[SCENARIO.yaml]", help="Options override its keys.")
    ] = None,
    topology: Annotated[
        str | None, Option(metavar="FILE", help="An htsim .topo or an HPCC topology.")
    ] = None,
    traffic: Annotated[
        str | None, Option(metavar="FILE", help="An htsim .cm or an HPCC flow file.")
    ] = None,
    start_unit: Annotated[
        str | None, Option(metavar="UNIT", help="Of that file's start times: ps, ns, us, ms or s.")
    ] = None,
    protocol: Annotated[str | None, Option(metavar="NAME", help="mrc (default) or roce.")] = None,
    profile: Annotated[
        str | None, Option(metavar="NAME", help="spec (default), host or htsim.")
    ] = None,
    seed: Annotated[
        int | None,
        Option(metavar="N", min=0, max=2**64 - 1, help="Decides every random value (default 1)."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any key of a scenario, as fabric.hosts=64."),
    ] = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Write JSON and CSV there.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Simulate traffic on a fabric, packet by packet."""
    if scenario is None and (topology is None or traffic is None) and not settings:
        raise ConfigError("give a scenario file, or both --topology and --traffic")
    with _quick_start():
        from plait.cli import sim_view
        from plait.sim import formats, model, runner
        from plait.sim.results import Results

    if out is not None:
        from plait.sim.output import check_writable

        check_writable(out)
    options = {
        "protocol": _choice("--protocol", protocol, get_args(model.Protocol)),
        "profile": _choice("--profile", profile, get_args(model.ProfileName)),
        "seed": seed,
        "topology": topology,
        "traffic": traffic,
        "start_unit": _choice("--start-unit", start_unit, formats.START_UNITS),
    }
    given = {name: value for name, value in options.items() if value is not None}
    experiment = _experiment(scenario, given, settings or [])
    with sim_view.progress(len(experiment.flows)) as progress:
        results = Results(experiment, runner.run(experiment, progress))

    summary = results.summary()
    print(json.dumps(summary) if as_json else sim_view.table(summary), flush=True)
    if out is not None:
        results.save(out)
    if summary["unfinished"]:
        print(f"plait: {sim_view.why_unfinished(summary)}", file=sys.stderr)
        raise typer.Exit(1)


@contextlib.contextmanager
def _quick_start() -> Iterator[None]:
    """Imports are much of a short run. They leave no garbage, and nothing here needs BLAS."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _choice(flag: str, word: str | None, choices: Collection[str]) -> str | None:
    if word is not None and word.lower() not in choices:
        raise ConfigError(f"{flag}: {word!r} is unknown; choose from {', '.join(choices)}")
    return word and word.lower()


def _experiment(scenario: str | None, options: dict[str, Any], settings: list[str]) -> Experiment:
    if scenario is None and not settings:
        from plait.sim.files import from_files  # needs neither YAML nor pydantic

        return from_files(**options)

    from plait.sim.loader import load

    keys = {"topology": "fabric", "start_unit": "traffic.start_unit"}
    overrides = {
        keys.get(name, name): {"file": value} if name in ("topology", "traffic") else value
        for name, value in options.items()
    }
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not (key and equals):
            raise ConfigError(f"--set takes KEY=VALUE, as fabric.hosts=64, not {setting!r}")
        overrides[key.strip()] = value.strip() or None
    return load({} if scenario is None else scenario, overrides)
