"""``plait sim``: traffic on a simulated fabric. It uses argparse, to start quickly."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

from plait.cli.quick import Parser, quick_start
from plait.cli.values import parse_settings
from plait.errors import ConfigError

if TYPE_CHECKING:
    from plait.sim.model import Experiment, Outcome

PURPOSE = "Simulate traffic on a fabric, packet by packet."


def make_parser() -> Parser:
    parser = Parser("sim", "[SCENARIO.yaml]", PURPOSE)
    add = parser.add_option
    parser.add_operand(
        "scenario", nargs="?", metavar="SCENARIO.yaml", help="Options replace its keys."
    )
    add("--topology", metavar="FILE", help="An htsim .topo or an HPCC topology.")
    add("--traffic", metavar="FILE", help="An htsim .cm or an HPCC flow file.")
    add("--start-unit", metavar="UNIT", help="Of that file's start times: ps, ns, us, ms or s.")
    add("--protocol", metavar="NAME", help="mrc (the default), metaroce or roce.")
    add("--profile", metavar="NAME", help="spec (the default), host or htsim.")
    add("--seed", metavar="N", type=int, help="Decides every random value (by default 1).")
    add("--set", metavar="KEY=VALUE", action="append", help="Any key, as fabric.hosts=64.")
    add("--out", metavar="DIR", help="Write the results there, as JSON and CSV.")
    add("--report", metavar="F.html", help="Write one page of charts, which opens offline.")
    add("--pcap", metavar="FILE", help="Carry real bytes, and capture the packets that arrive.")
    add("--snaplen", metavar="N", type=int, help="Capture only so many bytes of each packet.")
    parser.add_shared_options()
    return parser


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = make_parser()
    args = parser.parse_args(arguments)
    if args.scenario is None and not args.set and None in (args.topology, args.traffic):
        parser.error("give a scenario file, or both --topology and --traffic")
    if args.start_unit is not None and args.traffic is None:
        parser.error("--start-unit goes with --traffic; in a scenario, use the key start_unit")
    if args.snaplen is not None and args.pcap is None:
        parser.error("--snaplen goes with --pcap")
    if not 0 <= (args.seed or 0) < 2**64:
        parser.error("--seed must be from 0 to 2^64 - 1")
    return args


def main(arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    args = _parse(arguments)
    with quick_start():
        from plait.cli import sim_view
        from plait.sim import formats, model
        from plait.sim.results import Results

    if args.out is not None:
        from plait.sim.output import check_writable

        check_writable(args.out)
    if args.report is not None:
        from plait.report import output, simulation

        output.check(args.report)
    options = {
        "protocol": _choice("--protocol", args.protocol, get_args(model.Protocol)),
        "profile": _choice("--profile", args.profile, get_args(model.ProfileName)),
        "seed": args.seed,
        "topology": args.topology,
        "traffic": args.traffic,
        "start_unit": _choice("--start-unit", args.start_unit, formats.START_UNITS),
    }
    given = {name: value for name, value in options.items() if value is not None}
    experiment = _experiment(args.scenario, given, args.set or [])
    experiment = replace(experiment, always_sample=args.report is not None)
    outcome = _run(experiment, args)
    results = Results(experiment, outcome)

    summary = results.summary()
    _print(json.dumps(summary) if args.json else sim_view.table(summary))
    if args.out is not None:
        results.save(args.out)
    if args.report is not None:
        output.write(simulation.page(results), args.report)
    if summary["unfinished"]:
        print(f"plait: {sim_view.why_unfinished(summary)}", file=sys.stderr)
        return 1
    return 0


def _run(experiment: Experiment, args: argparse.Namespace) -> Outcome:
    """A long run is told of before and after, on a terminal or not."""
    from plait.cli import sim_view
    from plait.sim import effort, runner

    size, packets = effort.effort(experiment)
    is_long = packets >= effort.LONG_RUN and not experiment.until
    if is_long:
        runner.check(experiment)
        seconds = packets * effort.seconds_per_packet(experiment)
        print(f"plait: {sim_view.forecast(packets, seconds)}", file=sys.stderr, flush=True)
    began = time.monotonic()
    with sim_view.progress(len(experiment.flows), size) as progress:
        outcome = runner.run(experiment, progress, pcap=args.pcap, snaplen=args.snaplen)
    if is_long:
        sent = outcome.data_packets + outcome.retransmits
        print(f"plait: {sim_view.speed(sent, time.monotonic() - began)}", file=sys.stderr)
    return outcome


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # as under `head`; Python would try again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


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
    return load({} if scenario is None else scenario, overrides | parse_settings(settings))
