"""The fuzzers that are written in C++. Only a core built with sanitizers holds them."""

import functools
import random
from importlib.util import module_from_spec, spec_from_file_location

import pytest

from plait import _core
from plait.profiles import agree_with, resolve_profile
from tests.protocol.host import settings_for

PROFILES = ("host", "spec")


@functools.cache
def fuzzers():
    if "/sanitize-" not in _core.__file__:
        pytest.skip("needs a core built by tools/sanitize or tools/fuzz")
    spec = spec_from_file_location("_fuzzers", _core.__file__)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def terms(protocol, profile, *, planes, pmtu):
    """An engine's settings, and its set-up for a peer that has the same."""
    profile = resolve_profile(profile, protocol)
    setup = _core.ConnectionSetup()
    setup.pmtu, setup.plane_rtts = pmtu, [10_000] * planes
    agree_with(setup, profile)
    return settings_for(profile, planes=planes, entropies=4), setup


def programs(count=200):
    """Any bytes are a valid program."""
    return [random.Random(seed).randbytes(16 + 4 * seed) for seed in range(count)]


def engines(protocol):
    kinds = [terms(protocol, name, planes=n, pmtu=256) for name in PROFILES for n in (1, 3)]
    return lambda data: fuzzers().engines(*pick(kinds, data), data[1:])


def pick(choices, data):
    return choices[sum(data[:1]) % len(choices)]
