"""The first byte selects the results of a sweep, a table of SRv6 paths or a device file."""

import atexit
import functools
import tempfile
from pathlib import Path

from plait.conform import description
from plait.sim.sweeps.cases import Case, Inputs
from plait.sim.sweeps.store import Store
from plait.sim.sweeps.task import perform
from plait.transport.srv6 import read_routes
from tests.fuzz.documents import ROOT, attempt, words
from tests.fuzz.files import saved

WORDS = words(description.Description, description.End, description.Region, description.Commands)


@functools.cache
def _one_run():
    """A store, the order and the reply that it keeps, and their file."""
    folder, inputs = tempfile.TemporaryDirectory(), Inputs()
    scenario = {"fabric": {"hosts": 2}, "traffic": {"pattern": "incast", "size": 1}}
    store, order = Store(folder.name, inputs), inputs.order(0, Case(scenario))
    store.save(order, reply := perform(order.task))
    atexit.register(folder.cleanup)
    return store, order, reply, next(Path(folder.name).iterdir())


def _sweep_results(data):
    store, order, reply, file = _one_run()
    kept = file.read_bytes()
    try:
        file.write_bytes(data)
        assert store.find(order) in (None, reply)
    finally:
        file.write_bytes(kept)


def _from_a_file(read, data):
    with saved(data) as path:
        read(path)


_READERS = (
    _sweep_results,
    functools.partial(_from_a_file, read_routes),
    functools.partial(_from_a_file, description.read_description),
)


def seeds():
    yield b"\0" + _one_run()[3].read_bytes()
    yield b'\1{"version": 1, "dscp": {"control": 48}, "paths": {"fd00::2": ["fcbb:bb00:3:5::"]}}'
    device = (ROOT / "examples/conform/device.yaml").read_bytes()
    yield from (
        b"\2" + device,
        b"\2" + device.replace(b"# commands", b"commands").replace(b"#   ", b"  "),
    )


def run(data):
    if data:
        attempt(lambda: _READERS[data[0] % len(_READERS)](data[1:]))
