"""From a scenario, as a file or a dictionary, to an experiment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from plait.config import Document, Key, KeyedError, Section
from plait.errors import ConfigError
from plait.fabric import builders
from plait.fabric.graph import Fabric
from plait.fabric.irregular import LinkError, from_links
from plait.profiles import MetaRoceProfile, Profile
from plait.sim import census, faults, schema
from plait.sim.files import Topology, read_topology
from plait.sim.flows import host_array, join
from plait.sim.hosts import packet_sizes, uses_trimming
from plait.sim.model import Experiment, Switching, TrafficClass, Transport
from plait.sim.roce import Nic
from plait.sim.workload import Workload
from plait.text import StrPath

if TYPE_CHECKING:
    from plait.sim.jobs.accelerator import Accelerator


def load(
    source: StrPath | Mapping[str, Any], overrides: Mapping[str, Any], *, needs_traffic: bool = True
) -> Experiment:
    document = Document(source) if isinstance(source, Mapping) else Document.read(source)
    for key, value in overrides.items():
        document = document.override(key, value)
    kind = schema.Scenario if needs_traffic else schema.IdleScenario
    scenario = document.validate(kind, version=schema.VERSION)
    if isinstance(scenario.fabric, schema.Clos):  # which may take gigabytes to build
        census.check(scenario, scenario.fabric.hosts, document)

    accelerator = _accelerator(scenario, document)
    topology, transport, switching = read_setting(scenario, document, accelerator=accelerator)
    totals = census.check(scenario, topology.fabric.hosts, document)
    workload = Workload(document, topology, switching, accelerator, scenario.seed)
    workload.gather(scenario.traffic, totals["flows"])
    return Experiment(
        fabric=topology.fabric,
        flows=join(workload.parts),
        jobs=tuple(workload.jobs),
        accelerator=accelerator,
        transport=transport,
        switching=switching,
        faults=(
            *topology.faults,
            *workload.faults,
            *faults.expand(scenario.faults, topology.fabric, document),
        ),
        seed=scenario.seed,
        until=scenario.until,
        sample_every=scenario.sample_every,
        scenario=document.data,
        file=str(document.file) if document.file else None,
    )


def _accelerator(scenario: schema.Scenario, document: Document) -> Accelerator | None:
    """A scenario of flows alone starts sooner without one."""
    if scenario.accelerator is None and not any(
        isinstance(e, schema.Job) for e in scenario.traffic
    ):
        return None
    from plait.sim.jobs.accelerator import Accelerator, read

    return Accelerator() if scenario.accelerator is None else read(document, "accelerator")


def read_setting(
    setting: schema.Setting,
    document: Document,
    fabric: Fabric | None = None,
    accelerator: Accelerator | None = None,
) -> tuple[Topology, Transport, Switching]:
    """`fabric`, if given, takes the place of the setting's."""
    topology = Topology(fabric) if fabric else _topology(setting.fabric, document, accelerator)
    switching = _switching(setting.switches or schema.Switches())
    transport = _transport(setting, topology.fabric.hosts, document)
    _check_together(topology.fabric, transport, switching, document)
    if accelerator:
        expansion = packet_sizes(transport, switching).expansion
        topology = replace(topology, fabric=accelerator.behind_pcie(topology.fabric, expansion))
    return topology, transport, switching


def _topology(section: Section, document: Document, accelerator: Accelerator | None) -> Topology:
    if isinstance(section, schema.TopologyFile):
        return read_topology(document.path(section.file, "fabric", "file"))
    if isinstance(section, schema.LinkList):
        return _listed_topology(section, document)
    assert isinstance(section, schema.Clos)
    defaults = accelerator.fabric_defaults(section.hosts) if accelerator else {}
    with document.at("fabric"):
        try:
            return Topology(builders.clos(**defaults | section.given()))
        except ConfigError as error:
            raise _in_users_words(error, section) from None


def _listed_topology(section: schema.LinkList, document: Document) -> Topology:
    links = [
        (
            schema.node_id(link.ends[0]),
            schema.node_id(link.ends[1]),
            link.speed or section.speed,
            section.delay if link.delay is None else link.delay,
        )
        for link in section.links
    ]
    hosts = [end for link in links for end in link[:2] if isinstance(end, int)]
    try:
        if not hosts:
            raise ConfigError(
                "no link has a host: hosts are numbers from 0, and switches are names"
            )
        return Topology(
            from_links(links, hosts=max(hosts) + 1, switch_latency_ps=section.switch_latency)
        )
    except LinkError as error:
        where = document.where("fabric", "links", error.index)
        raise ConfigError(f"{where}: {error.cause}") from None
    except ConfigError as error:
        raise ConfigError(f"{document.where('fabric', 'links')}: {error}") from None


def _in_users_words(error: ConfigError, section: Section) -> ConfigError:
    """Turns the arguments that an error names into their keys, and blames the first."""
    cause = str(error)
    keys = {name: field.alias or name for name, field in type(section).model_fields.items()}
    for name, key in keys.items():
        cause = cause.replace(name, key)
    first, _, rest = cause.partition(" ")
    if first in keys.values() and rest.startswith("must"):
        return KeyedError(first, rest)
    return ConfigError(cause)


def _switching(section: schema.Switches) -> Switching:
    switching = Switching(**section.given("classes"))
    classes = tuple(TrafficClass(**each.given()) for each in section.classes)
    return replace(switching, classes=classes or switching.classes)


def _transport(scenario: schema.Setting, hosts: int, document: Document) -> Transport:
    section = scenario.transport or schema.Transport()
    mrc, roce = section.mrc or schema.Mrc(), section.roce or schema.Roce()

    def checked(make: Any, given: Section, *keys: Key, **base: Any) -> dict[str, Any]:
        settings = given.given("nics", "hosts")
        with document.at("transport", *keys):
            try:
                make(**base | settings)
            except ConfigError as error:
                raise _in_users_words(error, given) from None
        return settings

    every_nic = checked(Nic, roce, "roce")
    some_nics = []
    for index, nics in enumerate(roce.nics):
        with document.at("transport", "roce", "nics", index, "hosts"):
            chosen = host_array(nics.hosts, hosts)
        some_nics.append((chosen, checked(Nic, nics, "roce", "nics", index, **every_nic)))
    return Transport(
        protocol=scenario.protocol,
        profile=scenario.profile,
        mrc=checked(Profile.spec, mrc, "mrc"),
        metaroce=checked(MetaRoceProfile.spec, section.metaroce or schema.MetaRoce(), "metaroce"),
        roce=every_nic,
        roce_nics=tuple(some_nics),
        **section.given("mrc", "metaroce", "roce"),
    )


def _check_together(
    fabric: Fabric, transport: Transport, switching: Switching, document: Document
) -> None:
    """The run would refuse these too, but could not say on which line."""
    with document.at("switches", "trimming"):
        uses_trimming(transport, switching)
    with document.at("transport", "pmtu"):
        packet = packet_sizes(transport, switching).full
    for key in ("queue", "shared_buffer"):
        if (getattr(switching, key) or packet) < packet:
            where = document.where("switches", key)
            raise ConfigError(f"{where}: must hold at least one packet, of {packet} bytes")
    if (transport.entropies or fabric.planes) < fabric.planes:
        where = document.where("transport", "entropies")
        raise ConfigError(f"{where}: must be at least {fabric.planes}, one for each plane")
