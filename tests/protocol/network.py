"""Engines in the simulator's full mode, on planes that a test can slow, damage or cut."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from plait import _core
from plait.fabric.graph import HOST, LEAF
from plait.fabric.routing import forwarding
from plait.fabric.wiring import Links, wire
from plait.profiles import MICROSECOND
from plait.sim.timeline import picos_per_byte
from tests.protocol.host import Verbs, settings_for

LINK_OVERHEAD = 42  # Ethernet, IPv4 and UDP headers
# Into the switch. So fast that a plane's queue is the bottleneck, and yet no two packets arrive in
# the same nanosecond, where their order would be drawn from the seed.
UPLINK_BPS = 400e9
UNLIMITED = 1 << 30


@dataclass
class Plane:
    """A switch with one drop-tail queue towards each host."""

    bits_per_second: float = 100e9
    delay: int = 5 * MICROSECOND  # one way
    queue_bytes: int = UNLIMITED
    mark_above: int = UNLIMITED  # queued bytes beyond which data is marked with ECN
    loss: float = 0  # before the queue
    cut: bool = False
    ports: np.ndarray = field(init=False)  # the switch's, by node


class Network:
    """A host for each profile, from node 1 on.

    A plane's rate, loss and cut may be changed between runs.
    """

    def __init__(self, planes, profiles, *, burst=1, seed=1, entropies=16):
        self.planes, self.dice = planes, random.Random(seed)
        # Sees each datagram as it reaches its host, and returns (extra delay, datagram) for each
        # copy that should go on.
        self.tamper: Callable | None = None
        self._fabric = fabric = _star(planes, hosts=len(profiles) + 1)
        for index, plane in enumerate(planes):
            plane.ports = fabric.ports_of(fabric.hosts + index)
        nics = _core.NicSettings()
        nics.planes, nics.framing, nics.full, nics.burst = len(planes), LINK_OVERHEAD, True, burst
        nics.engines = [settings_for(p, planes=len(planes), entropies=entropies) for p in profiles]
        switches = _core.SwitchSettings()
        switches.classes, switches.trimmed_size = [_core.QueueClass()], 128
        self.simulator = _core.Simulator(
            self._arrays(), switches, nics, _core.Routing.ecmp, 0, seed
        )
        self.simulator.set_routes(forwarding(fabric), fabric.tier)
        self.hosts = [
            Verbs(node, profile, _core.SimDriver(self.simulator, node))
            for node, profile in enumerate(profiles, 1)
        ]
        self._applied = None

    @property
    def now(self):
        return self.simulator.now // 1000

    def overflowed(self, plane):
        return int(self.simulator.drops()[plane.ports].sum())

    def queued_bytes(self, plane, host):
        return int(self.simulator.queued_bytes()[plane.ports[host.node]])

    def connect(self, a, b, *, first_psn=100, receives=1 << 20, **options):
        self._apply_planes()
        rtts = [0 if plane.cut else 2 * plane.delay for plane in self.planes]
        for one, other in ((a, b), (b, a)):
            one.connect(other, rtts=rtts, first_psn=first_psn, peer_first_psn=first_psn, **options)
            one.driver.post_receives(one.qp_to(other), receives)

    def run(self, duration, until=None):
        """Runs for `duration`, or until a host's report makes `until()` true. Returns which."""
        end, reached = self.now + duration, False
        self._apply_planes()
        self._set_taps(self.tamper)
        try:
            while True:
                for node in self.simulator.take_reporting():
                    host = self.hosts[node - 1]
                    host.driver.drain(host.record)
                if until and until():
                    return True
                if reached:
                    return False
                reached = self.simulator.run(end, 100_000)
        finally:
            self._set_taps(None)  # the garbage collector cannot see through a driver

    def _set_taps(self, tap):
        for host in self.hosts:
            host.driver.set_tap(tap)

    def _apply_planes(self):
        state = [(p.bits_per_second, 1.0 if p.cut else p.loss) for p in self.planes]
        if state == self._applied:
            return
        self._applied = state
        for plane, (rate, loss) in zip(self.planes, state, strict=True):
            self._set_links(plane.ports, rate, 0.0)
            self._set_links(self._fabric.peer[plane.ports], UPLINK_BPS, loss)

    def _set_links(self, ports, rate, loss):
        each = np.ones(len(ports))
        self.simulator.set_links(ports, each * loss, picos_per_byte(each * rate), each > 0)

    def _arrays(self):
        fabric = self._fabric

        def of_planes(name, kind):
            return np.array([getattr(p, name) for p in self.planes], kind)[fabric.port_plane]

        return SimpleNamespace(
            first_port=fabric.first_port,
            engine_of=np.maximum(np.arange(fabric.hosts, dtype=np.int32) - 1, 0),
            owner=fabric.owner,
            peer=fabric.peer,
            delay=1000 * of_planes("delay", np.int64) * (fabric.owner >= fabric.hosts),
            picos_per_byte=picos_per_byte(fabric.rate_bps),
            queue_limit=of_planes("queue_bytes", np.uint32),
            control_limit=of_planes("queue_bytes", np.uint32),
            ecn_min=of_planes("mark_above", np.uint32),
            ecn_max=of_planes("mark_above", np.uint32),
            headroom=np.zeros(fabric.ports, np.uint32),
        )


def _star(planes, hosts):
    count = len(planes)
    return wire(
        [Links(np.arange(hosts), hosts + plane, round(UPLINK_BPS), 0) for plane in range(count)],
        hosts=hosts,
        planes=count,
        tier=[HOST] * hosts + [LEAF] * count,
        plane=[-1] * hosts + list(range(count)),
        latency_ps=[0] * (hosts + count),
    )
