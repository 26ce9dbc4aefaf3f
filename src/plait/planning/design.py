"""Every decision of steps 1 to 4. It is arithmetic, and builds no graph."""

from __future__ import annotations

from dataclasses import dataclass

from plait.fabric.limits import MOST_HOSTS, MOST_LINKS
from plait.planning.catalogue import Catalogue
from plait.planning.cluster import Cluster, Layout, Nos
from plait.planning.explain import explain_leaves, explain_spines
from plait.planning.nics import PORT_SPEEDS, Nics, choose_nics
from plait.planning.reasons import Reasons, Step
from plait.planning.scale import Stage, stages_of
from plait.planning.sizing import Need, Sizing, size
from plait.planning.switches import Switch, choose_switches
from plait.planning.values import Impossible, ratio, speed

_USUAL_RATIO = {"pre-training": 1, "mixed": 1, "fine-tuning": 2, "inference": 2}
_LEAST_SPINES = 4
_LAYOUTS = {
    "top-of-rack": "a server's NICs go to the nearest leaf",
    "rail-optimised": "NIC n of every server is on rail n, where collectives send most",
    "rail-only": "each rail is a network of its own, and traffic changes rail inside a server",
}


@dataclass(frozen=True)
class Design:
    cluster: Cluster
    stages: tuple[Stage, ...]
    nics: Nics
    sizing: Sizing
    reasons: Reasons

    @property
    def switches(self) -> tuple[Switch, Switch, Switch]:
        """Leaf, spine and core."""
        need = self.sizing.need
        return need.leaf, need.spine, need.core

    @property
    def nos(self) -> Nos | None:
        """Decides how ports are named. InfiniBand has none."""
        if self.cluster.technology == "infiniband":
            return None
        makers = {switch.part.get("maker") for switch in self.switches}
        return self.cluster.nos or ("cumulus" if makers <= {"NVIDIA", None} else "sonic")


def decide(cluster: Cluster, catalogue: Catalogue, *, generic: bool) -> Design:
    """`generic` is for a request by flags alone, which takes no models and no advice."""
    reasons = Reasons()
    stages = stages_of(cluster, reasons)
    nics = choose_nics(cluster, stages[-1].gpus, catalogue, reasons, generic=generic)
    uplink_bps = cluster.uplink_speed or nics.link_bps
    nic_key = "nic_speed" if cluster.nic_speed else "nic"  # whichever gave the speed
    for key, bps in ((nic_key, nics.link_bps), ("uplink_speed", uplink_bps)):
        if bps not in PORT_SPEEDS:
            raise Impossible(key, f"no port runs at {speed(bps)}")
    leaf, spine, core = choose_switches(cluster, nics.link_bps, catalogue, reasons)
    layout, rails = _layout(cluster, stages[-1].nodes, nics, leaf, reasons, generic)
    usual = _USUAL_RATIO[cluster.workload]
    need = Need(
        nodes=stages[-1].nodes,
        nics_per_node=nics.per_node,
        planes=cluster.planes,
        link_bps=nics.link_bps,
        uplink_bps=uplink_bps,
        layout=layout,
        rails=rails,
        oversubscription=cluster.oversubscription or usual,
        leaf=leaf,
        spine=spine,
        core=core,
    )
    sizing = size(need, cluster)
    _check_limits(sizing)
    reasons.steps[Step.LEAVES] += explain_leaves(sizing, cluster)
    reasons.steps[Step.SPINES] += explain_spines(sizing, cluster)
    if not (cluster.spines and cluster.links_per_pair):
        why = (
            "as given"
            if cluster.oversubscription
            else f"the most that is usual for {cluster.workload}"
        )
        reasons.add(
            Step.OVERSUBSCRIPTION, f"The aim at a leaf is {ratio(need.oversubscription)}, {why}."
        )
    if not generic:
        _advise(cluster, sizing, usual, reasons)
    return Design(cluster, stages, nics, sizing, reasons)


def _check_limits(sizing: Sizing) -> None:
    nics = sizing.need.nodes * sizing.need.nics_per_node
    links = sizing.links + nics  # the graph also joins each NIC to its server
    for count, things, most in ((nics, "NICs", MOST_HOSTS), (links, "links", MOST_LINKS)):
        if count > most:
            raise Impossible(
                "nodes", f"this has {count:,} {things}, and a plan holds at most {most:,}"
            )


def _layout(
    cluster: Cluster, nodes: int, nics: Nics, leaf: Switch, reasons: Reasons, generic: bool
) -> tuple[Layout, int]:
    layout, why = cluster.layout, "as given"
    if not layout and cluster.rails:
        layout = "rail-optimised"
    elif not layout:
        layout, why = "top-of-rack", "by default"
        if not generic and cluster.workload in ("pre-training", "mixed") and nics.per_node > 1:
            layout, why = _layout_to_train(nodes, nics, leaf.ports(nics.link_bps))
    rails = 1 if layout == "top-of-rack" else cluster.rails or nics.per_node
    if layout == "top-of-rack" and (cluster.rails or 1) > 1:
        raise Impossible("rails", "a top-of-rack layout has no rails")
    if nics.per_node % rails:
        raise Impossible(
            "rails", f"a server's {nics.per_node} NICs cannot be shared evenly among {rails} rails"
        )
    if rails == 1 and layout != "top-of-rack":
        layout, why = "top-of-rack", "as there is only one rail"
    planes = (
        f" There are {cluster.planes} planes, which share nothing." if cluster.planes > 1 else ""
    )
    reasons.steps[Step.LEAVES].insert(
        0, f"{layout.capitalize()}, {why}: {_LAYOUTS[layout]}.{planes}"
    )
    return layout, rails


def _layout_to_train(nodes: int, nics: Nics, leaf_ports: int) -> tuple[Layout, str]:
    if nodes * nics.per_node <= leaf_ports:
        return "top-of-rack", "as one switch has a port for every NIC"
    if 4 * nodes < leaf_ports:  # under half of a leaf's downlinks
        return "top-of-rack", "as rails would leave the leaves more than half empty"
    return "rail-optimised", "by default"


def _advise(cluster: Cluster, sizing: Sizing, usual: int, reasons: Reasons) -> None:
    if cluster.transport == "roce" and cluster.planes > 1:
        reasons.warnings.append(
            "RoCE keeps a connection to one plane: to fill a NIC, use several connections, or MRC "
            "or MetaRoCE"
        )
    if not (spines := sizing.to_spines.switches):
        return
    if sizing.leaf_ratio > (aim := cluster.oversubscription or usual) * 1.0001:
        reasons.warnings.append(
            f"these counts give {ratio(sizing.leaf_ratio)} at a leaf, and the aim is {ratio(aim)}"
        )
    if spines == 1 and cluster.planes == 1:
        reasons.warnings.append(
            "a leaf has only one spine, whose failure would cut it off: set spines to have more"
        )
    elif cluster.transport == "roce" and spines < _LEAST_SPINES:
        reasons.warnings.append(
            f"Juniper advises {_LEAST_SPINES} spines or more, having seen PFC storms with 2 under "
            f"a double failure, and a leaf here has {spines}: set spines to have more"
        )
