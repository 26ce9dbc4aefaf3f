"""The hosts of one schedule, as a workload sees them."""

import asyncio
import contextlib
import functools
from dataclasses import dataclass
from unittest import mock

from plait import _core
from plait.errors import PlaitError, SetupError
from plait.sim import Network, world
from tests.campaign.checkers.excuses import Excuses
from tests.campaign.checkers.violation import Violation
from tests.campaign.driver import Driver
from tests.campaign.faults import Faults

_PORT = 7470


@functools.cache
def _fabric(**keys):
    return Network(keys).fabric


@functools.cache
def _routing(fabric):
    """`World` would work these out for each network anew, in a tenth of a schedule's time."""
    routes = world.forwarding(fabric)
    longest = world.longest_path(fabric, routes)
    return {"forwarding": lambda *_: routes, "longest_path": lambda *_: longest}


@dataclass(eq=False)
class Session:
    """What some endpoints have set up together: a connection, or a group."""

    hosts: tuple[int, ...]
    endpoints: list
    since: float
    ends: list
    """One for each host."""
    failed: bool = False


class Cluster:
    def __init__(self, schedule, leaks, report):
        self.schedule, self._leaks = schedule, leaks
        self.marks, self.failures, self.awaited = report.marks, report.failures, []
        self.hosts, self.timeout = range(schedule.hosts), schedule.timeout / 1e6
        fabric = _fabric(**schedule.fabric)
        with mock.patch.multiple(world, **_routing(fabric)):
            self.network = Network(
                fabric,
                protocol=schedule.protocol,
                profile=schedule.profile,
                switches=schedule.switches,
                transport=schedule.transport,
                seed=schedule.seed,
                timeout=self.timeout,
            )
        self.sessions, self.excuses = [], Excuses(schedule)
        self.endpoints, self._listeners, self._down_until = {}, {}, {}
        with mock.patch.object(_core, "SimDriver", Driver):
            for host in self.hosts:
                self._boot(host)
        self.faults = Faults(schedule, self.network, self._on_crash)
        self.tasks = None
        """The `asyncio.TaskGroup` of the phase that is under way."""

    @property
    def now(self):
        """In microseconds."""
        return self.network.now * 1e6

    def reboot(self):
        """Gives a new endpoint to each host that has crashed, once it is due back."""
        for host, until in list(self._down_until.items()):
            if self.now >= until:
                del self._down_until[host]
                self.network.endpoint(host).close(0)  # its engine is gone, so nothing is sent
                self._boot(host)

    def is_current(self, session):
        """Whether its program has no reason yet to give it up."""
        endpoints = [self.endpoints.get(host) for host in session.hosts]
        return not session.failed and session.endpoints == endpoints

    def connect(self, *hosts):
        def set_up():
            dialler = self.endpoints[hosts[0]].connect((f"host{hosts[1]}", _PORT))
            return [dialler, self._listeners[hosts[1]].accept()]

        return self._open(hosts, set_up)

    def group(self, hosts, verify):
        return self._open(hosts, lambda: self.network.communicators(hosts, verify=verify))

    async def wait(self, waitable):
        """Notes what was still awaited at a deadline."""
        try:
            return await waitable
        except asyncio.CancelledError:
            self.awaited.append(waitable._describe())
            raise

    @contextlib.contextmanager
    def tolerating(self, session):
        """Swallows a failure that the schedule excuses."""
        try:
            yield
        except PlaitError as error:
            self.excuse(session, error)

    def excuse(self, session, error):
        excuse = self.excuses.require(error, session.hosts, session.since, self.now)
        self.marks[f"a failure after {excuse}"] += 1
        session.failed = True
        self.failures.append(f"{self.now:>12,.0f} us  hosts {list(session.hosts)}: {error!r}")

    def _open(self, hosts, set_up):
        """None if a host is down, or has no link that works."""
        if not all(host in self.endpoints for host in hosts):
            return None
        try:
            ends = set_up()
        except SetupError as error:
            if not self.network._world.timeline.dead_ports.any():
                raise Violation("failure", f"nothing excuses {error!r}") from None
            self.marks["a set-up that found no plane"] += 1
            return None
        endpoints = [self.endpoints[host] for host in hosts]
        self.sessions.append(session := Session(tuple(hosts), endpoints, self.now, ends))
        return session

    def _boot(self, host):
        self.endpoints[host] = endpoint = self.network.endpoint(host)
        self._listeners[host] = endpoint.listen(_PORT)
        self._leaks.watch(endpoint)

    def _on_crash(self, fault):
        self.endpoints.pop(fault.host, None)
        self._down_until[fault.host] = max(fault.end, self._down_until.get(fault.host, 0))
