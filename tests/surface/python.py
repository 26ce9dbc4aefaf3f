"""Exported names, with their members and arguments."""

import ast
import enum
import inspect
from importlib import import_module

from tests.surface.record import traits

PACKAGES = ("plait", "plait.commit", "plait.fabric", "plait.lab", "plait.planning", "plait.sim")

# Users only receive the other classes, so their constructors are private.
_MADE_BY_USERS = {
    *("plait.Communicator", "plait.Costs", "plait.Endpoint", "plait.Faults", "plait.RemoteRegion"),
    *("plait.commit.Receiver", "plait.commit.Sender", "plait.lab.Observation", "plait.sim.Network"),
}
# The rest of a plan is the planner's working, which its own modules share.
_ONLY = {"plait.planning.Plan": {"fabric", "save", "summary"}}
_PROTOCOLS = {"__await__", "__enter__", "__getitem__", "__iter__", "__len__", "_repr_html_"}


def packages():
    found = {"plait.__version__": []} if hasattr(import_module("plait"), "__version__") else {}
    for package in PACKAGES:
        found |= exports(import_module(package))
    return found


def backend():
    return exports(import_module("plait.torch"))


def exports(module):
    found = {}
    for short in module.__all__:
        name, thing = f"{module.__name__}.{short}", getattr(module, short)
        found |= _class(name, thing) if inspect.isclass(thing) else _function(name, thing)
    return found


def _class(name, kind):
    # A handler of any base must still catch an error.
    bases = kind.__mro__[1:-3] if issubclass(kind, Exception) else ()
    found = {name: ["class", *(f"caught as {base.__name__}" for base in bases)]}
    if name in _MADE_BY_USERS:
        found |= _arguments(name, kind)
    for member in _members(kind) & _ONLY.get(name, _members(kind)):
        value, full = getattr(kind, member, None), f"{name}.{member}"
        if member.startswith("_"):
            found[full] = []
        elif inspect.isfunction(value) or inspect.ismethod(value):
            found |= _function(full, value)
        elif isinstance(value, enum.Enum):
            found[full] = [f"value {value.value!r}"]
        elif member in (fields := getattr(kind, "_fields", ())):
            found[full] = ["attribute", f"item {fields.index(member)} of {len(fields)}"]
        else:
            found[full] = ["attribute"]
    return found


def _members(kind):
    names = set()
    for base in kind.__mro__:
        if base.__module__.partition(".")[0] == kind.__module__.partition(".")[0]:
            names |= {*vars(base), *inspect.get_annotations(base), *_assigned(base)}
    return {name for name in names if not name.startswith("_") or name in _PROTOCOLS}


def _assigned(kind):
    """The attributes that its methods give to `self`."""
    for method in filter(inspect.isfunction, vars(kind).values()):
        if method.__code__.co_filename == inspect.getfile(kind):  # and is not generated
            for node in ast.walk(ast.parse(f"if 1:\n{inspect.getsource(method)}")):
                match node:
                    case ast.Attribute(ast.Name("self"), name, ast.Store()):
                        yield name


def _function(name, function):
    return {name: ["function"]} | _arguments(name, function)


def _arguments(name, function):
    found = {}
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, each in enumerate(parameters, 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            found[f"{name} {'*' if each.kind is each.VAR_POSITIONAL else '**'}"] = []
            continue
        listed = [] if each.kind is each.KEYWORD_ONLY else [f"position {position}"]
        if isinstance(each.default, str | bool):  # a number is tuning, and may change
            listed.append(f"default {each.default!r}")
        found[f"{name} {each.name}"] = traits(
            *listed,
            by_name=each.kind is not each.POSITIONAL_ONLY,
            required=each.default is each.empty,
        )
    return found
