"""What a host of a job is: its speed, its links, and what its collectives cost it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from plait import units
from plait.config import (
    Bytes,
    Document,
    KeyedError,
    Number,
    Rate,
    Section,
    Share,
    Whole,
    hint,
    quantity,
)
from plait.errors import ConfigError
from plait.fabric.graph import Fabric
from plait.sim.hosts import nic_ports
from plait.sim.values import Count, Time

VERSION = 1
OPTIMISER_BYTES = 12  # for each parameter: Adam's two moments, and the weight in float32

_FOLDER = Path(__file__).with_name("accelerators")
_Bandwidth = Annotated[int, quantity(units.parse_bandwidth), Field(ge=10**6)]
_Portion = Annotated[Share, Field(ge=1e-6)]
_Delay = Annotated[Time, Field(le=10**12)]


class Accelerator(Section):
    """With no figures, a host whose collectives cost nothing but their traffic."""

    FORMAT = "accelerator"

    name: str | None = None
    sources: dict[str, str] = Field(default_factory=dict)

    flops: Annotated[Number, Field(ge=1e6)] | None = None
    efficiency: _Portion = 1
    memory_bandwidth: _Bandwidth | None = None
    price_per_hour: Annotated[float, Field(ge=0, le=1e6)] | None = None

    nics: Count = 1
    nic_speed: Rate | None = None
    pcie: Rate | None = None
    hosts_per_server: Count = 1
    scale_up_nics: Whole = Field(default=0, ge=0)
    scale_up_speed: Rate | None = None
    scale_up_efficiency: Annotated[Share, Field(ge=0.01)] = 1

    engines: Whole = Field(default=16, ge=1, le=30)
    slice: Annotated[Bytes, Field(ge=16 << 10, le=4 << 20, multiple_of=64)] = 256 << 10
    launch: _Delay = 0
    write_time: _Delay = 0
    doorbell: _Delay = 0
    reduce_bandwidth: _Bandwidth | None = None
    interference: Share = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.scale_up_nics >= self.nics:
            raise KeyedError(
                "scale_up_nics", f"must leave one of the {self.nics} nics for scale-out"
            )
        if self.scale_up_nics and (self.scale_up_speed or not self.nic_speed):
            raise KeyedError("scale_up_nics", "goes with nic_speed, in place of scale_up_speed")
        return self

    def fabric_defaults(self, hosts: int) -> dict[str, Any]:
        """Arguments of `clos`. Each scale-out NIC is on a plane of its own."""
        planes, speed = self.nics - self.scale_up_nics, self.nic_speed or 0
        defaults = {
            "planes": planes,
            "nic_bps": planes * speed,
            "hosts_per_server": min(hosts, self.hosts_per_server),
            "scale_up_bps": self.scale_up_speed or self.scale_up_nics * speed,
        }
        return {name: value for name, value in defaults.items() if value}

    def behind_pcie(self, fabric: Fabric, expansion: float) -> Fabric:
        """No NIC's link goes faster than its slot. `expansion` adds the headers to a payload."""
        if not self.pcie:
            return fabric
        ports, rates = nic_ports(fabric), fabric.rate_bps.copy()
        limit = math.ceil(self.pcie * expansion / fabric.planes)
        rates[ports] = rates[fabric.peer[ports]] = np.minimum(rates[ports], limit)
        return replace(fabric, rate_bps=rates)

    # Seconds.

    def compute_time(self, operations: float) -> float:
        return operations / (self.flops or math.inf) / self.efficiency

    def memory_time(self, size: float) -> float:
        return size / (self.memory_bandwidth or math.inf)

    def update_time(self, parameters: float, width: int) -> float:
        """The optimiser reads a gradient and its own state, and writes that and a weight."""
        return self.memory_time(parameters * 2 * (OPTIMISER_BYTES + width))


def built_in() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def read(document: Document, *keys: str) -> Accelerator:
    """What the document has at these keys: a name, a file, or figures with either as `base`."""
    given: Any = document.data
    for key in keys:
        given = given[key]
    figures = dict(given) if isinstance(given, Mapping) else {"base": given}
    if (base := figures.pop("base", None)) is not None:
        inherited = _base(document, str(base), *keys, "base").data
        figures = {key: inherited[key] for key in inherited if key != "version"} | figures
    return document.validate_part(Accelerator, figures, *keys)


def _base(document: Document, name: str, *keys: str) -> Document:
    word = "".join(filter(str.isalnum, name.lower()))
    if word in built_in():
        path = _FOLDER / f"{word}.yaml"
    elif Path(name).suffix:
        path = document.path(name, *keys)
    else:
        cause = f"{name!r:.60} is neither a file nor a known accelerator{hint(word, built_in())}"
        raise ConfigError(f"{document.where(*keys)}: {cause}")
    base = Document.read(path)
    base.validate(Accelerator, version=VERSION)
    return base
