"""Judges LLDP neighbours against the cables that the plan has today."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from plait.planning.accept.criteria import Criteria
from plait.planning.accept.lldp import has_port
from plait.planning.accept.runs import Check, Data, Run, failed, passed, short_name, undecided
from plait.planning.hardware import Hardware
from plait.planning.plans import TODAY
from plait.planning.values import counted

_NAME = "cabling"


class _End(NamedTuple):
    device: str
    interface: str

    def __str__(self) -> str:
        return f"{self.device}:{self.interface}"


class _Cable(NamedTuple):
    far: _End
    link: int
    installed: bool


class _Wiring:
    """The plan's cables, by the names that LLDP has for their ends."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._devices = {name.lower(): index for index, name in enumerate(hardware.names)}
        self._link = np.full(hardware.fabric.ports, -1, np.int32)
        self._link[hardware.lower] = self._link[hardware.upper] = np.arange(len(hardware.lower))
        self._cables: dict[str, dict[str, _Cable]] = {}
        self._spellings: dict[str, dict[str, str]] = {}

    def find(self, name: str | None) -> str | None:
        """The plan's spelling of a name, which may come with a domain."""
        index = self._devices.get(short_name(name))
        return None if index is None else self._hardware.names[index]

    def is_server(self, device: str) -> bool:
        return self._devices[device.lower()] < self._hardware.servers

    def cables(self, device: str) -> dict[str, _Cable]:
        """Of the final build, by interface."""
        if device not in self._cables:
            self._cables[device] = dict(self._list(device))
        return self._cables[device]

    def interface(self, device: str, name: str) -> str:
        """The plan's spelling, if it has that interface."""
        if device not in self._spellings:
            self._spellings[device] = {each.lower(): each for each in self.cables(device)}
        return self._spellings[device].get(name.lower(), name)

    def _list(self, device: str) -> Iterator[tuple[str, _Cable]]:
        hardware, fabric = self._hardware, self._hardware.fabric
        first = hardware.node[self._devices[device.lower()]]
        nodes = hardware.design.nics.per_node if self.is_server(device) else 1
        for port in range(fabric.first_port[first], fabric.first_port[first + nodes]):
            if (link := int(self._link[port])) >= 0:
                peer = fabric.peer[port]
                name = hardware.names[hardware.device[fabric.owner[peer]]]
                far = _End(name, hardware.interfaces[peer])
                installed = bool(hardware.link_stage[link] <= TODAY)
                yield hardware.interfaces[port], _Cable(far, link, installed)

    def far_end(self, row: Data) -> _End | None:
        """If the plan has that port. An ID may be a MAC address, with the name as description."""
        if not (device := self.find(row["neighbour"])):
            return None
        names = [row["port_id"]]
        if row["port_id_type"] != "ifname":
            names.append(row["port_description"])
        known = (self.interface(device, name) for name in names if name)
        return next((_End(device, name) for name in known if name in self.cables(device)), None)


def judge(runs: list[Run], criteria: Criteria) -> Data | None:
    """Returns how many links the plan has, and how many of them were seen to be right."""
    if not runs:
        return None
    if not criteria.plan or criteria.transport == "infiniband":
        why = "InfiniBand has no LLDP" if criteria.plan else "give --plan"
        for run in runs:
            found = counted(len(run.rows), "neighbour")
            run.checks.append(undecided(_NAME, f"{found}, and no cabling to compare: {why}"))
        return None
    hardware = criteria.plan.hardware
    wiring, right = _Wiring(hardware), set[int]()
    for run in runs:
        run.checks += list(_judge(run, wiring, right))
    return {"links": sum(hardware.link_counts(TODAY).values()), "confirmed": len(right)}


def _judge(run: Run, wiring: _Wiring, right: set[int]) -> Iterator[Check]:
    in_name = (wiring.find(word) for word in reversed(_phrases(run.file)))
    named = wiring.find(run.host) or next(filter(None, in_name), None)
    if not (device := named or _by_neighbours(run, wiring)):
        whose = f"{run.host} is not in the plan" if run.host else "nothing tells whose this is"
        yield undecided(_NAME, f"{whose}: give --host, or name the file after the device")
        return
    run.host = device
    cables = {name: cable for name, cable in wiring.cables(device).items() if cable.installed}
    seen = defaultdict(list)
    for row in filter(has_port, run.rows):
        seen[wiring.interface(device, row["interface"] or "")].append(row)
    strays = {
        far: name
        for name, rows in seen.items()
        for far in map(wiring.far_end, rows)
        if far and name not in cables
    }
    count, whole = 0, not run.checks  # its reader has noted if it was cut short
    for name, cable in cables.items():
        near, far = _End(device, name), cable.far
        if far in map(wiring.far_end, seen[name]):
            right.add(cable.link)
            count += 1
        elif seen[name]:
            yield _mismatch(near, far, seen[name][0], wiring)
        elif wiring.is_server(device) and strays.get(far, name) not in wiring.cables(device):
            yield undecided(_NAME, f"{far} reaches {device} on {strays.pop(far)}: is that {name}?")
        elif whole:
            yield failed(_NAME, f"missing: {near} should lead to {far}, and has no neighbour")
    for far, name in strays.items():
        yield failed(_NAME, f"extra: {device}:{name} leads to {far}, which is not in today's plan")
    if count:
        guessed = "" if named else " (known only by its neighbours)"
        yield passed(_NAME, f"{device}{guessed}: {count} of {len(cables)} cables are as planned")
    elif not cables:
        yield undecided(_NAME, f"{device} is not installed until a later stage")


def _mismatch(near: _End, far: _End, row: Data, wiring: _Wiring) -> Check:
    port = row["port_id"] or row["port_description"]
    found = wiring.far_end(row) or f"{row['neighbour'] or row['chassis_id']}:{port}"
    text = f"{near} leads to {found}, and should lead to {far}"
    if not row["neighbour"]:
        return undecided(_NAME, f"{text}: the neighbour sends no name")
    renamed = row["port_id_type"] != "ifname" or wiring.is_server(far.device)
    if renamed and wiring.find(row["neighbour"]) == far.device and not wiring.far_end(row):
        return undecided(_NAME, f"{text}: the neighbour does not use the plan's port names")
    return failed(_NAME, f"wrong: {text}")


def _phrases(path: str) -> list[str]:
    """What may be a device's name: a folder's whole name, or words of the file's with hyphens."""
    *phrases, file = PurePath(path).parts
    for part in re.split(r"[^A-Za-z0-9-]+", file):
        words = part.split("-")
        spans = [(a, b) for b in range(1, len(words) + 1) for a in reversed(range(b))]
        phrases += ["-".join(words[a:b]) for a, b in spans]
    return phrases


def _by_neighbours(run: Run, wiring: _Wiring) -> str | None:
    """The device that most of these ports should lead to."""
    ends = filter(None, map(wiring.far_end, run.rows))
    votes = Counter(wiring.cables(end.device)[end.interface].far.device for end in ends)
    return next((device for device, count in votes.items() if 2 * count > votes.total()), None)
