"""Committed writes from one host to the others: whole, in part, together, and to all at once."""

import itertools
from dataclasses import dataclass

from plait import commit
from plait.commit import Outcome
from plait.commit.protocol import FINAL
from tests.campaign.checkers.history import History, Proposal, check_unanimous
from tests.campaign.checkers.violation import Violation

_CHUNK = 12_000


@dataclass(eq=False)
class Pending:
    write: commit.Write
    proposal: Proposal
    history: History
    sources: list
    may_abort: bool
    sessions: list
    """The loss of any of these may end it otherwise than as committed."""


class Route:
    """From a sender to one receiving host, through the restarts of that host."""

    def __init__(self, host):
        self.host = host
        self.session = self.sender = self.history = None
        self.in_doubt = []


class Commits:
    def __init__(self, cluster, memory, dice):
        self._cluster, self._memory, self._dice = cluster, memory, dice
        self._origin, *self._hosts = dice.sample(cluster.hosts, min(4, len(cluster.hosts)))
        self._sizes = {"small": dice.spread(100, 8000), "large": dice.spread(10_000, 60_000)}
        self._endpoint, self._routes, self._names = None, [], {}
        self._receivers, self._histories, self._joint = {}, {}, []
        self._versions = itertools.count(1)

    def connect(self):
        cluster = self._cluster
        if (endpoint := cluster.endpoints.get(self._origin)) is not self._endpoint:
            # What the old sender had prepared holds its regions for good, so this has others.
            self._endpoint, self._routes = endpoint, [Route(host) for host in self._hosts]
            self._names = {f"{name}{next(self._versions)}": n for name, n in self._sizes.items()}
        for route in self._routes:
            if not (route.session and cluster.is_current(route.session)):
                self._reconnect(route)

    def post(self, last):
        dice = self._dice
        routes = [r for r in self._routes if r.session and self._cluster.is_current(r.session)]
        for route in routes:
            for _ in range(1 if last else dice.randint(1, 3)):
                with self._cluster.tolerating(route.session):
                    self._write(route, last)
        routes = [route for route in routes if route.sender._port.link.writable]
        if len(routes) > 1 and dice.chance(0.4):
            self._write_all(routes)

    def check_at_last(self):
        for history in self._histories.values():
            history.check_at_last()
        endpoints = list(self._cluster.endpoints.values())
        for sender, legs in self._joint:
            if sender in endpoints:
                check_unanimous([proposal for receiver, proposal in legs if receiver in endpoints])
        if doubted := [pending for route in self._routes for pending in route.in_doubt]:
            raise Violation("commit", f"{doubted[0].proposal} is still in doubt")

    def close(self):
        for receiver in self._receivers.values():
            receiver.close()

    # Connecting.

    def _reconnect(self, route):
        cluster, route.session = self._cluster, None
        if cluster.endpoints.get(self._origin) is not self._endpoint:
            return
        if not (session := cluster.connect(self._origin, route.host)):
            return
        history = self._history(session.endpoints[1])
        with cluster.tolerating(session):
            if route.sender:
                route.sender.resume(session.ends[0], cluster.timeout)
            else:
                route.sender = commit.Sender(
                    session.ends[0], chunk_size=_CHUNK, timeout=cluster.timeout
                )
            route.session, route.history = session, history
            while route.in_doubt:
                cluster.marks["a write that was resumed"] += 1
                self._follow(route, route.in_doubt.pop(0))

    def _history(self, endpoint):
        if endpoint not in self._receivers:
            self._receivers[endpoint] = commit.Receiver(endpoint)
        if (key := (self._endpoint, endpoint)) not in self._histories:
            self._histories[key] = history = History()
            for name, size in self._names.items():
                declare = self._receivers[endpoint].declare
                history.watch(declare(name, bytes(size), validators=history.validate))
        return self._histories[key]

    # Writing.

    def _write(self, route, last):
        dice, version, offset = self._dice, next(self._versions), None
        sizes = dict(dice.sample(list(self._names.items()), dice.choice([1, 1, 2])))
        if len(sizes) == 1 and dice.chance(0.4):
            offset = dice.randrange(min(sizes.values()))
            sizes = {name: dice.randint(1, size - offset) for name, size in sizes.items()}
        sources = self._sources(version, sizes)
        proposal = self._propose(route, version, sources, offset, not last and dice.chance(0.1))
        views = {name: source.view() for name, source in sources.items()}
        if offset is None:
            write = route.sender.write_together(views, version=version)
        else:
            write = route.sender.write(*views.popitem(), offset=offset, version=version)
        if cancelled := not last and dice.chance(0.1):
            write.cancel()
        may_abort, buffers = cancelled or proposal.refused, list(sources.values())
        pending = Pending(write, proposal, route.history, buffers, may_abort, [route.session])
        self._follow(route, pending)

    def _write_all(self, routes):
        version = next(self._versions)
        sources = self._sources(version, self._names)
        proposals = [
            self._propose(route, version, sources, None, self._dice.chance(0.1)) for route in routes
        ]
        views = {name: source.view() for name, source in sources.items()}
        joint = commit.write_all([route.sender for route in routes], views, version=version)
        sessions = [route.session for route in routes]
        receivers = [session.endpoints[1] for session in sessions]
        self._joint.append((self._endpoint, list(zip(receivers, proposals, strict=True))))
        self._cluster.marks["a write to several receivers"] += 1
        may_abort = any(proposal.refused for proposal in proposals)
        for route, write, proposal in zip(routes, joint.writes, proposals, strict=True):
            self._follow(route, Pending(write, proposal, route.history, [], may_abort, sessions))

    def _sources(self, version, sizes):
        memory = self._memory
        return {
            name: memory.source(f"version {version} of {name}", memory.noise(size))
            for name, size in sizes.items()
        }

    def _propose(self, route, version, sources, offset, refused):
        values = {name: source.before for name, source in sources.items()}
        route.history.propose(proposal := Proposal(version, values, offset, refused))
        return proposal

    def _follow(self, route, pending):
        self._cluster.tasks.create_task(self._await(route, pending))

    async def _await(self, route, pending):
        cluster, write = self._cluster, pending.write
        result = await cluster.wait(write)
        if write._outgoing.state not in FINAL:
            connection = route.sender._port.link.connection
            [session] = [each for each in cluster.sessions if each.ends[0] is connection]
            cluster.excuse(session, connection._end_error())
            route.in_doubt.append(pending)
            return
        cluster.marks[f"a write that ended {result.outcome}"] += 1
        pending.history.ended(pending.proposal, result.outcome)
        expected = result or (pending.may_abort and result.outcome is Outcome.ABORTED)
        excuses = (cluster.excuses.find(s.hosts, s.since, cluster.now) for s in pending.sessions)
        if not (expected or any(excuses)):
            raise Violation("failure", f"nothing excuses that {pending.proposal} is {result}")
        if result.outcome is not Outcome.IN_DOUBT:
            for source in pending.sources:
                source.reuse()
