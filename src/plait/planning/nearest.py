"""The nearest designs that work, for a request that does not."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from plait._core import MAX_PLANES
from plait.errors import ConfigError
from plait.planning.catalogue import Catalogue
from plait.planning.cluster import MOST_PORTS, Cluster
from plait.planning.design import Design, decide
from plait.planning.nics import PORT_SPEEDS, G
from plait.planning.reasons import Reasons
from plait.planning.scale import stages_of
from plait.planning.values import Impossible, Pcie, counted, speed

Change = dict[str, Any]

_GIVEN = ("leaves", "spines", "cores", "links_per_pair", "nics_per_leaf", "leaves_per_pod")
_PORTS = ("leaf_ports", "spine_ports", "core_ports")
_SIZES = ("growth", "gpus_in_18_months", "nodes", "gpus")
_MOST_CHANGES = 4


def decide_or_suggest(cluster: Cluster, catalogue: Catalogue, *, generic: bool) -> Design:
    try:
        return decide(cluster, catalogue, generic=generic)
    except Impossible as limit:
        search = _Search(cluster, catalogue, generic)
        ways = [
            _describe(*found) for found in islice(search.cures({}, limit.key, _MOST_CHANGES), 2)
        ]
        advice = f". The nearest design that works has {'; or '.join(ways)}" if ways else ""
        key = _size_key(cluster) if limit.key == "nodes" else limit.key
        raise Impossible(key, f"{limit}{advice}") from None


def _size_key(cluster: Cluster) -> str:
    """The one that gives the size of the final build."""
    return next(key for key in _SIZES if getattr(cluster, key))


class _Search:
    def __init__(self, cluster: Cluster, catalogue: Catalogue, generic: bool) -> None:
        self._cluster, self._catalogue, self._generic = cluster, catalogue, generic

    def cures(self, so_far: Change, key: str, depth: int) -> Iterator[tuple[Change, Design]]:
        """The best cure of each sort. A change that only meets another limit is followed up."""
        for sort in self._sorts(self._cluster.model_copy(update=so_far), key):
            tried = [(so_far | change, self._try(so_far | change)) for change in sort]
            working = ((change, result) for change, result in tried if isinstance(result, Design))
            further = (
                cure
                for change, result in tried[:1] + tried[1:][-1:]
                if depth and isinstance(result, str) and result != key
                for cure in self.cures(change, result, depth - 1)
            )
            if cure := next(working, None) or next(further, None):
                yield cure

    def _try(self, change: Change) -> Design | str | None:
        """The design, or the key of the limit that it meets."""
        if any(change.get(key, 0) > MOST_PORTS for key in _PORTS):
            return None
        try:
            return decide(
                self._cluster.model_copy(update=change), self._catalogue, generic=self._generic
            )
        except Impossible as limit:
            return limit.key
        except ConfigError:
            return None

    def _sorts(self, cluster: Cluster, key: str) -> Iterator[list[Change]]:
        """Changes that might lift the limit, the smallest of each sort first."""
        value = getattr(cluster, key)
        if key == "nodes":
            yield self._fewer_nodes(cluster)
            yield [
                _split(cluster, times)
                for times in (2, 4, 8)
                if cluster.planes * times <= MAX_PLANES
            ]
            yield _larger(cluster, *_PORTS)
        elif key == "pcie":
            yield [{"nic_speed": bps} for bps in reversed(PORT_SPEEDS) if bps <= value.bps][:1]
            least = cluster.nic_speed or 200 * G
            yield [{key: Pcie.needed_for(bps)} for bps in PORT_SPEEDS if bps >= least]
        elif key in ("nic_speed", "uplink_speed"):
            asked = value or 0  # None if the speed came with the NIC's model
            yield [{key: bps} for bps in sorted(PORT_SPEEDS, key=lambda bps: abs(bps - asked))]
        elif key in _PORTS:
            yield _larger(cluster, key)
        elif key in ("leaf", "spine", "core"):
            yield [{key: part.name} for part in self._catalogue.of_kind("switch")] + [{key: None}]
        elif key == "nic":
            yield [{"planes": planes} for planes in (1, 2, 4, 8)]
            yield [{key: None}]
        else:
            if value:
                most = MAX_PLANES if key == "planes" else value + 64
                counts = {*range(max(1, value - 64), most + 1)}
                counts |= {1 << n for n in range(most.bit_length())}
                yield [{key: n} for n in sorted(counts, key=lambda n: (abs(n - value), -n))]
            default = Cluster.model_fields[key].default
            yield [
                {key: default},
                dict.fromkeys(name for name in _GIVEN if getattr(cluster, name)),
            ]

    def _fewer_nodes(self, cluster: Cluster) -> list[Change]:
        stages = stages_of(cluster, Reasons())
        others: Change = {k: None for k in ("gpus", "gpus_in_18_months") if getattr(cluster, k)}
        others |= {"growth": ()} if cluster.growth else {}
        base = {name: v for name, v in cluster if v != getattr(self._cluster, name)}

        def fails(nodes: int) -> bool:
            return not isinstance(self._try(base | others | {"nodes": nodes}), Design)

        most = bisect_left(range(1, stages[-1].nodes), True, key=fails)
        if cluster.gpus_in_18_months and most > stages[0].nodes:
            return [{"gpus_in_18_months": most * cluster.gpus_per_node}]
        return [others | {"nodes": most}] if most else []


def _split(cluster: Cluster, times: int) -> Change:
    """The same switches, at a lower speed and so with more ports."""
    ports = {key: getattr(cluster, key) * times for key in _PORTS if getattr(cluster, key)}
    return {"planes": cluster.planes * times, **ports}


def _larger(cluster: Cluster, *keys: str) -> list[Change]:
    ports = {key: getattr(cluster, key) for key in keys if getattr(cluster, key)}
    return [{key: count << n for key, count in ports.items()} for n in range(1, 8)] if ports else []


def _describe(change: Change, design: Design) -> str:
    shown: dict[str, Callable[[Any], str]] = {"nic_speed": speed, "uplink_speed": speed}
    words = [
        f"{key} {shown.get(key, str)(value)}" if value else f"{key} left out"
        for key, value in change.items()
        if key != "gpus"  # which nodes replaces
    ]
    final = design.stages[-1]
    tiers = counted(design.sizing.tiers(final.nodes), "tier")
    return f"{' and '.join(words)} ({counted(final.gpus, 'GPU')} in {tiers})"
