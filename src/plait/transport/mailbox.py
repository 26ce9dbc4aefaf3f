"""Small messages between two peers, in a stream with a small ring."""

from plait import _core
from plait.transport import messages
from plait.transport.medium import Medium
from plait.transport.messages import Message, MessageError
from plait.transport.stream import Stream, most_unread_writes

RING_SIZE = 256
MAX_UNREAD_WRITES = most_unread_writes(RING_SIZE)
MAX_BACKLOG = 1 << 20  # bytes that the peer has not read
MAX_KEPT, MAX_KEPT_BYTES = 256, 256 << 10  # of what nobody here has taken


class Mailbox(Stream):
    __slots__ = ("_inbox", "_kept")

    def __init__(self, medium: Medium, qp: int, tag: int) -> None:
        super().__init__(medium, qp, tag, RING_SIZE)
        self._inbox = b""
        self._kept: tuple[tuple[Message, int], ...] = ()  # with their sizes

    def send(self, message: Message) -> None:
        self._check_backlog()
        self.write(messages.frame(message))

    def receive(self, immediate: int) -> list[tuple[Message, int]]:
        """Takes in the write that this announces. Returns the messages it completes, and sizes."""
        self._check_backlog()  # even a report of room can add to it
        self._driver.post_receives(self._qp, 1)
        self._inbox += self.read(immediate)
        complete = []
        while len(self._inbox) >= messages.HEADER_SIZE:
            end = messages.HEADER_SIZE + messages.body_size(self._inbox)
            if len(self._inbox) < end:
                break
            complete.append((messages.parse(self._inbox[messages.HEADER_SIZE : end]), end))
            self._inbox = self._inbox[end:]
        return complete

    def keep(self, message: Message, size: int) -> None:
        """Holds a message until somebody takes it. Of one that repeats, one copy is enough."""
        if message.get("repeats") and (message, size) in self._kept:
            return
        if len(self._kept) >= MAX_KEPT or size + sum(n for _, n in self._kept) > MAX_KEPT_BYTES:
            raise MessageError("more messages than anyone here has asked for")
        self._kept += ((message, size),)

    def take(self, wanted: Message) -> Message | None:
        """The oldest kept message that has these values."""
        for index, (message, _) in enumerate(self._kept):
            if wanted.items() <= message.items():
                self._kept = self._kept[:index] + self._kept[index + 1 :]
                return message
        return None

    def pulse(self) -> None:
        """An empty write, which only a live peer acknowledges."""
        self._driver.post(self._qp, _core.Buffer(b""), 0, 0, 0, 0, None, None, tag=self._tag)

    def _check_backlog(self) -> None:
        if self.backlog > MAX_BACKLOG:
            raise MessageError("requests without reading the answers")
