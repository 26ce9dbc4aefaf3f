"""An asyncio event loop whose clock and selector are the simulator's."""

import asyncio
import math
from collections.abc import Awaitable, Sequence
from typing import Any

from plait.errors import ConfigError
from plait.sim.clock import Clock


class _Selector:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._idle_since: float | None = None

    def select(self, timeout: float | None) -> list[Any]:
        """Events reach the loop as callbacks, so there is never anything to return."""
        clock = self._clock
        if timeout is None:
            if self._idle_since is None:
                self._idle_since = clock.now()
            clock.check_hope(self._idle_since)
            clock.advance(math.ceil(clock.patience * 1e9))
            return []
        self._idle_since = None
        if timeout > 0:
            clock.advance(max(1, round(timeout * 1e9)))
        else:
            clock.dispatch()
        return []


class _Loop(asyncio.BaseEventLoop):
    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self._clock, self._selector = clock, _Selector(clock)

    def time(self) -> float:
        return self._clock.now()

    def run_in_executor(self, *_: Any) -> Any:  # type: ignore[override]
        raise ConfigError("there are no threads on virtual time")

    def _process_events(self, events: list[Any]) -> None:
        """There are no descriptors."""

    def _write_to_self(self) -> None:
        """No other thread can need to wake the loop."""


def run_all(clock: Clock, awaitables: Sequence[Awaitable[Any]]) -> list[Any]:
    async def together() -> list[Any]:
        return list(await asyncio.gather(*awaitables))

    with asyncio.Runner(loop_factory=lambda: _Loop(clock)) as runner:
        # The runner's own `run` would put Ctrl-C off until the loop next looks.
        return runner.get_loop().run_until_complete(together())
