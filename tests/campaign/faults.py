"""Puts a schedule's faults on a network, and finds out which of them really struck."""

from functools import partial

from plait import _core
from plait.sim.hosts import nic_ports

_NANOS, _PICOS = 10**3, 10**6  # in a microsecond
_MISHAPS = {
    "reordering": _core.Mishap.delay,
    "duplication": _core.Mishap.duplicate,
    "corruption": _core.Mishap.corrupt,
    "partition": _core.Mishap.lose,
    "restart": _core.Mishap.lose,  # while the host is down
}


class Faults:
    def __init__(self, schedule, network, on_crash):
        self._schedule, self._network, self._on_crash = schedule, network, on_crash
        self._drivers = [network.endpoint(host)._station.driver for host in range(schedule.hosts)]
        self._simulator, self._meters, events = network._world.simulator, [], []
        for fault in schedule.faults:
            if fault.kind == "restart":
                self._restart(fault)
            elif fault.kind == "pause":
                self._pause(fault)
            elif fault.kind in _MISHAPS:
                self._meters.append((fault.kind, self._add_mishaps(fault)))
            else:
                events += self._in_the_fabric(fault)
        assert network.now == 0
        network.inject(events)

    def struck(self):
        """The kind of each fault that met a packet, or for a restart a connection."""
        return [kind for kind, meter in self._meters if meter()]

    def _add_mishaps(self, fault):
        planes = sum(1 << plane for plane in fault.planes)
        added = []
        for host in self._hosts(fault):
            number = self._drivers[host].add_mishap(
                _MISHAPS[fault.kind],
                start=fault.start * _NANOS,
                end=fault.end * _NANOS,
                source=fault.source,
                planes=planes,
                share=fault.share,
                longest_delay=max(1, fault.delay * _NANOS),
                seed=hash((self._schedule.seed, len(self._meters), host)) % 2**64,
            )
            added.append((self._drivers[host], number))
        return lambda: sum(driver.struck(number) for driver, number in added)

    def _restart(self, fault):
        driver, connections = self._drivers[fault.host], []

        def crash():
            connections.append(driver.connection_count)
            driver.crash()
            self._on_crash(fault)

        self._add_mishaps(fault)
        self._at(fault.start, crash)
        self._meters.append((fault.kind, lambda: sum(connections)))

    def _pause(self, fault):
        driver = self._drivers[fault.host]
        self._at(fault.start, partial(driver.pause, fault.duration * _NANOS))
        self._meter(fault, lambda: sum(driver.packets(plane)[1] for plane in fault.planes))

    def _in_the_fabric(self, fault):
        """Returns it as a scenario would have it."""
        fabric, planes = self._network.fabric, list(fault.planes)
        lasting = {"duration": f"{fault.duration}us"}
        if fault.kind == "black hole":
            spines = [f"p{plane}.spine0" if fabric.planes > 1 else "spine0" for plane in planes]
            ports = [port for spine in spines for port in fabric.ports_of(fabric.node(spine))]
            events = [{"kind": "black_hole", "switch": spine, **lasting} for spine in spines]
        else:
            hosts = self._hosts(fault)
            ports = nic_ports(fabric)[hosts][:, planes].ravel().tolist()
            half = f"{fault.duration * _NANOS // (2 * fault.times)}ns"
            event = {
                "loss": {"kind": "loss", "rate": fault.share, **lasting},
                "slow link": {"kind": "slow", "speed": fault.share, **lasting},
                "flap": {"kind": "flap", "down": half, "up": half, "times": fault.times},
            }[fault.kind]
            events = [event | {"nic": hosts, "plane": plane} for plane in planes]
        ports += fabric.peer[ports].tolist()
        count = self._simulator.packets if fault.kind == "slow link" else self._simulator.drops
        self._meter(fault, lambda: count()[ports].sum())
        return [event | {"at": f"{fault.start}us"} for event in events]

    def _meter(self, fault, count):
        """It has struck if `count` rises while it lasts."""
        readings = []
        for time in (fault.start, fault.end):
            self._at(time, lambda: readings.append(count()))
        self._meters.append((fault.kind, lambda: readings[1] - readings[0]))

    def _hosts(self, fault):
        return list(range(self._schedule.hosts)) if fault.host is None else [fault.host]

    def _at(self, time, action):
        self._network._world.timeline._at(time * _PICOS, action)
