"""``plait plan``: from a GPU count to a fabric."""

import json
import re
import sys
from typing import Annotated

from typer import Argument, Option

from plait.cli.flags import AsJson, Report, flag
from plait.errors import ConfigError

PURPOSE = """Design a fabric, with its wiring, bill and settings.

Describe the cluster in a file, or by flags alone for generic switches. Flags replace a file's keys.
"""

_NEEDED = ("nodes", "nics_per_node", "nic_speed", "leaf_ports")


def plan(
    cluster: Annotated[str | None, Argument(metavar="[CLUSTER.yaml]", show_default=False)] = None,
    nodes: Annotated[str | None, flag("N", "Servers.")] = None,
    gpus_per_node: Annotated[str | None, flag("N", "By default 8.")] = None,
    nics_per_node: Annotated[str | None, flag("N", "On the compute fabric.")] = None,
    nic_speed: Annotated[str | None, flag("R", "Of one NIC, over all planes, as 400G.")] = None,
    leaf_ports: Annotated[str | None, flag("N", "Counted at the speed of a link.")] = None,
    spine_ports: Annotated[str | None, flag("N", "By default, as a leaf.")] = None,
    rails: Annotated[str | None, flag("N", "Makes it rail-optimised.")] = None,
    planes: Annotated[str | None, flag("N", "Each NIC is split among them.")] = None,
    oversubscription: Annotated[str | None, flag("2:1", "At a leaf.")] = None,
    compare: Annotated[bool, Option("--compare", help="Show the usual alternatives.")] = False,
    predict: Annotated[
        bool, Option("--predict", help="Simulate bus bandwidth and step time. Takes minutes.")
    ] = False,
    out: Annotated[str | None, flag("DIR", "Write the wiring list, bill and configs.")] = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    written = {
        "nodes": nodes,
        "gpus_per_node": gpus_per_node,
        "nics_per_node": nics_per_node,
        "nic_speed": nic_speed,
        "leaf_ports": leaf_ports,
        "spine_ports": spine_ports,
        "rails": rails,
        "planes": planes,
        "oversubscription": oversubscription,
    }
    keys = {key: value for key, value in written.items() if value is not None}
    if cluster is None and (missing := [k for k in _NEEDED if k not in keys]):
        raise ConfigError(f"give a cluster file, or also {', '.join(map(_as_flag, missing))}")

    from plait import planning
    from plait.report import output

    if report is not None:
        output.check(report)
    try:
        made = planning.plan(cluster, **keys)
    except ConfigError as error:
        named = "|".join(written if cluster is None else keys)
        pattern = rf"^({named})(?=:)" + (
            rf"|\b({named})(?= \d| left out)" if cluster is None else ""
        )
        text = re.sub(pattern, lambda key: _as_flag(key[0]), str(error)) if named else str(error)
        raise ConfigError(text) from None
    if predict and sys.stderr.isatty():
        print("Simulating, for one to five minutes a design.", file=sys.stderr)
    wanted = {"compare": compare, "predict": predict}
    summary = made.summary(**wanted) if out is None else made.save(out, **wanted)
    if as_json:
        print(json.dumps(summary))
    else:
        from plait.cli.plan_view import print_plan

        print_plan(summary)
        if out is not None:
            print(f"\nThe files are in {out}, where README.md says what each is for.")
    if report is not None:
        from plait.report.plan import page

        output.write(page(made, summary), report)


def _as_flag(key: str) -> str:
    return "--" + key.replace("_", "-")
