"""Every collective by every algorithm, and sends, with several calls under way at once."""

import asyncio
import functools
import itertools
from typing import NamedTuple

import numpy as np

from plait.collectives.planner import Planner, algorithms_for
from tests.campaign.checkers.violation import Violation

_OPS = {"sum": np.add, "max": np.maximum, "bxor": np.bitwise_xor}
_KINDS = (
    *["all_reduce"] * 3,
    *("reduce", "reduce_scatter", "all_gather", "all_to_all", "broadcast", "gather", "scatter"),
    *("barrier", "send"),
)
_planner = functools.cache(Planner)  # to compile a plan takes longer than to run a schedule


class Part(NamedTuple):
    """One rank's share of a call: what it gives, and what it should get."""

    method: str
    source: np.ndarray | None
    target: np.ndarray | None
    options: dict


class Collectives:
    def __init__(self, cluster, memory, dice):
        self._cluster, self._memory, self._dice = cluster, memory, dice
        self._hosts = dice.sample(cluster.hosts, len(cluster.hosts))
        self._ranks = len(self._hosts)
        self._verify = dice.choice(["none", "transfers", "arithmetic"])
        self._session, self._turns, self._numbers = None, [], itertools.count()

    def connect(self):
        if self._session and self._cluster.is_current(self._session):
            return
        self._session = self._cluster.group(self._hosts, self._verify)
        self._turns = [asyncio.Lock() for _ in self._hosts]
        for communicator in self._session.ends if self._session else ():
            communicator._group.planner = _planner(communicator.rank, self._ranks)

    def post(self, last):
        if not self._session:
            return
        kinds = ["all_reduce"] if last else self._dice.choices(_KINDS, k=self._dice.randint(1, 3))
        calls = [self._call(kind, last) for kind in kinds]
        for rank, turn in enumerate(self._turns):
            parts = [(name, parts[rank]) for name, parts in calls if parts[rank]]
            delay = self._dice.spread(1, 50) / 1e6
            self._cluster.tasks.create_task(self._run(self._session, rank, turn, delay, parts))

    def check_at_last(self):
        for session in self._cluster.sessions:
            for communicator in session.ends:
                if damaged := communicator.stats().damaged:  # only the digests have saved it
                    raise Violation("wrong byte", f"{communicator} had damaged chunks: {damaged}")

    def close(self):
        """It has nothing but its sessions."""

    async def _run(self, session, rank, turn, delay, parts):
        with self._cluster.tolerating(session):
            async with turn:  # a rank makes its calls in order
                await asyncio.sleep(delay)
                works = [self._start(session.ends[rank], name, part) for name, part in parts]
            for work in works:
                await self._cluster.wait(work)

    def _start(self, communicator, name, part):
        memory, name = self._memory, f"{name} on rank {communicator.rank}"
        buffers, options, arrays = [], dict(part.options), []
        in_place = options.pop("in_place", False)
        if part.source is not None and not in_place:
            buffers.append(memory.source(f"the input of {name}", part.source.tobytes()))
            arrays.append(np.frombuffer(buffers[-1].view(), np.int32))
        if part.target is not None:
            before = part.source.tobytes() if in_place else None
            buffers.append(memory.target(f"the output of {name}", part.target.tobytes(), before))
            output = np.frombuffer(buffers[-1].view(), np.int32)
            if in_place or part.method in ("broadcast", "recv"):
                arrays.append(output)
            else:
                options["out"] = output
        if part.method == "scatter" and not arrays:
            arrays.append(None)

        def finish():
            if not work._status:
                for buffer in buffers:
                    buffer.reuse()
            elif part.target is not None:
                buffers[-1].after = None  # what a failed call leaves is undefined

        work = getattr(communicator, part.method)(*arrays, **options)
        work._when_done(finish)
        return work

    def _call(self, kind, small):
        """Its name, and each rank's `Part`."""
        dice, ranks = self._dice, range(self._ranks)
        # The largest are lent rather than copied, and need more than a lane's ring holds.
        large = not small and dice.chance(0.05)
        size = dice.spread(100_000, 1_500_000) if large else dice.spread(500, 50_000)
        count = max(1, size // 4 // self._ranks) * self._ranks
        inputs = [np.frombuffer(self._memory.noise(4 * count), np.int32) for _ in ranks]
        root, other = dice.sample(ranks, 2)
        options = {}
        if kind not in ("barrier", "send"):
            options["algorithm"] = dice.choice(algorithms_for(kind, self._ranks))
        name = f"call {next(self._numbers)} ({kind}, {size:,} bytes, {options})"
        if kind == "send":
            parts = {
                root: Part("send", inputs[root], None, {"to": other}),
                other: Part("recv", None, inputs[root], {"source": root}),
            }
            return name, [parts.get(rank) for rank in ranks]
        if kind in ("reduce", "broadcast", "gather", "scatter"):
            options["root"] = root
        if "reduce" in kind:
            options["op"] = dice.choice(list(_OPS))
        if kind == "all_reduce":
            options["in_place"] = dice.chance(0.5)
        sides = _sides(kind, inputs, root, _OPS.get(options.get("op")))
        return name, [Part(kind, *side, options) for side in zip(*sides, strict=True)]


def _sides(kind, inputs, root, op):
    """What each rank gives, and what it should get."""
    ranks = len(inputs)

    def at_root(value, elsewhere=None):
        return [value if rank == root else elsewhere for rank in range(ranks)]

    blocks = [array.reshape(ranks, -1) for array in inputs]
    firsts = [block[0] for block in blocks]
    total = op and functools.reduce(op, inputs)
    match kind:
        case "all_reduce":
            return inputs, [total] * ranks
        case "reduce":
            return inputs, at_root(total)
        case "reduce_scatter":
            return inputs, total.reshape(ranks, -1)
        case "all_gather":
            return firsts, [np.concatenate(firsts)] * ranks
        case "all_to_all":
            return inputs, np.stack(blocks, axis=1)
        case "broadcast":
            return at_root(inputs[root]), at_root(None, inputs[root])
        case "gather":
            return firsts, at_root(np.concatenate(firsts))
        case "scatter":
            return at_root(inputs[root]), blocks[root]
        case "barrier":
            return [None] * ranks, [None] * ranks
