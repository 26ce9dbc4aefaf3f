"""The lab waits for its hosts as long as their work takes, and no longer."""

import asyncio
import contextlib
import json
import time
from types import SimpleNamespace

import pytest

from plait.errors import SetupError
from plait.lab import probing
from plait.lab.agent import Agent
from plait.lab.agents import Agents
from plait.lab.design import Design
from plait.lab.spaces import Spaces
from plait.sim.loader import load
from tests.lab.conftest import EXAMPLE


class SilentProbers(Agents):
    def __init__(self):
        self.orders = []

    def open(self, sizes, entropies):
        return [{"planes": [["::1", 1, 49152, 32]] * 2} for _ in sizes]

    def tell(self, host, order, arguments):
        self.orders.append((host, order))
        self.last = arguments

    def listen(self, deadline):
        host, order = self.orders.pop(0)
        self.allowed = deadline - time.monotonic()
        return (host, {"answer": None}) if order == "meet" else None


def test_many_probes_are_given_the_time_that_their_rounds_take(monkeypatch):
    agents = SilentProbers()
    monkeypatch.setattr(probing, "starting", lambda _: contextlib.nullcontext(agents))
    slow = Design(load(EXAMPLE, {"fabric.nic_speed": "1M"}))
    with pytest.raises(SetupError, match="did not answer"):
        probing.probe_lab(SimpleNamespace(design=slow), 100_000)
    assert agents.allowed > agents.last["rounds"] * agents.last["pause"] > 600


def test_a_flow_that_dies_of_a_bug_is_reported(capsys):
    async def start_unknown_flow():
        agent = Agent()
        await agent.start(flow=7, at=0, connection=0, region=[], offset=0, announce=False)
        await asyncio.wait(agent._tasks)

    asyncio.run(start_unknown_flow())
    assert json.loads(capsys.readouterr().out) == {"error": "KeyError(7)"}


def test_the_token_is_not_in_a_repr():
    assert "secret" not in repr(Spaces("secret", 1, False, []))
