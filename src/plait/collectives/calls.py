"""Checks a call's sizes, and finds its plan and signature."""

from collections.abc import Sequence
from typing import NamedTuple

from plait import _core
from plait.collectives.language import Algorithm
from plait.collectives.layout import REDUCING, ROOTED
from plait.collectives.plan import Collective
from plait.collectives.planner import Planner, check_rank
from plait.collectives.signatures import Signature, describe, sign
from plait.errors import ConfigError

_Element, _Op = _core.Element, _core.Op
_FLOATS = (_Element.float64, _Element.float32, _Element.float16, _Element.bfloat16)
# So many ranks choose one all-to-all, whether or not each of them gives splits.
_DIRECT_UP_TO = 16
_BLOCK_FOR_EACH_RANK = (
    {"reduce_scatter", "all_to_all", "scatter"},  # in the input
    {"all_gather", "all_to_all", "gather"},  # in the output
)


class Shape(NamedTuple):
    """All that a call's preparation depends on. Sizes are in bytes."""

    collective: Collective
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    input_sizes: tuple[int, ...]
    output_sizes: tuple[int, ...]
    element: _core.Element
    label: str
    op: str
    factor: float
    root: int
    algorithm: str | Algorithm | None


class Prepared(NamedTuple):
    plan: _core.Plan
    reduction: _core.Reduction
    signature: Signature
    blocks: tuple[int, int]
    name: str


def prepare(planner: Planner, rank: int, ranks: int, shape: Shape) -> Prepared:
    collective, root = shape.collective, shape.root
    if collective in ROOTED:
        check_rank("root", root, ranks)
    reduction = _reduction(shape, ranks)
    counts = [ranks if collective in many else 1 for many in _BLOCK_FOR_EACH_RANK]
    has_input = collective != "barrier" and (collective != "scatter" or rank == root)
    has_output = collective != "barrier" and (
        collective not in ("reduce", "gather") or rank == root
    )
    inputs = _blocks(shape, "input", shape.inputs, shape.input_sizes, counts[0] * has_input)
    outputs = _blocks(shape, "output", shape.outputs, shape.output_sizes, counts[1] * has_output)

    # The block that stays on this rank is in both.
    if inputs and outputs and inputs[rank % len(inputs)] != outputs[rank % len(outputs)]:
        ours, wanted = inputs[rank % len(inputs)], outputs[rank % len(outputs)]
        raise ConfigError(f"{collective} has {ours:,} bytes of input for {wanted:,} of output")
    blocks = max(inputs, outputs, key=len)
    even = len({*inputs, *outputs}) <= 1
    if collective == "all_to_all":  # other ranks' blocks may differ even if ours do not
        even = len(shape.inputs) == len(shape.outputs) == 1
        even &= not (shape.input_sizes or shape.output_sizes)
        even &= shape.algorithm is not None or ranks > _DIRECT_UP_TO
    elif collective in ROOTED and not even:
        raise ConfigError(f"{collective} needs the same size for every rank")
    size = sum(blocks) * (ranks if len(blocks) < max(counts) else 1)

    plan = planner.plan(collective, size, root=root, even=even, algorithm=shape.algorithm)
    if collective == "all_to_all":  # the executor compares each pair's sizes
        direct = plan.algorithm == "direct" and not isinstance(shape.algorithm, Algorithm)
        digest = 0 if direct else plan.digest  # its even and uneven plans work together
        signature = sign(collective, reduction, root, 0, digest, shape.label)
    else:
        details = plan.digest, shape.label, reduction.factor, even or blocks
        signature = sign(collective, reduction, root, size, *details)
    return Prepared(plan._loaded, reduction, signature, (counts[0], counts[1]), describe(signature))


def _reduction(shape: Shape, ranks: int) -> _core.Reduction:
    reduction = _core.Reduction()
    reduction.element, reduction.ranks = shape.element, ranks
    if shape.collective not in REDUCING:
        return reduction
    if shape.op not in _Op.__members__:
        raise ConfigError(f"unknown op {shape.op!r}: choose from {', '.join(_Op.__members__)}")
    reduction.op = op = _Op[shape.op]
    if shape.element in _FLOATS:
        allowed = op not in (_Op.band, _Op.bor, _Op.bxor)
    else:
        allowed = op is not _Op.premul_sum and (op, shape.element) != (_Op.avg, _Element.boolean)
    if not allowed:
        raise ConfigError(f"op {shape.op} does not apply to {shape.element.name}")
    if op is _Op.premul_sum:
        reduction.factor = shape.factor
    return reduction


def _blocks(
    shape: Shape, side: str, buffers: Sequence[int], sizes: Sequence[int], count: int
) -> list[int]:
    """The size of each block."""
    if count == 0:
        return []
    item, what = _core.element_size(shape.element), f"the {side} of {shape.collective}"
    blocks = list(sizes or buffers)
    if sizes and (min(sizes) < 0 or sum(sizes) != sum(buffers)):
        raise ConfigError(f"the splits of {what} do not add up to its size")
    if not sizes and len(buffers) == 1:
        if buffers[0] % (count * item):
            raise ConfigError(
                f"{what} has {buffers[0] // item:,} elements, for {count} equal parts"
            )
        blocks = [buffers[0] // count] * count
    if len(blocks) != count or any(size % item for size in blocks):
        raise ConfigError(f"{what} needs {count} parts of whole elements, and has {len(blocks)}")
    return blocks
