"""A job in plain values: what each rank does in one step, and with whom."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from plait.collectives.plan import Collective

    Groups = Mapping[str, NDArray[np.integer]]
    """For each kind of group, a row of ranks for each group of that kind."""


class Compute(NamedTuple):
    picoseconds: int


class Call(NamedTuple):
    """Starts in the background. One group's collectives run in order."""

    group: str
    action: Collective | Literal["send", "recv"]
    size: int
    """Of the whole buffer."""
    algorithm: str | None = None
    ahead: int = 0
    """How many places further on in the group a transfer's peer is."""

    @property
    def collective(self) -> Collective | None:
        return None if self.action in ("send", "recv") else self.action


class Wait(NamedTuple):
    call: int
    """Its place in the program."""


class Program:
    """One step. Calls in a group of one rank cost nothing, and are left out."""

    def __init__(self, groups: Groups) -> None:
        self.ops: list[Compute | Call | Wait] = []
        self.left_out: dict[Call, None] = {}
        self._alone = {name for name, rows in groups.items() if rows.shape[1] == 1}
        self._pending: set[int] = set()

    def compute(self, seconds: float) -> None:
        self.ops.append(Compute(round(seconds * 1e12)))

    def start(self, call: Call) -> int | None:
        if call.group in self._alone:
            self.left_out[call] = None
            return None
        self._pending.add(len(self.ops))
        self.ops.append(call)
        return len(self.ops) - 1

    def wait(self, *calls: int | None) -> None:
        for call in calls:
            if call is not None:
                self._pending.remove(call)
                self.ops.append(Wait(call))

    def call(self, call: Call) -> None:
        self.wait(self.start(call))

    def wait_for_all(self) -> None:
        self.wait(*sorted(self._pending))

    @property
    def calls(self) -> list[Call]:
        return [op for op in self.ops if isinstance(op, Call)]

    @property
    def compute_time(self) -> int:
        return sum(op.picoseconds for op in self.ops if isinstance(op, Compute))


class Step(NamedTuple):
    groups: Groups
    programs: Sequence[Program]
    """Each serves an equal run of ranks, and waits for all its calls before it ends."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    name: str
    model: str | None
    """None for a bare collective."""
    hosts: NDArray[np.int32]
    """Of each rank."""
    step: Step
    pace: NDArray[np.float64]
    """A row for each step: how many times longer than usual each rank computes."""
    start: int = 0
    traffic_class: int = 0
    checkpoints: dict[int, int] = field(default_factory=dict)
    """The flows' trigger that is signalled once so many steps are done."""

    @property
    def steps(self) -> int:
        return len(self.pace)

    @property
    def collectives(self) -> int:
        """How many its groups make in all its steps."""
        groups, programs = self.step
        parties = len(self.hosts) / len(programs)
        calls = (call for program in programs for call in program.calls if call.collective)
        return round(self.steps * sum(parties / groups[call.group].shape[1] for call in calls))

    def program_of(self, rank: int) -> Program:
        return self.step.programs[rank * len(self.step.programs) // len(self.hosts)]
