"""``plait lab``: a scenario's fabric in network namespaces."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from plait import units
from plait.cli import flags
from plait.cli.values import parse_flag, parse_settings
from plait.errors import ConfigError

if TYPE_CHECKING:
    from plait.lab.design import Design

app = typer.Typer(
    help="Run a scenario on real packets, in network namespaces.", no_args_is_help=True
)

Scenario = Annotated[str, Argument(metavar="SCENARIO.yaml")]
Name = Annotated[str | None, flags.flag("NAME", "Which lab. Needed only if several are up.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any key, as fabric.hosts=8.")
]
Word = Annotated[str | None, flags.flag("NAME", "Replaces the scenario's.")]
Nodes = Annotated[
    list[str] | None, Argument(metavar="[NODE [NODE]]", help="A host, a switch, or a link's ends.")
]
Plane = Annotated[int | None, flags.flag("N", "A whole plane, or with a host its port there.")]


def _design(
    scenario: str, settings: list[str] | None, *, needs_traffic: bool, **keys: Any
) -> Design:
    from plait.lab import limits
    from plait.lab.design import Design
    from plait.sim.loader import load
    from plait.sim.runner import blaming

    given = {key: value for key, value in keys.items() if value is not None}
    experiment = load(scenario, given | parse_settings(settings or []), needs_traffic=needs_traffic)
    with blaming(scenario):
        limits.check_fabric(experiment)
    return Design(experiment)


@app.command()
def run(
    scenario: Annotated[
        str | None, Argument(metavar="[SCENARIO.yaml]", help="Or else that of a lab that is up.")
    ] = None,
    name: Name = None,
    protocol: Word = None,
    profile: Word = None,
    seed: Annotated[int | None, flags.flag("N", "Replaces the scenario's.")] = None,
    settings: Settings = None,
    out: Annotated[str | None, flags.flag("DIR", "Write the results there.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Run a scenario's traffic and faults, and verify the data."""
    from plait.cli import lab_view, sim_view
    from plait.lab import faults, limits, traffic
    from plait.lab.lab import Lab
    from plait.lab.registry import Entry
    from plait.sim.output import check_writable
    from plait.sim.runner import blaming

    changes = protocol or profile or settings or seed is not None
    if (scenario and name) or (changes and not scenario):
        raise ConfigError("give a scenario and its changes, or the --name of a lab that is up")
    if out is not None:
        check_writable(out)
    with contextlib.ExitStack() as stack:
        if scenario:
            keys = {"protocol": protocol, "profile": profile, "seed": seed}
            design = _design(scenario, settings, needs_traffic=True, **keys)
        else:
            lab = (entry := Entry.chosen(name)).open()
            design = lab.design
        with blaming(design.experiment.file):
            limits.check_traffic(design.experiment, design.world)
        if scenario:
            lab, _ = stack.enter_context(Lab.building(design))
        elif design.experiment.faults:
            stack.callback(faults.impose, entry, lab, design.ports)
        results = traffic.run(lab)

    summary = results.summary()
    print(json.dumps(summary) if as_json else lab_view.table(summary))
    if out is not None:
        results.save(out)
    if summary["unfinished"]:
        print(f"plait: {sim_view.why_unfinished(summary)}", file=sys.stderr)
    raise typer.Exit(bool(summary["unfinished"] or not summary["verified"]))


@app.command()
def up(
    scenario: Scenario,
    name: Annotated[str | None, flags.flag("NAME", "By default, the scenario's.")] = None,
    settings: Settings = None,
    as_json: flags.AsJson = False,
) -> None:
    """Build the fabric and leave it up, with no traffic and no faults."""
    from plait.cli import lab_view
    from plait.lab import limits
    from plait.lab.registry import Entry
    from plait.sim.runner import blaming

    entry = Entry(name or re.sub(r"\W+", "-", Path(scenario).stem).strip("-")[:64] or "lab")
    design = _design(scenario, settings, needs_traffic=False)
    with blaming(scenario):
        limits.check_rates(design.world)
    entry.bring_up(design)
    layout = {"name": entry.name, **design.layout()}
    print(json.dumps(layout) if as_json else lab_view.layout(layout))


@app.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    node: Annotated[str, Argument(metavar="NODE", help="A host or a switch.")],
    command: Annotated[list[str], Argument(metavar="COMMAND...")],
    name: Name = None,
) -> None:
    """Run a program on a node. On a host, plait's endpoints are set up for the fabric."""
    from plait.lab.agents import environment
    from plait.lab.registry import Entry
    from plait.sim.faults import node_named
    from plait.transport.srv6 import VARIABLE

    lab = (entry := Entry.chosen(name)).open()
    number, variables = node_named(node, lab.design.fabric), environment(lab)
    if number < lab.design.fabric.hosts:
        variables["PLAIT_SOCKET_IFNAME"] = ",".join(lab.design.planes(number))
        variables[VARIABLE] = str(entry.paths_file(number)) if lab.design.source_routed else ""
    if command[0] == "--":
        del command[0]
    if not command:
        raise ConfigError("give a command to run")
    line = [*lab.spaces.entering(number), *command]
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, and the program would inherit it
        signal.signal(ignored, signal.SIG_DFL)
    os.execve(line[0], line, os.environ | variables)


@app.command()
def fail(
    nodes: Nodes = None,
    plane: Plane = None,
    loss: Annotated[str | None, flags.flag("P", "Lose only this share; 100% is silent.")] = None,
    speed: Annotated[str | None, flags.flag("P", "Leave this share of the rate.")] = None,
    name: Name = None,
    as_json: flags.AsJson = False,
) -> None:
    """Make a link, switch, NIC or plane dead, lossy or slow."""
    from plait.lab import faults
    from plait.lab.registry import Entry

    if not nodes and plane is None:
        raise ConfigError("name what is to fail: a host, a switch, a link's ends, or a --plane")
    dead = loss is None and speed is None
    lost = parse_flag("--loss", units.parse_share, loss) if loss is not None else float(dead)
    left = parse_flag("--speed", units.parse_share, speed) if speed is not None else 1
    if left < 0.001:
        raise ConfigError("--speed must be at least 0.1%")
    lab = (entry := Entry.chosen(name)).open()
    ports = faults.ports_named(lab, nodes or [], plane)
    faults.impose(entry, lab, ports, loss=lost, speed=left, carrier=not dead)
    if as_json:
        print(json.dumps(_changed(entry.name, lab.design, ports)))


@app.command()
def repair(
    nodes: Nodes = None, plane: Plane = None, name: Name = None, as_json: flags.AsJson = False
) -> None:
    """Undo `fail` there, or with nothing named, everywhere."""
    from plait.lab import faults
    from plait.lab.registry import Entry

    lab = (entry := Entry.chosen(name)).open()
    ports = faults.ports_named(lab, nodes or [], plane)
    faults.impose(entry, lab, ports)
    if as_json:
        print(json.dumps(_changed(entry.name, lab.design, ports)))


def _changed(name: str, design: Design, ports: list[int]) -> dict[str, Any]:
    return {"name": name, "ports": [design.fabric.port_name(port) for port in ports]}


@app.command()
def probe(
    name: Name = None,
    probes: Annotated[int, Option(metavar="N", help="The least that cross each link.")] = 1000,
    as_json: flags.AsJson = False,
) -> None:
    """Send EV probes over all paths, and name what is dead or lossy."""
    from plait.cli import lab_view
    from plait.lab.location import locate
    from plait.lab.probing import probe_lab
    from plait.lab.registry import Entry

    observations = probe_lab(Entry.chosen(name).open(), probes)
    findings = locate(observations)
    summary = {
        "paths": len(observations),
        "probes": sum(each.sent for each in observations),
        "lost": sum(each.sent - each.answered for each in observations),
        "faults": [{"suspects": f.suspects, "loss": f.loss, "dead": f.dead} for f in findings],
    }
    print(json.dumps(summary) if as_json else lab_view.findings(summary, findings))
    raise typer.Exit(bool(findings))


@app.command()
def down(
    name: Name = None,
    everything: Annotated[bool, Option("--all", help="Every lab of yours.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """End a lab and the programs in it, or clear what a kill has left."""
    from plait.lab.registry import Entry, names

    if everything and name:
        raise ConfigError("give --name or --all, not both")
    if everything or not (name or names()):  # with no lab up, there is nothing to do
        entries = [Entry(each) for each in names()]
    else:
        entries = [Entry.chosen(name)]
    for entry in entries:
        entry.take_down()
    if as_json:
        print(json.dumps({"names": [entry.name for entry in entries]}))


@app.command()
def paths(
    scenario: Scenario,
    host: Annotated[str, Argument(metavar="HOST", help="As 3 or host3.")],
    to: Annotated[str | None, flags.flag("HOSTS", "Its peers, as 0-63. By default all.")] = None,
    as_json: Annotated[bool, Option("--json", help="It prints one JSON object anyway.")] = False,
) -> None:
    """Print a host's SRv6 paths, for PLAIT_SRV6 on a real fabric."""
    from plait.lab.paths import Paths
    from plait.sim.faults import node_named
    from plait.sim.flows import host_array
    from plait.sim.loader import load
    from plait.sim.values import host_ranges

    fabric = load(scenario, {}, needs_traffic=False).fabric
    if (source := node_named(host, fabric)) >= fabric.hosts:
        raise ConfigError(f"{host} is a switch, and only hosts have paths")
    peers = host_array((to and host_ranges(to)) or None, fabric.hosts)
    print(Paths(fabric).routes(source, peers.tolist()).to_json(), end="")
