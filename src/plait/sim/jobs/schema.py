"""The keys of a scenario's jobs."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from plait.collectives.plan import Collective
from plait.config import AnyCase, KeyedError, Number, Section, Several, Share, Whole, chosen_by
from plait.sim.schema import Job
from plait.sim.values import Count, Factor, Hosts, Size, Steps

Few = Annotated[Whole, Field(ge=1, le=4096)]
Amount = Annotated[Number, Field(ge=1, le=1e15)]

_WIDTHS = {"fp32": 4, "bf16": 2, "fp16": 2, "fp8": 1}


class BareCollective(Job):
    collective: Annotated[Collective, AnyCase]
    size: Size | None = None
    group_size: Count | None = None
    steps: Steps = Field(default=1, alias="repeat")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.size is None) != (self.collective == "barrier"):
            raise KeyedError("size", "a barrier has none" if self.size else "is required")
        return self


class Straggler(Section):
    hosts: Hosts
    slowdown: Annotated[Factor, Field(ge=1, le=20)]


class Checkpoint(Section):
    to: Hosts
    every: Steps = 1
    size: Size | None = None
    traffic_class: str | None = Field(default=None, alias="class")


class Training(Job):
    model: str
    parameters: Amount
    precision: Annotated[Literal["fp32", "bf16", "fp16", "fp8"], AnyCase] = "bf16"
    stragglers: Several[Straggler] = ()
    jitter: Share = 0
    checkpoint: Checkpoint | None = None

    @property
    def width(self) -> int:
        """Bytes in a weight, a gradient or an activation."""
        return _WIDTHS[self.precision]


class Language(Training):
    layers: Few | None = None
    hidden: Count | None = None
    sequence: Count = 4096
    micro_batch: Count = 1
    micro_batches: Few | None = None
    experts: Few = 1
    active_experts: Few | None = None
    data: Count | None = None
    tensor: Count = 1
    pipeline: Few = 1
    expert: Few = 1
    sharded: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.experts % self.expert:
            raise KeyedError("expert", f"must divide the number of experts, {self.experts}")
        if (self.active_experts or 1) > self.experts:
            raise KeyedError("active_experts", f"must not be above experts, {self.experts}")
        if (self.layers or self.pipeline) < self.pipeline:
            raise KeyedError("pipeline", f"must not be above layers, {self.layers}")
        return self


class Recommendation(Training):
    dense_parameters: Amount | None = None
    tables: Count = 256
    dimension: Count = 128
    pooling: Count = 20
    batch: Count = 4096

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.dense_parameters or 0) > self.parameters:
            raise KeyedError("dense_parameters", "must not be above parameters")
        return self


MODELS: dict[str, type[Section]] = {"language": Language, "recommendation": Recommendation}
_training = chosen_by("model", MODELS)


def entry(data: Mapping[str, Any]) -> Section:
    return BareCollective.model_validate(data) if "collective" in data else _training(data)
