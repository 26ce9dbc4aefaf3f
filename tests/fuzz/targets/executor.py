"""A group's executor, whose peer sends whatever it likes."""

import functools

from plait import _core
from plait.collectives.calls import Shape, prepare
from plait.collectives.planner import Planner
from tests.fuzz import native

seeds = native.programs


@functools.cache
def kinds():
    terms = native.terms("mrc", "host", planes=1, pmtu=4096)
    calls = [("all_reduce", 64, 64), ("all_gather", 64, 128), ("reduce_scatter", 128, 64)]
    calls += [("all_reduce", 1 << 24, 1 << 24), ("all_to_all", 128, 128)]
    shapes = [
        Shape(name, (taken,), (given,), (), (), _core.Element.float32, "", "sum", 1.0, 0, None)
        for name, taken, given in calls
    ]
    return [(*terms, *prepare(Planner(0, 2, None), 0, 2, shape)[:3]) for shape in shapes]


def run(data):
    native.fuzzers().ranks(*native.pick(kinds(), data), data[1:])
