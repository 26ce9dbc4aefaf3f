"""When all is closed, nothing is left: in the engines, in the simulator or in Python."""

import gc
import weakref

from plait import _core
from tests.campaign.checkers.violation import Violation


class Leaks:
    """It keeps nothing alive."""

    def __init__(self):
        self._stations = weakref.WeakSet()

    def watch(self, endpoint):
        self._stations.add(endpoint._station)

    def check_idle(self, network):
        """Once the program has closed all that it made, but before the endpoints close."""
        counts = {"packets in the simulator": network._world.simulator.frames_in_use}
        for host, reactor in network._clock.reactors.items():
            driver, station = reactor.driver, network.endpoint(host)._station
            counts |= {
                f"regions on host {host}": len(driver.keys),
                f"connections in the engine of host {host}": driver.connection_count,
                f"connections on host {host}": len(reactor.connections),
                f"peers on host {host}": len(station._peers),
                f"timers on host {host}": int(driver.deadline != _core.NEVER),
            }
        if left := [f"{count} {what}" for what, count in counts.items() if count]:
            raise Violation("leak", ", ".join(left))

    def check_collected(self, memory):
        """A driver holds a request until it reports it, and so keeps its endpoint for ever.

        The collector must have been off, so that all that the schedule made is still young.
        """
        gc.collect(0)
        for buffer in memory.buffers:
            buffer.check_unpinned()
        if self._stations:
            raise Violation("leak", f"{len(self._stations)} closed endpoints cannot be collected")
