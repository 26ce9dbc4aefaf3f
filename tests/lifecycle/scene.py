"""Two endpoints with a call of every kind under way between them, none of which can finish."""

import asyncio
import threading
from concurrent.futures import Future

import numpy as np

import plait
from plait import commit
from tests.support import eventually, together

_LONG = 600


class Store(dict):
    set = dict.__setitem__


class Scene:
    """Everything here is `a`'s. Nothing ends by a timeout, so what ends has been ended."""

    def __init__(self, protocol="mrc", **options):
        settings = {"protocol": protocol, "timeout": _LONG, "entropies": 2}
        self.endpoint, self.peer = plait.Endpoint(**settings, **options), plait.Endpoint(**settings)
        a, b, store = self.endpoint, self.peer, Store()
        self.listener = a.listen()
        b.connect(self.listener.address)
        self.connection = self.listener.accept()
        self.communicator, _ = together(
            lambda: plait.Communicator(a, store, 0, 2), lambda: plait.Communicator(b, store, 1, 2)
        )
        self.receiver, self.source = commit.Receiver(a), bytearray(1 << 20)
        self.value = self.receiver.declare("value", self.source)
        commit.Receiver(b).declare("value", self.source)
        b.register(bytearray(self.source), "plain")
        self.sender, self.region = commit.Sender(self.connection), self.connection.region("plain")

    def block(self):
        """Cuts the network. Returns what then blocks, by name."""
        self.peer.inject(plait.Faults(cut=[0]))
        connection, communicator = self.connection, self.communicator
        self.waitables = {
            "write": connection.write(self.source, self.region),
            "immediate": connection.next_immediate(),
            "collective": communicator.all_reduce(np.frombuffer(self.source)),
            "message": communicator.recv(np.empty(1)),
            "commit": self.sender.write("value", bytes(self.source)),
            "version": self.value.at_least(1),
        }
        return {name: each.wait for name, each in self.waitables.items()} | {
            "lookup": lambda: connection.region("plain", None),
            "accept": self.listener.accept,
        }

    def close(self):
        together(lambda: self.endpoint.close(0), lambda: self.peer.close(0))


def awaiting(waitable):
    async def main():
        return await waitable

    return lambda: asyncio.run(main())


def start(call):
    """Runs it on a daemon thread. The future gives what it returned or raised."""
    future = Future()

    def run():
        try:
            future.set_result(call())
        except Exception as error:
            future.set_result(error.with_traceback(None))

    threading.Thread(target=run, daemon=True).start()
    return future


def wait_for_closing(endpoint):
    eventually(lambda: "closed" in repr(endpoint))
