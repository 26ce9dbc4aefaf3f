"""The keys of the files that users write, and the words that those take."""

from typing import Literal, get_args, get_origin

from plait.config import Section
from plait.conform.description import FEATURES, Description
from plait.planning import catalogue
from plait.planning.cluster import Cluster
from plait.sim import schema
from plait.sim.jobs import accelerator
from plait.sim.jobs import schema as jobs
from plait.transport import srv6
from tests.surface.record import traits

SECTIONS = {
    "scenario": schema.Scenario,
    # These keys hold one of several kinds of section, which their types do not show.
    "scenario fabric (clos)": schema.Clos,
    "scenario fabric (links)": schema.LinkList,
    "scenario fabric (file)": schema.TopologyFile,
    "scenario traffic (flows)": schema.FlowList,
    "scenario traffic (file)": schema.TrafficFile,
    "scenario traffic (collective)": jobs.BareCollective,
    **{f"scenario traffic (pattern={name})": kind for name, kind in schema.PATTERNS.items()},
    **{f"scenario traffic (model={name})": kind for name, kind in jobs.MODELS.items()},
    **{f"scenario faults (kind={name})": kind for name, kind in schema.EVENTS.items()},
    "accelerator": accelerator.Accelerator,
    "cluster": Cluster,
    "catalogue": catalogue.CatalogueFile,
    "device": Description,
}
_BASES = (Section, schema.Traffic, schema.Event)


def formats():
    found = {f"SRv6-paths {key}": [] for key in srv6._KEYS}
    for name, section in SECTIONS.items():
        found |= keys(name, section)
    parts = catalogue.built_in()
    for name, words in {
        "scenario accelerator": accelerator.built_in(),
        "cluster leaf": [part.name for part in parts.of_kind("switch")],
        "cluster nic": [part.name for part in parts.of_kind("nic")],
        "device lacks": [feature for features in FEATURES.values() for feature in features],
    }.items():
        found[name] += [f"takes {word}" for word in words]
    return found


def keys(name, section):
    found = {name: []}
    for attribute, field in section.model_fields.items():
        key, words = f"{name} {field.alias or attribute}", []
        for kind in types_in(field.annotation):
            if get_origin(kind) is Literal:
                words += [f"takes {word}" for word in get_args(kind)]
            elif is_section(kind) and kind not in _BASES:
                found |= keys(key, kind)
        if isinstance(field.default, str | bool):
            words.append(f"default {field.default!r}")
        found[key] = traits(*words, required=field.is_required())
    return found


def types_in(annotation):
    yield annotation
    for inner in get_args(annotation):
        yield from types_in(inner)


def is_section(kind):
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Section)
