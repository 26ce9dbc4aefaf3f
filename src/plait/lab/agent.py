"""The program on each of a lab's hosts: one endpoint, which follows orders a line at a time."""

import asyncio
import base64
import ipaddress
import json
import pickle
import time
from collections.abc import Coroutine
from random import Random
from typing import Any, cast

from plait.children import follow_orders
from plait.errors import PlaitError
from plait.transport.connection import Connection
from plait.transport.endpoint import Endpoint
from plait.transport.probes import Probes, Target
from plait.transport.regions import RemoteRegion
from plait.transport.sockets import Attachment
from plait.transport.udp import Udp

_SET_UP_SECONDS = 60
_PIECE = 1 << 20


def _contents(flow: int, size: int) -> bytearray:
    dice, data = Random(flow), bytearray()
    while len(data) < size:
        data += dice.randbytes(min(_PIECE, size - len(data)))
    return data


def _tell(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def _report(event: str, flow: int, why: str = "") -> None:
    _tell(event=event, flow=flow, at=time.monotonic(), why=why)


class Agent:
    """Each method is an order. It is answered with what the method returns."""

    def __init__(self) -> None:
        self._connections: dict[int, list[Connection]] = {}
        self._sources: dict[int, bytearray] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(
        self, profile: str, address: str, size: int, pace: list[int], **options: Any
    ) -> dict[str, Any]:
        # The pickle is from the parent, through a pipe.
        self._endpoint = Endpoint(profile=pickle.loads(base64.b64decode(profile)), **options)
        cast(Udp, self._endpoint._station.medium).driver.pace(*pace)
        self._listener = self._endpoint.listen((address, 0))
        self._memory = bytearray(size + 1)
        planes = [
            [str(plane.address), plane.port, plane.first_source_port, plane.source_ports]
            for plane in self._endpoint._station.attachments
        ]
        key = self._endpoint.register(self._memory).key
        return {"address": self._listener.address, "region": [key, size], "planes": planes}

    async def connect(
        self,
        peers: list[list[Any]],
        pairs: int,
        callers: int,
        sizes: list[list[int]],
        listens: bool,
    ) -> None:
        for number, address in peers:
            self._connections[number] = [
                self._endpoint.connect(tuple(address), _SET_UP_SECONDS) for _ in range(pairs)
            ]
        for _ in range(callers):
            connection = self._listener.accept(_SET_UP_SECONDS)
            if listens:
                self._spawn(self._report_arrivals(connection))
        self._sources = {flow: _contents(flow, size) for flow, size in sizes}

    async def start(self, **flow: Any) -> None:
        self._spawn(self._send(**flow))

    async def conclude(self, received: list[list[int]]) -> dict[str, Any]:
        """`received` has each finished flow, its offset and its size."""
        wrong = [
            f for f, at, size in received if self._memory[at : at + size] != _contents(f, size)
        ]
        counts = {}
        for number, connections in self._connections.items():
            stats = [connection.stats() for connection in connections]
            counts[number] = {
                name: sum(getattr(each, name) for each in stats)
                for name in ("packets", "retransmits", "timeouts", "nacks", "retired_paths")
            }
        return {"wrong": wrong, "connections": counts}

    async def meet(self, hosts: list[list[list[Any]]]) -> None:
        """An endpoint answers the probes of peers that it knows."""
        medium = self._endpoint._station.medium
        self._nodes = [
            medium.add_peer(
                tuple(Attachment(ipaddress.ip_address(a), *rest) for a, *rest in planes)
            )
            for planes in hosts
        ]

    async def probe(self, targets: list[list[int]], **pace: Any) -> list[int]:
        aimed = (Target(self._nodes[host], plane, entropy) for host, plane, entropy in targets)
        probes = Probes(self._endpoint._station.reactor, aimed)
        probes.run(**pace)
        return probes.answered

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._on_done)

    def _on_done(self, task: asyncio.Task[None]) -> None:
        """The parent would wait for ever for a flow whose task died in silence."""
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            _tell(error=repr(error))

    async def _send(
        self, flow: int, at: float, connection: int, region: list[int], offset: int, announce: bool
    ) -> None:
        await asyncio.sleep(at - time.monotonic())
        data, connections = memoryview(self._sources[flow]), self._connections[connection]
        cuts = [len(data) * n // len(connections) for n in range(len(connections) + 1)]
        _report("started", flow)
        try:
            writes = [
                each.write(
                    data[a:b],
                    RemoteRegion(*region),
                    offset + a,
                    immediate=flow if announce else None,
                )
                for each, a, b in zip(connections, cuts, cuts[1:], strict=False)
            ]
            for write in writes:
                await write
        except PlaitError as error:
            _report("failed", flow, str(error))
        else:
            _report("finished", flow)

    async def _report_arrivals(self, connection: Connection) -> None:
        try:
            while True:
                _report("arrived", await connection.next_immediate())
        except PlaitError:
            return  # its sender says why


async def _serve() -> None:
    agent, orders = Agent(), follow_orders()
    while True:
        name, arguments = await asyncio.to_thread(next, orders)
        try:
            answer = await getattr(agent, name)(**arguments)
        except PlaitError as error:
            _tell(error=str(error))
        else:
            if name != "start":
                _tell(answer=answer)


if __name__ == "__main__":
    asyncio.run(_serve())
