"""The keys of a scenario file. Fields have the names of the arguments that they become."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args, get_type_hints

from pydantic import BeforeValidator, Field, create_model, model_validator

from plait.config import (
    AnyCase,
    Bytes,
    File,
    KeyedError,
    Rate,
    Ratio,
    Section,
    Several,
    Share,
    Whole,
    chosen_by,
)
from plait.errors import ConfigError
from plait.fabric.builders import Rails
from plait.fabric.limits import MOST_HOSTS
from plait.profiles import MetaRoceProfile
from plait.sim.flows import LARGEST_SIZE
from plait.sim.model import PacketKind, ProfileName, Protocol, Routing
from plait.sim.roce import Preset
from plait.sim.values import (
    Buffer,
    Count,
    Factor,
    Hosts,
    Index,
    Nanoseconds,
    Size,
    Span,
    Steps,
    Threshold,
    Time,
)

VERSION = 1


def node_id(name: str) -> int | str:
    """A host's number, from ``3`` or ``host3``, or else a switch's name."""
    number = name.lower().removeprefix("host")
    return int(number) if number.isdecimal() and len(number) < 20 else name


def _or_file(choose: Callable[[Any], Section], file: type[Section]) -> BeforeValidator:
    def validate(data: Any) -> Section:
        if isinstance(data, str | PathLike):
            data = {"file": data}
        is_file = isinstance(data, Mapping) and "file" in data
        return file.model_validate(data) if is_file else choose(data)

    return BeforeValidator(validate)


# The fabric


class Clos(Section):
    hosts: Annotated[Count, Field(le=MOST_HOSTS)]
    planes: Count = 1
    nic_bps: Rate | None = Field(default=None, alias="nic_speed")
    fabric_bps: Rate | None = Field(default=None, alias="fabric_speed")
    core_bps: Rate | None = Field(default=None, alias="core_speed")
    tiers: Count | None = None
    leaf_ports: Count | None = None
    spine_ports: Count | None = None
    core_ports: Count | None = None
    hosts_per_leaf: Count | None = None
    leaves_per_pod: Count | None = None
    oversubscription: Ratio | None = None
    core_oversubscription: Ratio | None = None
    parallel_links: Count | None = None
    core_parallel_links: Count | None = None
    hosts_per_server: Count | None = None
    rails: Annotated[
        Rails, BeforeValidator(lambda word: str(word).lower().replace("optimized", "optimised"))
    ] = "none"
    scale_up_bps: Rate | None = Field(default=None, alias="scale_up_speed")
    delay_ps: Time | None = Field(default=None, alias="delay")
    switch_latency_ps: Time | None = Field(default=None, alias="switch_latency")


class Link(Section):
    ends: tuple[str, str]
    speed: Rate | None = None
    delay: Time | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_row(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            return data
        if not isinstance(data, list | tuple) or not 2 <= len(data) <= 4:
            raise ConfigError("write a link like [0, left] or [left, right, 400G, 2us]")
        return {"ends": data[:2], **dict(zip(("speed", "delay"), data[2:], strict=False))}


class LinkList(Section):
    links: list[Link] = Field(min_length=1, fail_fast=True)
    speed: Rate = 100 * 10**9
    delay: Time = 10**6
    switch_latency: Time = 0


class TopologyFile(Section):
    file: File


def _fabric(data: Any) -> Section:
    listed = isinstance(data, Mapping) and "links" in data
    return (LinkList if listed else Clos).model_validate(data)


# Switches and NICs


class TrafficClass(Section):
    name: str
    priority: Whole = Field(default=0, ge=0, le=255)
    weight: Whole = Field(default=1, ge=1, le=1000)
    lossless: bool | None = None


class Switches(Section):
    routing: Annotated[Routing, AnyCase] = "ecmp"
    reconverge_after: Time | None = None
    flowlet_gap: Span | None = None
    classes: Several[TrafficClass] = Field(default=(), min_length=1, max_length=7)
    trimming: bool | None = None
    queue: Buffer | None = None
    shared_buffer: Buffer | None = None
    alpha: Annotated[Factor, Field(le=1024)] | None = None
    ecn: bool = True
    ecn_min: Threshold | None = None
    ecn_max: Threshold | None = None
    ecn_probability: Share | None = None
    ecn_last_hop: bool = True
    pause_above: Buffer | None = None
    headroom: Threshold | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.queue and self.shared_buffer:
            raise KeyedError("queue", "give a queue for each port or a shared_buffer, not both")
        if self.ecn_max is not None and (self.ecn_min or 0) > self.ecn_max:
            raise KeyedError("ecn_min", "must not be above ecn_max")
        if len({each.name for each in self.classes}) < len(self.classes):
            raise KeyedError("classes", "two classes have the same name")
        return self


class Mrc(Section):
    """The public fields of `plait.Profile`, which checks their ranges."""

    mpr: Whole | None = None
    max_immediates: Whole | None = None
    sack_threshold: Bytes | None = None
    timeout_exponent: Whole | None = None
    linear_retries: Whole | None = None
    exponential_retries: Whole | None = None
    dynamic_mpr: bool | None = None
    backlog_penalty: Whole | None = None
    trimmable: bool | None = None
    trim_nacks: bool | None = None
    timestamps: bool | None = None
    service_time: bool | None = None


def _metaroce_key(name: str, kind: Any) -> tuple[Any, Any]:
    if name.endswith("_ns"):
        kind = Nanoseconds
    elif name == "drained":
        kind = Several[Whole]
    elif int in (kind, *get_args(kind)):
        kind = Whole
    elif name == "sack_mode":
        kind = Annotated[kind, AnyCase]
    return kind | None, Field(default=None, alias=name.removesuffix("_ns").rstrip("_"))


if TYPE_CHECKING:
    MetaRoce = Section
else:
    # The public fields of `plait.MetaRoceProfile`, which checks their ranges.
    MetaRoce = create_model(
        "MetaRoce",
        __base__=Section,
        **{
            name: _metaroce_key(name, kind)
            for name, kind in get_type_hints(MetaRoceProfile).items()
            if name != "name"
        },
    )


class RoceNic(Section):
    """The fields of `plait.sim.roce.Nic`, which checks their ranges."""

    dcqcn: Annotated[Preset, AnyCase] | None = None
    g: Factor | None = None
    cut_interval_ns: Nanoseconds | None = Field(default=None, alias="cut_interval")
    alpha_interval_ns: Nanoseconds | None = Field(default=None, alias="alpha_interval")
    increase_interval_ns: Nanoseconds | None = Field(default=None, alias="increase_interval")
    increase_bytes: Bytes | None = None
    fast_recovery_steps: Whole | None = None
    additive_step_bps: Rate | None = Field(default=None, alias="additive_step")
    hyper_step_bps: Rate | None = Field(default=None, alias="hyper_step")
    min_rate_bps: Rate | None = Field(default=None, alias="min_rate")
    clamp_target: bool | None = None
    cnp_interval_ns: Nanoseconds | None = Field(default=None, alias="cnp_interval")
    cnp_delay_ns: Nanoseconds | None = Field(default=None, alias="cnp_delay")
    timeout_ns: Nanoseconds | None = Field(default=None, alias="timeout")
    retries: Whole | None = None
    ack_interval: Whole | None = None


class SomeRoceNics(RoceNic):
    hosts: Hosts


class Roce(RoceNic):
    nics: Several[SomeRoceNics] = ()


class Transport(Section):
    pmtu: Bytes | None = None
    queue_pairs: Whole = Field(default=1, ge=1, le=1024)
    entropies: Annotated[Whole, Field(ge=1, le=4096)] | None = None
    give_up_after: Span | None = None
    mrc: Mrc | None = None
    metaroce: MetaRoce | None = None
    roce: Roce | None = None


# Traffic


class Traffic(Section):
    traffic_class: str | None = Field(default=None, alias="class")
    start: Time = 0


class Pattern(Traffic):
    pattern: str
    hosts: Hosts = None


class Permutation(Pattern):
    size: Size


class Incast(Pattern):
    size: Size
    to: Index = 0
    senders: Count | None = None


class AllToAll(Pattern):
    size: Size
    at_a_time: Count | None = None


class Poisson(Pattern):
    load: Annotated[Share, Field(gt=0)]
    duration: Span
    size: Size | None = None
    cdf_file: File | None = None
    cdf: tuple[tuple[Annotated[Bytes, Field(le=LARGEST_SIZE)], Share], ...] = Field(
        default=(), min_length=1, fail_fast=True
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.model_fields_set & {"size", "cdf", "cdf_file"}) != 1:
            raise ConfigError("give the flows' sizes by one of size, cdf and cdf_file")
        return self


class Flow(Section):
    name: str | None = None
    source: Index = Field(alias="from")
    destination: Index = Field(alias="to")
    size: Size
    start: Time = 0
    after: Several[str] = ()
    after_arrival: Several[str] = ()


class FlowList(Traffic):
    flows: list[Flow] = Field(min_length=1, fail_fast=True)


class Job(Traffic):
    """`plait.sim.jobs.schema` has its kinds."""

    name: str | None = None
    hosts: Hosts = None
    algorithm: Annotated[str, AnyCase] | None = None
    steps: Steps = 1


class TrafficFile(Traffic):
    file: File
    start_unit: Annotated[Literal["ps", "ns", "us", "ms", "s"], AnyCase] | None = None


PATTERNS: dict[str, type[Section]] = {
    "permutation": Permutation,
    "incast": Incast,
    "all_to_all": AllToAll,
    "poisson": Poisson,
}
_pattern = chosen_by("pattern", PATTERNS)


def _traffic(data: Any) -> Section:
    keys = data if isinstance(data, Mapping) and "pattern" not in data else {}
    if any(key in keys for key in ("collective", "model", "parameters")):
        from plait.sim.jobs.schema import entry

        return entry(keys)
    return FlowList.model_validate(data) if "flows" in keys else _pattern(data)


# Faults


class Event(Section):
    kind: str
    at: Time = 0
    link: tuple[str, str] | None = None
    index: Index | None = None
    switch: str | None = None
    nic: Hosts = None
    plane: Index | None = None

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        targets = self.model_fields_set & {"link", "switch", "nic", "plane"}
        if len(targets) != 1 and targets != {"nic", "plane"}:
            raise ConfigError("a fault befalls one of link, switch, nic, plane, or a nic's plane")
        if self.index is not None and self.link is None:
            raise KeyedError("index", "picks one of several parallel links, so it needs a link")
        return self


class Repair(Event):
    pass


class Fail(Event):
    duration: Span | None = None


class Reboot(Event):
    duration: Span


class Flap(Event):
    down: Span
    up: Span
    times: Whole = Field(ge=1, le=10_000)


class BlackHole(Fail):
    one_way: bool = False


class Slow(BlackHole):
    speed: Annotated[Share, Field(ge=1e-6)]


class Loss(BlackHole):
    rate: Share


class Drop(BlackHole):
    packet: Annotated[PacketKind, AnyCase] = "data"
    nth: Count = 1


EVENTS: dict[str, type[Section]] = {
    "fail": Fail,
    "repair": Repair,
    "flap": Flap,
    "reboot": Reboot,
    "slow": Slow,
    "loss": Loss,
    "black_hole": BlackHole,
    "drop": Drop,
}
_event = chosen_by("kind", EVENTS)


class Setting(Section):
    """What a scenario says besides its traffic."""

    FORMAT = "scenario"

    fabric: Annotated[Section, _or_file(_fabric, TopologyFile)]
    protocol: Annotated[Protocol, AnyCase] = "mrc"
    profile: Annotated[ProfileName, AnyCase] = "spec"
    seed: Whole = Field(default=1, ge=0, lt=2**64)
    switches: Switches | None = None
    transport: Transport | None = None
    faults: Several[Annotated[Event, BeforeValidator(_event)]] = ()


_Entries = Several[Annotated[Traffic, _or_file(_traffic, TrafficFile)]]


class Scenario(Setting):
    traffic: _Entries = Field(min_length=1)
    accelerator: Any = None
    """`plait.sim.jobs.accelerator` reads it."""
    until: Span | None = None
    sample_every: Span | None = None


class IdleScenario(Scenario):
    """For a caller that only builds the fabric, so that the traffic may be left out."""

    traffic: _Entries = ()
