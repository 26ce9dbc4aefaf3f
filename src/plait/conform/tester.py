"""What the testers of both protocols share: sending, waiting for an answer, and the controls."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from plait.capture.headers import Fields
from plait.conform.device import Arrival, Device, Marks
from plait.conform.requirements import MissError, TooSlowError, UntestedError, ViolationError

P = TypeVar("P", bound=Fields)
_POLL = 0.002
_BACKLOG = 4096  # the most datagrams to read without looking at the clock


class Tester(ABC, Generic[P]):
    """Plays the device's peer, from the first sequence numbers on."""

    def __init__(self, device: Device) -> None:
        self.device, self.link, self.description = device, device.link, device.description
        self.mtu, self.region = self.description.mtu, self.description.region
        self.noise = random.Random(self.link.now()).randbytes  # unlike what memory holds already
        self.heard: list[P] = []  # during this check
        self._arrivals: dict[int, Arrival] = {}
        self._answers_from = 0
        self._old_completions = 0

    @abstractmethod
    def encode(self, packet: P, marks: Marks) -> bytes: ...

    @abstractmethod
    def hear(self, data: bytes) -> P:
        """Decodes a packet, and takes note of what it acknowledges."""

    @abstractmethod
    def show(self, packet: P) -> str: ...

    @abstractmethod
    def greet(self) -> None:
        """Has a small write acknowledged."""

    @abstractmethod
    def settle(self) -> None:
        """Leaves nothing outstanding in either direction, so that another check can follow."""

    def begin(self) -> None:
        self._catch_up()
        self.heard, self._arrivals, self._answers_from = [], {}, 0
        if "completions" in self.device.controls and "reset" not in self.device.controls:
            self._old_completions = len(self.device.completions())

    # Packets

    def send(self, *packets: P | bytes, **marks: Any) -> None:
        """What is heard from now on counts as the answer."""
        self.mark()
        self.reply(*packets, **marks)

    def reply(self, *packets: P | bytes, **marks: Any) -> None:
        """Sends in the middle of an exchange, whose answers so far still count."""
        for packet in packets:
            data = packet if isinstance(packet, bytes) else self.encode(packet, Marks(**marks))
            self.link.send(data, Marks(**marks))
            self.link.packets += 1

    def mark(self) -> None:
        """Nothing that has come so far counts as an answer."""
        self._catch_up()
        self._answers_from = len(self.heard)

    def _catch_up(self) -> None:
        for _ in range(_BACKLOG):
            if not self._listen(0):
                return

    def _listen(self, deadline: float) -> bool:
        if arrival := self.link.receive(deadline):
            self.heard.append(packet := self.hear(arrival.data))
            self._arrivals[id(packet)] = arrival
            self.link.packets += 1
        return arrival is not None

    def arrival(self, packet: P) -> Arrival:
        return self._arrivals[id(packet)]

    def answers(self, duration: float | None = None, *, earlier: bool = False) -> Iterator[P]:
        """Those heard so far, with `earlier` all of this check's, and then each as it comes."""
        deadline = self.link.now() + (self.description.patience if duration is None else duration)
        index = 0 if earlier else self._answers_from
        while index < len(self.heard) or self._listen(deadline):
            packet, index = self.heard[index], index + 1
            if self.arrival(packet).time > deadline:
                return
            yield packet

    def expect(self, what: str, matches: Callable[[P], object], *, earlier: bool = False) -> P:
        for packet in self.answers(earlier=earlier):
            if matches(packet):
                return packet
        raise self.miss(what)

    def miss(self, what: str) -> MissError:
        others = list(dict.fromkeys(map(self.show, self.heard[self._answers_from :])))
        came = "; ".join(others[-3:]) or f"nothing in {self.description.patience:g} s"
        return MissError(what, came)

    def forbid(self, what: str, matches: Callable[[P], object]) -> None:
        """Looks through all that this check has heard."""
        for packet in self.heard:
            if matches(packet):
                raise ViolationError(what, self.show(packet))

    def expect_fields(self, packet: P, **expected: int) -> None:
        wrong = [name for name, value in expected.items() if getattr(packet, name) != value]
        if wrong:
            raise ViolationError(
                ", ".join(f"{name} {expected[name]}" for name in wrong),
                ", ".join(f"{name} {getattr(packet, name)}" for name in wrong),
            )

    # The device's retry timer

    def time_left(self, packet: P) -> float:
        """For how much longer a resend of this packet cannot be the timer's doing."""
        assert self.description.retry_timeout
        return self.arrival(packet).time + 0.75 * self.description.retry_timeout - self.link.now()

    def ahead_of_timer(self, packet: P) -> None:
        assert self.description.retry_timeout
        if self.time_left(packet) < 0.25 * self.description.retry_timeout:
            raise TooSlowError("the tester could not answer within half of retry_timeout")

    # What only the device's host can tell

    def memory(self, offset: int, size: int) -> bytes:
        if "memory" not in self.device.controls:
            raise UntestedError("needs the memory command")
        return self.device.memory(offset, size)

    def expect_memory(self, offset: int, expected: bytes) -> None:
        expect_bytes("memory", self.memory(offset, len(expected)), expected)

    def completions(self) -> list[str]:
        return self.device.completions()[self._old_completions :]

    def expect_completions(self, *expected: str) -> None:
        deadline = self.link.now() + self.description.patience
        while len(came := self.completions()) < len(expected) and self.link.now() < deadline:
            self._listen(self.link.now() + _POLL)
        if came != list(expected):
            error = MissError if came == list(expected[: len(came)]) else ViolationError
            raise error(*(f"completions: {', '.join(each) or 'none'}" for each in (expected, came)))


def expect_bytes(what: str, came: bytes, expected: bytes) -> None:
    if came != expected:
        at = next((n for n, byte in enumerate(expected) if came[n : n + 1] != bytes([byte])), 0)
        raise ViolationError(
            *(
                f"{what} of {len(data)} bytes with {data[at : at + 8].hex()} at {at}"
                for data in (expected, came)
            )
        )


def summarise(name: str, packet: Fields, fields: str) -> str:
    values = [f"{field} {getattr(packet, field)}" for field in fields.split()]
    return f"{name} ({', '.join(values)})"
