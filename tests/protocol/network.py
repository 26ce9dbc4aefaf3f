"""Engines on virtual time, joined by planes that a test can slow, damage or cut."""

import heapq
import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass, field

from plait import _core
from plait.profiles import MICROSECOND, SECOND, Profile, engine_settings

FIRST_SOURCE_PORT = 49152
LINK_OVERHEAD = 42  # Ethernet, IPv4 and UDP headers
KEY = 0x1234


class Host:
    """One engine, and what it has reported."""

    def __init__(self, node, profile, *, planes=1, entropies=16, seed=1, give_up_after=10 * SECOND):
        settings = engine_settings(
            profile,
            planes=planes,
            entropies=entropies,
            first_source_port=FIRST_SOURCE_PORT,
            give_up_after=give_up_after,
        )
        self.node, self.profile, self.planes = node, profile, planes
        self.driver = _core.ManualDriver(settings, node, seed * 1000 + node)
        self.completions = []  # (token, status)
        self.immediates = []
        self.failures = []
        self.path_answers = []
        self._next_port = 0

    def register(self, size, key=KEY, only_qp=0):
        memory = bytearray(size)
        assert self.driver.add_region(key, _core.Buffer(memory, True), only_qp)
        return memory

    def connect(self, peer, *, rtts, pmtu=4096, first_psn=100, peer_first_psn=100, peer_buffer=0):
        setup = _core.ConnectionSetup()
        setup.node, setup.qp, setup.peer_qp = peer.node, self.qp_to(peer), peer.qp_to(self)
        setup.first_psn, setup.peer_first_psn = first_psn, peer_first_psn
        setup.pmtu, setup.plane_rtts, setup.peer_buffer = pmtu, rtts, peer_buffer
        setup.peer_mpr = peer.profile.mpr
        setup.peer_max_immediates = peer.profile.max_immediates
        setup.peer_dynamic_mpr = peer.profile.dynamic_mpr
        setup.peer_service_time = peer.profile.service_time
        self.driver.connect(setup)

    def qp_to(self, peer):
        return self.node << 12 | peer.node

    def write(self, peer, data, *, address=0, key=KEY, immediate=None, token=None):
        buffer = _core.Buffer(data)
        self.driver.write(self.qp_to(peer), buffer, 0, buffer.size, key, address, immediate, token)

    def stats(self, peer):
        return self.driver.stats(self.qp_to(peer))

    def pull(self, burst=1):
        """Everything that the engine will send now: control first, then the ports in turn."""
        driver, datagrams = self.driver, []
        while ports := driver.control_ports:
            datagrams += driver.pull_control(ports.bit_length() - 1, 64)
        port = self._next_port
        while ports := driver.data_ports:
            if ports >> port & 1 and (data := driver.pull_data(port, burst)):
                datagrams += data
                self._next_port = (port + 1) % self.planes
            port = (port + 1) % self.planes
        driver.drain(self._record)
        return datagrams

    def _record(self, event):
        kind, _, value, detail = event
        if kind == _core.EventKind.written:
            self.completions.append((detail, _core.Status(value)))
        elif kind == _core.EventKind.immediate:
            self.immediates.append(value)
        elif kind == _core.EventKind.failed:
            self.failures.append(_core.Status(value))
        elif kind == _core.EventKind.path_answered:
            self.path_answers.append(value)


@dataclass
class Plane:
    """A switch with one drop-tail queue towards each host."""

    bits_per_second: float = 100e9
    delay: int = 5 * MICROSECOND  # one way
    queue_bytes: int = 1 << 30
    mark_above: int | None = None  # queued bytes beyond which data is marked with ECN
    loss: float = 0
    cut: bool = False
    lost: int = 0  # at random
    overflowed: int = 0
    busy_until: dict = field(default_factory=dict)

    def arrival_time(self, now, datagram, dice):
        """When the datagram reaches its host, or None if it never does."""
        if self.cut:
            return None
        if self.loss and dice.random() < self.loss:
            self.lost += 1
            return None
        byte_time = 8 * SECOND / self.bits_per_second
        start = max(now, self.busy_until.get(datagram.destination, 0))
        queued, size = (start - now) / byte_time, len(datagram.data) + LINK_OVERHEAD
        if queued + size > self.queue_bytes:
            self.overflowed += 1
            return None
        if self.mark_above is not None and queued > self.mark_above:
            datagram.congested = datagram.traffic_class != _core.TrafficClass.control
        self.busy_until[datagram.destination] = end = start + size * byte_time
        return round(end) + self.delay


class Network:
    """Runs hosts and planes. Time jumps from one event to the next."""

    def __init__(self, planes, *, burst=1, seed=1):
        self.planes, self.burst, self.seed = planes, burst, seed
        self.hosts = {}
        self.now = 0
        self.dice = random.Random(seed)
        # Sees each datagram as it is sent, and returns (extra delay, datagram) for each copy
        # that should go on.
        self.tamper: Callable | None = None
        self.paused_until = {}  # by node: a host that neither reads, sends nor keeps time
        self._arrivals = []
        self._order = itertools.count()

    def add_host(self, profile=None, **options):
        node = len(self.hosts) + 1
        self.hosts[node] = Host(
            node, profile or Profile.host(), planes=len(self.planes), seed=self.seed, **options
        )
        return self.hosts[node]

    def connect(self, a, b, *, first_psn=100, receives=1 << 20, **options):
        rtts = [0 if plane.cut else 2 * plane.delay for plane in self.planes]
        for one, other in ((a, b), (b, a)):
            one.connect(other, rtts=rtts, first_psn=first_psn, peer_first_psn=first_psn, **options)
            one.driver.post_receives(one.qp_to(other), receives)

    def run(self, duration, until=None):
        """Runs for `duration`, or until `until()` is true. Returns whether it became true."""
        end = self.now + duration
        while True:
            for host in self.hosts.values():
                self._serve(host)
            if until and until():
                return True
            upcoming = [self._wake_time(host) for host in self.hosts.values()]
            if self._arrivals:
                upcoming.append(self._arrivals[0][0])
            self._set_time(min(max(min(upcoming), self.now), end))
            if min(upcoming) > end:
                return False
            self._deliver_due()

    def _set_time(self, now):
        self.now = now
        for host in self.hosts.values():
            host.driver.now = now

    def _wake_time(self, host):
        resumes = self.paused_until.get(host.node, 0)
        return resumes if resumes > self.now else host.driver.deadline

    def _deliver_due(self):
        while self._arrivals and self._arrivals[0][0] <= self.now:
            datagram = heapq.heappop(self._arrivals)[2]
            resumes = self.paused_until.get(datagram.destination, 0)
            if resumes > self.now:
                self._schedule(resumes, datagram)
            else:
                self.hosts[datagram.destination].driver.receive(datagram)

    def _serve(self, host):
        if self.paused_until.get(host.node, 0) > self.now:
            return
        host.driver.expire()
        for sent in host.pull(self.burst):
            for extra, datagram in self.tamper(sent) if self.tamper else ((0, sent),):
                arrival = self.planes[datagram.port].arrival_time(self.now, datagram, self.dice)
                if arrival is not None:
                    self._schedule(arrival + extra, datagram)

    def _schedule(self, time, datagram):
        heapq.heappush(self._arrivals, (time, next(self._order), datagram))
