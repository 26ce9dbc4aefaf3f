"""Starts an agent on each host of a lab, and talks to them."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import pickle
import select
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from plait.children import describe_end, give_orders, python_child
from plait.errors import SetupError
from plait.lab.nodes import management_address
from plait.lab.paths import DSCP
from plait.lab.spaces import MARK
from plait.sim.hosts import entropy_count, nic_rates
from plait.sim.model import SECOND
from plait.transport.srv6 import VARIABLE

if TYPE_CHECKING:
    import subprocess

    from plait.lab.lab import Lab

_PATIENCE = 300
_LEAST_TIMEOUT = 5  # set-up has that long too


class Agents:
    def __init__(self, lab: Lab, children: Sequence[subprocess.Popen[bytes]]) -> None:
        self._lab, self._children = lab, children
        self._unread = [b""] * len(children)
        self._messages: deque[tuple[int, dict[str, Any]]] = deque()

    def open(self, sizes: Sequence[int], entropies: int | None = None) -> list[dict[str, Any]]:
        """Gives each host the scenario's endpoint, and a region of its size."""
        design = self._lab.design
        fabric, transport = design.fabric, design.experiment.transport

        def options(host: int) -> dict[str, Any]:
            profile = design.world.hosts.profile(int(nic_rates(fabric)[host]))
            routes = design.routes(host)
            return {
                "profile": base64.b64encode(pickle.dumps(profile)).decode(),
                "address": management_address(host),
                "size": sizes[host],
                "pace": [int(fabric.rate_bps[fabric.first_port[host]]), design.world.sizes.framing],
                "planes": design.planes(host),
                "protocol": transport.protocol,
                "timeout": min(max(transport.give_up_after / SECOND, _LEAST_TIMEOUT), 86_400),
                "entropies": entropies or entropy_count(transport),
                "burst": 1,  # as in the simulator
                "dscp": DSCP,
                "srv6": routes and json.loads(routes.to_json())["paths"],
            }

        return self.ask("open", [options(host) for host in range(fabric.hosts)])

    def ask(
        self, order: str, arguments: Sequence[Mapping[str, Any]], *, takes: float = 0
    ) -> list[Any]:
        """Asks all at once, for work that `takes` so many seconds by design.

        Anything else that they say meanwhile is passed over.
        """
        for host, each in enumerate(arguments):
            self.tell(host, order, each)
        answers: dict[int, Any] = {}
        patience = takes + _PATIENCE
        deadline = time.monotonic() + patience
        while len(answers) < len(arguments):
            if not (heard := self.listen(deadline)):
                raise SetupError(f"the lab's hosts did not answer within {patience:,.0f} s")
            if "answer" in heard[1]:
                answers[heard[0]] = heard[1]["answer"]
        return [answers[host] for host in sorted(answers)]

    def tell(self, host: int, order: str, arguments: Mapping[str, Any]) -> None:
        give_orders(self._children[host], [order, arguments])

    def listen(self, deadline: float) -> tuple[int, dict[str, Any]] | None:
        pipes = {child.stdout.fileno(): h for h, child in enumerate(self._children) if child.stdout}
        while not self._messages:
            ready = select.select(pipes, [], [], max(0, deadline - time.monotonic()))[0]
            if not ready:
                return None
            for pipe in ready:
                self._read(pipes[pipe], os.read(pipe, 1 << 16))
        return self._messages.popleft()

    def _read(self, host: int, data: bytes) -> None:
        name = self._lab.design.fabric.node_name(host)
        if not data:
            raise SetupError(f"the program on {name} {describe_end(self._children[host].wait(5))}")
        *lines, self._unread[host] = (self._unread[host] + data).split(b"\n")
        for message in map(json.loads, lines):
            if "error" in message:
                raise SetupError(f"{name}: {message['error']}")
            self._messages.append((host, message))


def environment(lab: Lab) -> dict[str, str]:
    """For any program in the lab. Nothing outside can reach it, so its mark serves as a token."""
    return {MARK: lab.spaces.mark, "PLAIT_TOKEN": lab.spaces.mark, VARIABLE: ""}


@contextlib.contextmanager
def starting(lab: Lab) -> Iterator[Agents]:
    with contextlib.ExitStack() as stack:
        children = []
        for host in range(lab.design.fabric.hosts):
            entering = lab.spaces.entering(host)
            child = python_child("plait.lab.agent", "a host", environment(lab), prefix=entering)
            children.append(stack.enter_context(child))
            stack.callback(child.kill)
        yield Agents(lab, children)
