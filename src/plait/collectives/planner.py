"""Chooses, compiles, verifies and caches one rank's plans."""

from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral

from plait.collectives.algorithms import built_in
from plait.collectives.compiler import compile_trace
from plait.collectives.costs import Costs
from plait.collectives.language import Algorithm
from plait.collectives.layout import ROOTED, Layout
from plait.collectives.plan import Collective, Plan
from plait.collectives.rows import Parts, Row
from plait.collectives.verifier import Verifier
from plait.errors import ConfigError, PlanError

CACHED_PLANS = 256
CACHED_CALLS = 4096

# Ranks with uneven blocks see different sizes, yet must choose alike.
_UNEVEN_SIZE = 1 << 20


def algorithms_for(collective: Collective, ranks: int, even: bool = True) -> list[str]:
    """The names of the built-in algorithms that apply."""
    _check_ranks(ranks)
    return list(built_in(collective, even))


class Planner:
    def __init__(self, rank: int, ranks: int, costs: Costs | None = None) -> None:
        _check_ranks(ranks)
        check_rank("caller", rank, ranks)
        if not isinstance(costs, Costs | None):
            raise ConfigError(f"costs must be a Costs, not {type(costs).__name__}")
        self._rank, self._ranks, self._costs = int(rank), int(ranks), costs or Costs()
        self._chosen = lru_cache(CACHED_CALLS)(self._choose)
        self._compiled = lru_cache(CACHED_PLANS)(self._compile)

    def plan(
        self,
        collective: Collective,
        size_bytes: int,
        *,
        root: int = 0,
        even: bool = True,
        algorithm: str | Algorithm | None = None,
    ) -> Plan:
        """`size_bytes` is that of the whole buffer. `even` says that its blocks are one size."""
        if algorithm is None:
            algorithm = self._chosen(collective, size_bytes if even else _UNEVEN_SIZE, even)
        elif not isinstance(algorithm, str | Algorithm):
            raise ConfigError(
                f"algorithm must be a name or an Algorithm, not {type(algorithm).__name__}"
            )
        return self._compiled(collective, algorithm, root if collective in ROOTED else 0, even)

    def _choose(self, collective: Collective, size: int, even: bool) -> str:
        if size < 0:
            raise ConfigError(f"a size cannot be negative: {size}")
        names = algorithms_for(collective, self._ranks, even)
        return self._costs.choose(collective, names, self._ranks, size)

    def _compile(
        self, collective: Collective, algorithm: str | Algorithm, root: int, even: bool
    ) -> Plan:
        check_rank("root", root, self._ranks)
        layout = Layout(collective, self._ranks, int(root), bool(even))
        return compile_plans(layout, algorithm, [self._rank], self._costs.ranks_per_node)[0]


def compile_plans(
    layout: Layout, algorithm: str | Algorithm, ranks: Sequence[int], ranks_per_node: int
) -> list[Plan]:
    """Verifies the plans of all ranks, and returns those of these."""
    algorithm = find_algorithm(layout.collective, algorithm, layout.even)
    parts = Parts(layout.ranks, ranks)

    def emit(number: int, row: Row) -> None:
        verifier.add(number, row)
        parts.add(number, row)

    try:
        trace = algorithm.trace(layout, ranks_per_node)
        verifier = Verifier(trace.layout)
        compile_trace(trace, emit)
        verifier.finish()
    except PlanError as error:
        error.args = (f"{layout.collective} by {algorithm.name} on {layout.ranks} ranks: {error}",)
        raise
    return parts.plans(trace.layout, algorithm.name, trace.digest())


def find_algorithm(
    collective: Collective, algorithm: str | Algorithm, even: bool = True
) -> Algorithm:
    known = built_in(collective, even)
    if isinstance(algorithm, Algorithm):
        if algorithm.collective != collective:
            raise ConfigError(f"{algorithm.name} is for {algorithm.collective}, not {collective}")
        return algorithm
    if algorithm not in known:
        what = collective if even else f"{collective} of uneven blocks"
        raise ConfigError(f"no algorithm {algorithm!r} for {what}: choose from {', '.join(known)}")
    return known[algorithm]


def _check_ranks(ranks: int) -> None:
    if not isinstance(ranks, Integral) or ranks < 1:
        raise ConfigError(f"ranks must be 1 or more, not {ranks!r}")


def check_rank(role: str, rank: int, ranks: int) -> None:
    if not hasattr(rank, "__index__") or not 0 <= rank < ranks:
        raise ConfigError(f"the {role} must be a rank from 0 to {ranks - 1}, not {rank!r}")
