"""The page of ``plait sim``."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np

from plait.planning.values import counted, speed
from plait.report import drawing, flows, jobs, links, series
from plait.report.measures import PROTOCOLS, count_and_share, duration, number
from plait.report.page import Block, Notes, Page, Section, Table, settings, subject
from plait.sim.hosts import nic_rates
from plait.sim.model import Experiment
from plait.sim.results import COUNTERS, Results

Data = dict[str, Any]

_EXAMPLES = 3


def page(results: Results) -> Page:
    experiment, outcome, summary = results._experiment, results._outcome, results.summary()
    fabric = experiment.fabric
    faulty = np.zeros(fabric.ports, bool)
    struck = {id(f.ports): f.ports for f in experiment.faults if f.start < outcome.end}
    for ports in struck.values():  # once each, as a flap's faults share their ports
        faulty[ports] = True
    about = [
        PurePath(experiment.file or "Simulation").name,
        f"{PROTOCOLS[summary['protocol']]} on {counted(fabric.hosts, 'host')}",
        counted(fabric.planes, "plane"),
        f"seed {summary['seed']}",
    ]
    return Page(
        subject=subject(*about),
        answer=_answer(summary),
        tone="fail" if summary["unfinished"] else "plain",
        facts=_facts(summary),
        sections=[
            Section("What did not finish", _unfinished(results, summary)),
            Section("Jobs", jobs.blocks(results, summary)),
            Section("Over time", series.blocks(experiment, outcome)),
            Section("Completion times", flows.blocks(results)),
            Section("Links and planes", links.blocks(fabric, outcome, summary["planes"])),
            Section("The fabric", [drawing.draw(fabric, fabric.node_name, faulty=faulty)]),
            Section("Settings", _settings(experiment)),
        ],
    )


def _answer(summary: Data) -> str:
    count, times = summary["flows"], summary["fct_us"]
    if summary["stuck_jobs"]:
        return "Job {name} did not finish: {why}.".format_map(summary["stuck_jobs"][0])
    if summary["unfinished"]:
        first = summary["stuck"][0]
        which = f"{summary['unfinished']:,} of {counted(count, 'flow')} did not finish"
        return f"{which}; as for flow {first['name']}, {first['why']}."
    if of_jobs := jobs.answer(summary):
        return of_jobs
    if not count:
        return "The scenario has no flows."
    if count == 1:
        slowdown = number(summary["slowdown"]["max"])
        return f"The flow took {duration(times['max'])}, which is {slowdown} times the ideal."
    median, slowest = duration(times["p50"]), duration(times["max"])
    return f"All {count:,} flows finished: half took {median} or less, and the slowest {slowest}."


def _facts(summary: Data) -> dict[str, str]:
    own = jobs.facts(summary)
    if not own and summary["fct_us"]["p99"] is not None:
        own["p99 completion time"] = duration(summary["fct_us"]["p99"])
        own["worst slowdown"] = f"{number(summary['slowdown']['max'])} times"
    return {
        **own,
        "whole run": duration(summary["end_us"]),
        "data packets": f"{summary['data_packets']:,}",
        "retransmits": count_and_share(summary["retransmits"], summary["data_packets"]),
        **{title: f"{summary[key]:,}" for key, title in COUNTERS.items() if summary[key]},
    }


def _unfinished(results: Results, summary: Data) -> Iterator[Block]:
    if summary["deadlock"]:
        yield Notes("PFC deadlock", [", ".join(summary["deadlock"])], tone="fail")
    if given_up := summary["stuck_jobs"]:
        yield Notes("Jobs", map("{name}: {why}".format_map, given_up), tone="fail")
    of_reason = defaultdict(list)
    for flow, why in results.stuck.items():
        of_reason[why].append(flow)
    rows = [
        [why, "; ".join(flows.label(results, row) for row in stuck[:_EXAMPLES]), f"{len(stuck):,}"]
        for why, stuck in sorted(of_reason.items(), key=lambda each: -len(each[1]))
    ]
    if rows:
        yield Table("Flows", [["why", "such as", "flows"], *rows], figures_from=2)


def _settings(experiment: Experiment) -> Iterator[Block]:
    fabric, transport = experiment.fabric, experiment.transport
    nics = nic_rates(fabric)
    ran = {
        "seed": experiment.seed,
        "protocol": transport.protocol,
        "profile": transport.profile,
        "routing": experiment.switching.routing,
        "hosts": f"{fabric.hosts:,}",
        "planes": fabric.planes,
        "NIC speed": " to ".join(dict.fromkeys(map(speed, (nics.min(), nics.max())))),
        "switches": f"{fabric.nodes - fabric.hosts:,}",
        "links": f"{fabric.ports // 2:,}",
        "flows": f"{len(experiment.flows):,}",
        "jobs": len(experiment.jobs) or None,
        "accelerator": experiment.accelerator and experiment.accelerator.name,
        "file": experiment.file,
    }
    yield settings("What ran", ran)
    if experiment.scenario:
        yield settings("The scenario, with its overrides", experiment.scenario)
