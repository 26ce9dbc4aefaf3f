"""Commands, their flags and the words that those take, and environment variables."""

import re
from pathlib import Path
from typing import get_args

import typer.main

import plait
from plait import _core, profiles
from plait.capture import recognition
from plait.cli import files, init, perf_collectives, sim
from plait.cli.app import app
from plait.collectives.planner import algorithms_for
from plait.conform import description
from plait.lab.spaces import MARK
from plait.perf import samples
from plait.planning import bounds
from plait.published.catalogue import STUDIES
from plait.sim import formats, model
from tests.surface.record import traits

_OWN_PARSERS = {
    "plait sim": sim.make_parser,
    "plait send": lambda: files.make_parser("send"),
    "plait recv": lambda: files.make_parser("recv"),
}


def commands():
    found = described("plait", typer.main.get_command(app))
    for pattern, words in _choices().items():
        names = [name for name in found if re.fullmatch(f"plait {pattern}", name)]
        assert names, f"no command has {pattern}"
        for name in names:
            found[name] += [f"takes {word}" for word in words]
    return found


def described(name, command):
    found = {name: []}
    if name in _OWN_PARSERS:
        parameters = [
            (
                each.option_strings,
                each.required,
                each.nargs != 0,
                type(each).__name__ == "_AppendAction",
            )
            for each in _OWN_PARSERS[name]()._actions
            if each.dest != "help"
        ]
    else:
        parameters = [
            (
                [flag for flag in each.opts if flag.startswith("-")],
                each.required,
                not getattr(each, "is_flag", False),
                each.multiple or each.nargs == -1,
            )
            for each in command.params
        ]
    position = 0
    for flags, required, has_value, repeats in parameters:
        position += not flags
        for flag in flags or [f"<{position}>"]:
            kind = "value" if has_value else "switch"
            found[f"{name} {flag}"] = traits(kind, repeats=repeats, required=required)
    for word, inner in getattr(command, "commands", {}).items():
        found |= described(f"{name} {word}", inner)
    return found


def _choices():
    """The parsers take any word, so as to start quickly. These tables are what then judges it."""
    algorithms = {
        f"perf {each.replace('_', '')} --algorithm": algorithms_for(each, 8)
        for each in perf_collectives._COLLECTIVES
    }
    return algorithms | {
        "(sim|lab run) --protocol": get_args(model.Protocol),
        "(sim|lab run) --profile": get_args(model.ProfileName),
        "sim --start-unit": formats.START_UNITS,
        r"(perf \w+|send|recv) --protocol": profiles.PROTOCOLS,
        r"perf \w+ --profile": list(filter(_is_profile, get_args(model.ProfileName))),
        r"perf \w+ --type": samples.TYPES,
        "perf (allreduce|reducescatter) --op": samples.OPS,
        r"perf \w+ --verify": _core.Verify.__members__,
        "accept --collective": bounds.COLLECTIVES,
        "conform --protocol": description.PROTOCOLS,
        "decode --port": recognition.PROTOCOLS,
        "init <1>": init._COMMANDS,
        "published <1>": STUDIES,
    }


def _is_profile(name):
    try:
        return bool(profiles.resolve_profile(name))
    except plait.ConfigError:
        return False


def environment(source=Path(plait.__file__).parent):
    texts = (file.read_text("utf-8") for file in source.rglob("*.py"))
    names = {name for text in texts for name in re.findall(r'"(PLAIT_[A-Z0-9_]+)"', text)}
    return {name: [] for name in names - {MARK}}
