"""What the connecting end asks the listening end to do."""

from dataclasses import asdict, dataclass
from typing import Literal, Self

from plait.errors import ConfigError
from plait.fabric.limits import available_memory
from plait.perf.pattern import slot_count
from plait.transport.messages import Message, MessageError, read, read_int
from plait.transport.regions import RemoteRegion
from plait.units import format_size

Test = Literal["write", "latency"]

REGION = "perf"
END = 2**32 - 1  # as an immediate; message numbers are sent modulo this
NOWHERE = RemoteRegion(0, 0)  # an empty write needs no key
PATIENCE = 60  # seconds for the other end to prepare or check its buffer
_COPIES = 4  # of the buffer, with both ends on one host and the final check


@dataclass(frozen=True, slots=True)
class Job:
    test: Test
    size: int
    loss: float = 0.0
    seed: int = 1
    commit: bool = False

    def __post_init__(self) -> None:
        if self.size < 1:
            raise ConfigError("the size must be at least one byte")
        if not 0 <= self.loss < 1:
            raise ConfigError("the loss must be under 100%, or nothing would arrive")
        needed, free = (
            (_COPIES + 2 * self.commit) * slot_count(self.size) * self.size,
            available_memory(),
        )
        if needed > free:
            raise ConfigError(
                f"messages of {format_size(self.size)} need {format_size(needed)} of memory, "
                f"and {format_size(free)} is free"
            )

    def to_message(self) -> Message:
        return {"kind": "job", **asdict(self), "loss": float(self.loss), "seed": self.seed % 2**63}

    @classmethod
    def from_message(cls, message: Message) -> Self:
        test = read(message, "test", str)
        if test not in ("write", "latency"):
            raise MessageError("a test that this plait does not have")
        size, seed = read_int(message, "size", 1, 2**62), read_int(message, "seed", 0, 2**63)
        loss, commit = read(message, "loss", float), message.get("commit") is True
        try:
            return cls("write" if test == "write" else "latency", size, loss, seed, commit)
        except ConfigError as error:  # the peer's mistake, not that of the user here
            raise MessageError(f"a job that cannot run here: {error}") from None


def report_interval(slots: int) -> int:
    """After how many messages the receiver says which slots may be written again."""
    return max(1, slots // 4)
