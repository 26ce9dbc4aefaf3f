"""Says why flows did not finish."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait.fabric.graph import Fabric, Forwarding
from plait.fabric.routing import forwarding, landing, reaches
from plait.sim.hosts import nic_ports
from plait.sim.model import MICROSECOND, Experiment
from plait.sim.world import World


def find_cycle(edges: Iterable[tuple[int, int]]) -> tuple[int, ...]:
    """Some cycle of a directed graph, or nothing."""
    ordered, graph = sorted(edges), TopologicalSorter[int]()
    for node, _ in ordered:  # the search then starts at the lowest, on any run
        graph.add(node)
    for node, successor in ordered:
        graph.add(successor, node)
    try:
        graph.prepare()
    except CycleError as error:
        return tuple(error.args[1][:-1])  # it ends where it began
    return ()


def _connected(
    fabric: Fabric,
    routes: Forwarding,
    dead: NDArray[np.bool_],
    sources: NDArray[np.int32],
    destinations: NDArray[np.int32],
) -> NDArray[np.bool_]:
    """Whether each plane, a column, still joins each pair of hosts."""
    ports = nic_ports(fabric)
    first, last = ports[sources], ports[landing(fabric, sources, destinations)]
    joined = reaches(routes, fabric.neighbour[first], routes.edge[fabric.neighbour[last]])
    return np.asarray(joined & ~dead[first] & ~dead[last])


def explain(
    experiment: Experiment,
    world: World,
    started: NDArray[np.int64],
    statuses: NDArray[np.int64],
    unfinished: NDArray[np.int64],
    *,
    deadlocked: bool,
) -> dict[int, str]:
    fabric, flows = experiment.fabric, experiment.flows
    dead = world.timeline.dead_ports
    dead_link = dead | dead[fabric.peer]
    cut_off = np.asarray(dead_link[nic_ports(fabric)].all(axis=1))
    ends = flows.source[unfinished], flows.destination[unfinished]
    routes = forwarding(fabric, dead) if dead.any() else world.routes
    planes_lost = (~_connected(fabric, routes, dead_link, *ends)).sum(axis=1)
    patience = f"{experiment.transport.give_up_after / MICROSECOND:,.0f} us"
    checkpoints = {trigger for job in experiment.jobs for trigger in job.checkpoints.values()}

    def reason(flow: int, source: int, destination: int, lost: int) -> str:
        if started[flow] < 0:
            if flows.trigger[flow] in checkpoints:
                return "it waits for a step that did not finish"
            waiting = flows.trigger[flow] >= 0
            return "it waits for flows that did not finish" if waiting else "it had not yet started"
        for host in (source, destination):
            if cut_off[host]:
                return f"{fabric.node_name(host)} is cut off from the fabric"
        if lost == fabric.planes:
            return (
                f"no path leads from {fabric.node_name(source)} to {fabric.node_name(destination)}"
            )
        status = _core.Status(statuses[flow])
        if status is _core.Status.ok:
            return "it was still running when the run was stopped"
        if deadlocked:
            return "PFC is deadlocked"
        if lost and experiment.transport.protocol == "roce":
            return (
                f"it has no path in {lost} of the {fabric.planes} planes, "
                "and a RoCE queue pair cannot change its plane"
            )
        if status is _core.Status.retries_exceeded:
            return "its retries ran out"
        if status in (_core.Status.peer_silent, _core.Status.flushed):
            return f"its connection made no progress for {patience}"
        return f"its connection failed: {status.name.replace('_', ' ')}"

    cases = zip(
        unfinished.tolist(), *(end.tolist() for end in ends), planes_lost.tolist(), strict=True
    )
    return {case[0]: reason(*case) for case in cases}
