"""One step of a transformer, with data, tensor, pipeline and expert parallelism."""

import math
from typing import Literal

import numpy as np

from plait.collectives.plan import Collective
from plait.errors import ConfigError
from plait.sim.jobs.accelerator import Accelerator
from plait.sim.jobs.program import Call, Program, Step
from plait.sim.jobs.schema import Language

_ATTENTION, _EXPERT = 4, 8  # a layer's parameters, in units of the hidden size squared
_HIDDEN_PER_LAYER = 128  # as in GPT-3 and Llama


def step(model: Language, ranks: int, accelerator: Accelerator) -> Step:
    """Ranks are in Megatron's order: tensor, then expert, the rest of data, and pipeline."""
    data = ranks // (model.tensor * model.pipeline)
    if (model.data or data) * model.tensor * model.pipeline != ranks:
        raise ConfigError(f"data x tensor x pipeline must come to the job's {ranks:,} hosts")
    if data % model.expert:
        raise ConfigError(f"expert must divide data, which is {data:,}")
    grid = np.arange(ranks).reshape(model.pipeline, -1, model.expert, model.tensor)

    def along(*axes: int) -> np.ndarray:
        last = range(-len(axes), 0)
        return np.moveaxis(grid, axes, last).reshape(-1, math.prod(grid.shape[a] for a in axes))

    groups = {
        "tensor": along(3),
        "expert": along(2),
        "replicas": along(1),  # of one expert
        "data": along(1, 2),
        "pipeline": along(0),
    }
    layer = _Layer(model, data, accelerator)
    programs = [Program(groups) for _ in range(model.pipeline)]
    for stage, layers in enumerate(np.array_split(np.arange(layer.count), model.pipeline)):
        _Stage(programs[stage], layer, len(layers), stage, model.pipeline).run(micro_batches(model))
    return Step(groups, programs)


def dimensions(model: Language) -> tuple[int, float]:
    """The number of layers, and the hidden size."""
    squares = _squares(model)
    usual = (
        squares / model.hidden**2 if model.hidden else (squares / _HIDDEN_PER_LAYER**2) ** (1 / 3)
    )
    layers = model.layers or max(1, round(usual / model.pipeline)) * model.pipeline
    return layers, model.hidden or math.sqrt(squares / layers)


def micro_batches(model: Language) -> int:
    return model.micro_batches or (4 * model.pipeline if model.pipeline > 1 else 1)


def _squares(model: Language) -> float:
    return model.parameters / (_ATTENTION + _EXPERT * model.experts)


class _Layer:
    """One rank's share of one layer, for one micro-batch."""

    def __init__(self, model: Language, data: int, accelerator: Accelerator) -> None:
        self.count, hidden = dimensions(model)
        square = _squares(model) / self.count / model.tensor
        attention, expert = _ATTENTION * square, _EXPERT * square
        active = model.active_experts or min(2, model.experts)
        tokens = model.sequence * model.micro_batch
        activations = round(tokens * hidden) * model.width

        # Two operations for each weight and token, and causal attention's two products.
        scores = model.sequence * hidden / model.tensor
        summed = Call("tensor", "all_reduce", activations)
        routed = Call("expert", "all_to_all", activations * active // model.tensor)
        first = accelerator.compute_time(2 * tokens * (attention + scores))
        second = accelerator.compute_time(2 * tokens * expert * active)
        self.forward: list[float | Call] = [first, summed, routed, second, routed, summed]
        self.backward: list[float | Call] = [routed, 2 * second, routed, summed, 2 * first, summed]
        self.boundary = max(1, activations // model.tensor)

        experts = expert * (model.experts // model.expert)
        held = {"data": attention, "replicas": experts}
        if model.expert == 1:
            held = {"data": attention + experts}
        sizes = {group: math.ceil(count) * model.width for group, count in held.items()}
        self.sharded = model.sharded
        summing: Collective = "reduce_scatter" if model.sharded else "all_reduce"
        self.gradients = [Call(g, summing, size, model.algorithm) for g, size in sizes.items()]
        self.weights = [
            Call(g, "all_gather", size, model.algorithm)
            for g, size in sizes.items()
            if self.sharded
        ]
        owners = {"data": data, "replicas": data // model.expert}
        updated = sum(n / (owners[g] if model.sharded else 1) for g, n in held.items())
        self.update = accelerator.update_time(updated, model.width)


class _Stage:
    """Follows the one-forward-one-backward schedule."""

    def __init__(
        self, program: Program, layer: _Layer, layers: int, stage: int, stages: int
    ) -> None:
        self._program, self._layer, self._layers = program, layer, layers
        self._later_stages = stages - 1 - stage
        self._neighbours = {ahead for ahead in (-1, 1) if 0 <= stage + ahead < stages}

    def run(self, micro_batches: int) -> None:
        program = self._program
        activations, gradients = (
            [self._transfer("recv", ahead) for _ in range(micro_batches)] for ahead in (-1, 1)
        )
        warm_up = min(self._later_stages, micro_batches)
        for turn in range(micro_batches + warm_up):
            if turn < micro_batches:
                program.wait(activations[turn])
                self._pass(self._layer.forward, [])
                self._transfer("send", 1)
            if (batch := turn - warm_up) >= 0:
                program.wait(gradients[batch])
                # Gradients are summed as each layer's become final, or else kept until they are.
                final = self._layer.sharded or batch == micro_batches - 1
                self._pass(self._layer.backward, self._layer.gradients if final else [])
                self._transfer("send", -1)
        program.wait_for_all()
        program.compute(self._layers * self._layer.update)

    def _pass(self, parts: list[float | Call], afterwards: list[Call]) -> None:
        """Sharded weights are fetched one layer ahead."""
        program = self._program
        fetched = [program.start(call) for call in self._layer.weights]
        for left in reversed(range(self._layers)):
            program.wait(*fetched)
            fetched = [program.start(call) for call in self._layer.weights if left]
            for part in parts:
                program.call(part) if isinstance(part, Call) else program.compute(part)
            for call in afterwards:
                program.start(call)

    def _transfer(self, action: Literal["send", "recv"], ahead: int) -> int | None:
        if ahead not in self._neighbours:
            return None
        return self._program.start(Call("pipeline", action, self._layer.boundary, ahead=ahead))
