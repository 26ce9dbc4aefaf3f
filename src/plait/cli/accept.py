"""``plait accept``: verdicts on what test tools printed."""

import json
from collections.abc import Callable
from typing import Annotated, TypeVar

import typer
from typer import Argument, Option

from plait.cli.flags import AsJson, Report, flag
from plait.cli.values import parse_flag
from plait.errors import ConfigError

PURPOSE = """Judge a cluster by the output of its tests.

Reads nccl-tests, perftest, iperf3, ethtool -S, hw_counters, lldpctl and nvidia-smi. Flags replace
the plan's figures. Exits 1 if anything fails.
"""

T = TypeVar("T")


def accept(
    files: Annotated[list[str], Argument(metavar="FILE...", help="- is standard input.")],
    plan: Annotated[str | None, flag("CLUSTER.yaml", "Gives thresholds and cabling.")] = None,
    predict: Annotated[
        bool, Option("--predict", help="Hold bus bandwidth to a simulation of the plan.")
    ] = False,
    line_rate: Annotated[str | None, flag("R", "Of one NIC, as 400G.")] = None,
    max_latency: Annotated[str | None, flag("T", "For p99.9 as it is printed, as 5us.")] = None,
    nics_per_node: Annotated[str | None, flag("N", "For the bound on bus bandwidth.")] = None,
    oversubscription: Annotated[str | None, flag("2:1", "For that bound; by default 1:1.")] = None,
    priority: Annotated[str | None, flag("N", "Of the RoCE class; by default 3.")] = None,
    nodes: Annotated[str | None, flag("N", "Of a collective with no Rank lines.")] = None,
    collective: Annotated[str | None, flag("NAME", "Of a run that does not name it.")] = None,
    host: Annotated[str | None, flag("NAME", "Whose output it is, if it does not say.")] = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    from plait import planning, units
    from plait.cli.accept_view import print_report
    from plait.planning import accept as acceptance
    from plait.planning.qos import ROCE_PRIORITY
    from plait.report import output

    if report is not None:
        output.check(report)
    if predict and (plan is None or line_rate or nics_per_node or oversubscription):
        raise ConfigError(
            "--predict needs --plan, and takes the NICs and the oversubscription from it alone"
        )
    given = _parsed("priority", priority, _between(0, 7))
    criteria = acceptance.Criteria(
        line_bps=_parsed("line-rate", line_rate, units.parse_rate),
        max_latency_us=_parsed("max-latency", max_latency, _microseconds),
        nics_per_node=_parsed("nics-per-node", nics_per_node, _between(1, 1024)),
        oversubscription=_parsed("oversubscription", oversubscription, units.parse_ratio),
        priority=ROCE_PRIORITY if given is None else given,
        nodes=_parsed("nodes", nodes, _between(1, 2**24)),
        collective=_parsed("collective", collective, _collective),
        host=host,
        plan=None if plan is None else planning.plan(plan),
        predict=predict,
    )
    result = acceptance.accept(files, criteria)
    if as_json:
        print(json.dumps(result, allow_nan=False))
    else:
        print_report(result)
    if report is not None:
        from plait.report.acceptance import page

        output.write(page(result, criteria), report)
    raise typer.Exit(1 if result["verdict"] == "fail" else 0)


def _parsed(flag: str, text: str | None, parse: Callable[[str], T]) -> T | None:
    return None if text is None else parse_flag(f"--{flag}", parse, text)


def _between(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.strip().isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise ConfigError(f"{text!r} is not a whole number from {least} to {most:,}")
        return int(text)

    return parse


def _microseconds(text: str) -> float:
    from plait.units import parse_picoseconds

    if not (picoseconds := parse_picoseconds(text)):
        raise ConfigError("must be more than 0")
    return picoseconds / 1e6


def _collective(text: str) -> str:
    from plait.planning.bounds import COLLECTIVES

    spellings = {name.replace("_", ""): name for name in COLLECTIVES}
    if name := spellings.get(text.lower().removesuffix("_perf").replace("_", "").replace("-", "")):
        return name
    raise ConfigError(f"{text!r} is not one of {', '.join(COLLECTIVES)}")
