"""What an architect asks for. A key that is absent is the planner's to decide."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from plait import units
from plait._core import MAX_PLANES
from plait.config import (
    AsWritten,
    Bytes,
    File,
    KeyedError,
    Rate,
    Ratio,
    Section,
    Several,
    Share,
    Whole,
    hint,
    quantity,
)
from plait.errors import ConfigError
from plait.planning.catalogue import Entry, Technology
from plait.planning.values import Count, Metres, Slot, Text

VERSION = 1
MOST_PORTS = 2**14
# Keys that say the same thing in two ways.
RIVALS = (
    ("growth", "gpus_in_18_months"),
    ("leaves", "nics_per_leaf"),
    *((tier, f"{tier}_ports") for tier in ("leaf", "spine", "core")),
)

Workload = Literal["pre-training", "fine-tuning", "inference", "mixed"]
Layout = Literal["top-of-rack", "rail-optimised", "rail-only"]
Transport = Literal["roce", "infiniband", "mrc", "metaroce"]
Traffic = Literal["shared", "vlan", "vrf", "separate"]
Nos = Literal["cumulus", "sonic"]


def _one_of(choices: Any, **others: str) -> BeforeValidator:
    """In any case, and with any or no separator between words."""
    spellings = {choice.replace("-", ""): choice for choice in choices.__args__} | others

    def parse(text: str) -> str:
        if choice := spellings.get(re.sub(r"[\s_-]", "", text.lower())):
            return str(choice)
        raise ConfigError(f"{text!r} is unknown{hint(text, choices.__args__)}")

    return quantity(parse)


def _host_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9-]{0,48}[A-Za-z-])?\d{1,8}", name, re.ASCII):
        raise ConfigError(f"{name!r} is not a host name that ends in a number, such as gpu001")
    if re.search(r"(^|-)(leaf|spine|core)\d+$", name, re.IGNORECASE):
        raise ConfigError(f"{name!r} is how switches are named")
    return name


_Ratio = Annotated[Ratio, Field(ge=0.1, le=100)]
_Few = Annotated[Count, Field(le=1024)]
_Ports = Annotated[Count, Field(le=MOST_PORTS)]


class Growth(Section):
    name: Text | None = None
    gpus: Count | None = None
    nodes: Count | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_number(cls, data: Any) -> Any:
        return {"gpus": data} if isinstance(data, str | int) else data

    @model_validator(mode="after")
    def _has_a_size(self) -> Self:
        if (self.gpus is None) == (self.nodes is None):
            raise ConfigError("a stage needs either gpus or nodes")
        return self


class Checkpoint(Section):
    size: Annotated[Bytes, Field(gt=0, le=10**18)]
    time: Annotated[float, Field(ge=0.001), quantity(units.parse_seconds)]
    speed: Rate = 200 * 10**9
    """Of a storage port."""


class Racks(Section):
    servers: _Few | None = None
    switches: _Few | None = None
    units: _Few = 48
    server_units: _Few = 8
    per_row: Count | None = None
    width: Annotated[Metres, Field(gt=0)] = 0.6
    row_pitch: Annotated[Metres, Field(gt=0)] = 2.4
    most_cables: Count = 1024
    copper_reach: Metres = 3
    aoc_reach: Metres = 30


class Cluster(Section):
    FORMAT = "cluster"

    name: Annotated[Text, Field(max_length=60)] = "cluster"
    workload: Annotated[Workload, _one_of(Workload, training="pre-training")] = "pre-training"
    gpus: Count | None = None
    nodes: Count | None = None
    gpus_per_node: _Few = 8
    gpus_in_18_months: Count | None = None
    growth: Several[Growth] = Field(default=(), max_length=20)

    transport: Annotated[Transport, _one_of(Transport, ib="infiniband", rocev2="roce")] = "roce"
    nics_per_node: _Few | None = None
    nic_speed: Rate | None = None
    nic: Text | None = None
    pcie: Slot | None = None

    layout: (
        Annotated[Layout, _one_of(Layout, tor="top-of-rack", railoptimized="rail-optimised")] | None
    ) = None
    rails: _Few | None = None
    planes: Annotated[Count, Field(le=MAX_PLANES)] = 1
    leaf: Text | None = None
    spine: Text | None = None
    core: Text | None = None
    leaf_ports: _Ports | None = None
    spine_ports: _Ports | None = None
    core_ports: _Ports | None = None
    uplink_speed: Rate | None = None
    nics_per_leaf: Count | None = None
    reserved_ports: Annotated[Whole, Field(ge=0, le=2**24)] = 0
    leaves_per_pod: Count | None = None
    oversubscription: _Ratio | None = None
    core_oversubscription: _Ratio = 1

    # A design to evaluate. The counts are of the final build, over all planes.
    leaves: Count | None = None
    spines: Count | None = None
    cores: Count | None = None
    links_per_pair: Count | None = None

    traffic: Annotated[Traffic, _one_of(Traffic, qos="shared")] | None = None
    checkpoint: Checkpoint | None = None
    accelerator: Any = None
    job: dict[str, Any] | None = None
    """`plait.planning.prediction` reads these two."""
    racks: Racks = Racks()
    spares: Share = 0.02
    catalogue: Several[File] = Field(default=(), max_length=100)
    parts: Several[Entry] = ()
    alternatives: Annotated[dict[Text, dict[str, Any]], Field(max_length=12), AsWritten] = Field(
        default_factory=dict
    )

    first_server: Annotated[str, AfterValidator(_host_name)] = "gpu001"
    nos: Annotated[Nos, _one_of(Nos, nvue="cumulus")] | None = None
    mtu: Annotated[Count, Field(ge=1280, le=9216)] = 9000

    @property
    def technology(self) -> Technology:
        return "infiniband" if self.transport == "infiniband" else "ethernet"

    @model_validator(mode="after")
    def _says_each_thing_once(self) -> Self:
        if self.gpus is None and self.nodes is None:
            raise ConfigError("give the size of the cluster, as gpus or as nodes")
        if self.gpus and self.nodes and self.gpus != self.nodes * self.gpus_per_node:
            have = self.nodes * self.gpus_per_node
            raise KeyedError("gpus", f"{self.nodes:,} nodes of {self.gpus_per_node} have {have:,}")
        for pair in RIVALS:
            if all(getattr(self, key) for key in pair):
                raise KeyedError(pair[1], f"give this or {pair[0]}, not both")
        return self
