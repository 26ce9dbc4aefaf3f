"""All that a check knows of the world: a link with a clock, and the device at its far end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

from plait.conform.description import Description

PATHS = 4  # the tester's source ports
ECT, CE = 2, 3  # the two ECN bits
# Where the device is told to write and read, in a region that the tester only pretends to have.
REMOTE_KEY, REMOTE_ADDRESS = 0x7E57, 0x10000
CONTROLS = ("reset", "receive", "post", "memory", "completions")


class Arrival(NamedTuple):
    data: bytes
    time: float
    source_port: int
    ecn: int


class Marks(NamedTuple):
    """What the IP and UDP headers say."""

    path: int = 0
    ecn: int = ECT
    dscp: int = 0
    checksum: bool = True


class Work(NamedTuple):
    verb: Literal["write", "send", "read"]
    size: int
    tag: int = 0
    immediate: int | None = None
    fence: bool = False


class Link(ABC):
    """Times are in seconds."""

    source_ports: Sequence[int]  # by path
    packets = 0  # both ways

    @abstractmethod
    def now(self) -> float: ...

    @abstractmethod
    def send(self, data: bytes, marks: Marks) -> None: ...

    @abstractmethod
    def receive(self, deadline: float) -> Arrival | None:
        """The next datagram. One that is already waiting is returned whatever the deadline."""


class Device(ABC):
    description: Description
    link: Link
    controls: Sequence[str] = CONTROLS  # which of the methods below may be called

    @abstractmethod
    def reset(self) -> None:
        """Returns the queue pair to its first sequence numbers, with nothing posted."""

    @abstractmethod
    def post_receive(self, size: int, tag: int) -> None:
        """Offers a buffer for a send, or with a size of 0 room for an immediate alone."""

    @abstractmethod
    def post(self, work: Work) -> None:
        """Posts a work request, and does not wait for it."""

    @abstractmethod
    def memory(self, offset: int, size: int) -> bytes: ...

    @abstractmethod
    def completions(self) -> list[str]:
        """Since the reset: ``ok`` or ``error`` for work, ``immediate N`` for a receive with one."""
