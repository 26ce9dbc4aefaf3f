"""Writes with and without immediates, and on MetaRoCE sends, reads and atomics, on two tags."""

import asyncio
import itertools
from collections import deque

from plait import RemoteRegion
from plait.transport.connection import IMMEDIATE_CREDITS
from tests.campaign.checkers.completions import Ledger
from tests.campaign.checkers.violation import Violation

_MARGIN = 16  # of each guard lies within the region, where no check of a range protects it
_WORD = 8


class Verbs:
    def __init__(self, cluster, memory, dice):
        self.cluster, self.memory, self.dice = cluster, memory, dice
        self.regions, self.numbers = [], itertools.count()
        pairs = list(itertools.combinations(cluster.hosts, 2))
        self._sessions = dict.fromkeys(dice.sample(pairs, min(len(pairs), dice.randint(1, 3))))
        self._lanes, self._floods = {}, dice.chance(0.02)
        has_verbs = cluster.schedule.protocol == "metaroce"
        self._tags = (0, 7) if has_verbs else (0,)
        self._verbs = [Lane.write] + [Lane.write, Lane.send, Lane.read, Lane.atomic] * has_verbs

    def connect(self):
        for pair, session in self._sessions.items():
            if not (session and self.cluster.is_current(session)):
                self._sessions[pair] = self.cluster.connect(*pair)

    def post(self, last):
        dice = self.dice
        for session in filter(None, self._sessions.values()):
            for side in (0, 1) if last else dice.sample((0, 1), dice.randint(1, 2)):
                lane = self._lane(session, side, dice.choice(self._tags))
                if self._floods:
                    self._floods = False
                    self.cluster.marks["more immediates than credits"] += 1
                    lane.post([Lane.tiny_write] * (IMMEDIATE_CREDITS + 50))
                else:
                    lane.post(dice.choices(self._verbs, k=2 if last else dice.randint(2, 7)))
        if not last and dice.chance(0.08):
            self._write_and_part()

    def check_at_last(self):
        for lane in self._lanes.values():
            lane.check_at_last()

    def close(self):
        for region in self.regions:
            region.close()

    def _write_and_part(self):
        """Closing must let what is posted finish."""
        if session := self.cluster.connect(*self.dice.sample(self.cluster.hosts, 2)):
            self._lane(session, 0, 0).post([Lane.write] * 3)
            session.ends[0].close(2 * self.cluster.timeout)
            self.cluster.marks["a close with writes in flight"] += 1

    def _lane(self, session, side, tag):
        if (session, side, tag) not in self._lanes:
            self._lanes[session, side, tag] = Lane(self, session, side, tag)
        return self._lanes[session, side, tag]


class Lane:
    """One tag, in one direction of a connection."""

    def __init__(self, workload, session, side, tag):
        self._workload, self._session, self._tag = workload, session, tag
        self._cluster, self._memory, self._dice = workload.cluster, workload.memory, workload.dice
        self._ours, self._theirs = session.ends[side], session.ends[1 - side]
        self._peer = session.endpoints[1 - side]
        self._ledger = Ledger(f"{session.hosts[side]} > {session.hosts[1 - side]}, tag {tag}")
        self._unreceived, self._announced = deque(), 0

    def post(self, verbs):
        start, requests = self._cluster.tasks.create_task, []
        with self._cluster.tolerating(self._session):
            for verb in verbs:
                requests.append(verb(self))
        start(self._await(requests[-1:]))
        start(self._take_immediates(self._announced))
        self._announced = 0

    def check_at_last(self):
        self._ledger.check_at_last()
        for immediate in self._theirs._immediates[self._tag]:
            self._ledger.arrived(immediate)

    # The verbs.

    def write(self):
        return self._write(self._size(), self._immediate())

    def tiny_write(self):
        return self._write(_WORD, self._dice.getrandbits(32))

    def _write(self, size, immediate):
        source, target = self._buffers("write", size)
        region, remote = self._expose(target)
        request = self._ours.write(
            source.view(), remote, _MARGIN, immediate=immediate, **self._options()
        )
        self._announced += immediate is not None
        self._ledger.posted(
            request, lambda: self._reuse(source, target, region), target, immediate=immediate
        )
        return request

    def read(self):
        (source, target), immediate = self._buffers("read", self._size()), self._immediate()
        _, remote = self._expose(source)
        request = self._ours.read(
            target.view(), remote, _MARGIN, immediate=immediate, **self._options()
        )
        self._announced += immediate is not None
        # The peer may have to answer again until it has heard that the data is here.
        self._ledger.posted(request, lambda: self._reuse(target), immediate=immediate, read=target)
        return request

    def send(self):
        (source, target), immediate = self._buffers("send", self._size()), self._immediate()
        request = self._ours.send(source.view(), immediate=immediate, **self._options())
        self._ledger.posted(request, lambda: self._reuse(source, target))
        self._unreceived.append((target, immediate))
        self._cluster.tasks.create_task(self._receive(self._dice.spread(1, 300) / 1e6))
        return request

    def atomic(self):
        dice, options = self._dice, self._options()
        old, operand, other = (dice.getrandbits(63) for _ in range(3))
        verb, operands, new = dice.choice(
            [
                (self._ours.fetch_add, [operand], old + operand),
                (self._ours.compare_swap, [old, operand], operand),
                (self._ours.compare_swap, [other, operand], old),
            ]
        )
        after, before = (value.to_bytes(_WORD, "little") for value in (new, old))
        word = self._memory.target(self._name("atomic"), after, before)
        request = verb(self._expose(word)[1], _MARGIN, *operands, **options)

        def check():
            word.check()
            if request.wait() != old:
                raise Violation("wrong byte", f"{word.name} gave {request.wait()}, not {old}")

        self._ledger.posted(request, check)
        return request

    # Seeing them through.

    async def _await(self, requests):
        with self._cluster.tolerating(self._session):
            for request in requests:
                await self._cluster.wait(request)

    async def _take_immediates(self, count):
        with self._cluster.tolerating(self._session):
            for _ in range(count):
                self._ledger.arrived(
                    await self._cluster.wait(self._theirs.next_immediate(self._tag))
                )

    async def _receive(self, delay):
        await asyncio.sleep(delay)  # so that the send often finds no receive
        target, immediate = self._unreceived.popleft()
        with self._cluster.tolerating(self._session):
            receive = self._theirs.recv(target.view(_MARGIN)[_MARGIN:], tag=self._tag)
            if (received := await self._cluster.wait(receive)) != (target.size, immediate):
                raise Violation("completion", f"{target.name} arrived as {received}")
            target.check()

    def _reuse(self, local, remote=None, region=None):
        local.check_unpinned()
        local.reuse()
        if remote:
            remote.reuse()
        if region and self._dice.chance(0.5):  # late copies must do no harm either way
            region.close()
            remote.check_unpinned()

    # Their makings.

    def _size(self):
        dice = self._dice
        return dice.choices([0, 1, 4096, dice.spread(2000, 60_000), 300_000], [2, 2, 3, 50, 1])[0]

    def _immediate(self):
        return self._dice.getrandbits(32) if self._dice.chance(0.6) else None

    def _options(self):
        has_verbs = self._ours._station.dialect.has_verbs
        return {"tag": self._tag, "fence": has_verbs and self._dice.chance(0.1)}

    def _name(self, verb):
        return f"{verb} {next(self._workload.numbers)} ({self._ledger.name})"

    def _buffers(self, verb, size):
        name, data = self._name(verb), self._memory.noise(size)
        source = self._memory.source(f"the source of {name}", data)
        return source, self._memory.target(f"the target of {name}", data)

    def _expose(self, buffer):
        self._workload.regions.append(region := self._peer.register(buffer.view(_MARGIN)))
        return region, RemoteRegion(region.key, region.size)
