"""A connection to one peer: credits for immediates, answers to the peer's mail, and closing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from plait import _core, errors
from plait.errors import ClosedError, ConfigError
from plait.profiles.values import check_range
from plait.transport import messages
from plait.transport.mailbox import Mailbox
from plait.transport.messages import Message, MessageError
from plait.transport.messenger import Messenger
from plait.transport.operations import NextImmediate, Request
from plait.transport.probes import PathProbe, probe_peer
from plait.transport.reactor import end_if_failed, seconds
from plait.transport.regions import RemoteRegion, check_name
from plait.transport.stats import ConnectionStats, connection_stats
from plait.transport.tuning import Tuning

if TYPE_CHECKING:
    from plait.transport.medium import Peer
    from plait.transport.station import Station

# Immediates that a peer may send before the program here has taken any.
IMMEDIATE_CREDITS = 1024
MAX_UNREAD = 4 * IMMEDIATE_CREDITS  # with room for the receives that stopped tags are given
_RECEIVES_AT_ONCE = 1024
LINGER = 1.0  # seconds to wait for the peer's goodbye
_BRIEF_LINGER = 0.05  # where none may come: time enough for our last acknowledgments to leave

_Status = _core.Status


class Connection(Messenger):
    """From `Endpoint.connect`, `Listener.accept` or `Endpoint.attach`. Any thread may use it."""

    __slots__ = (
        "_allowance",
        "_before_closing",
        "_final_stats",
        "_granted",
        "_handlers",
        "_heard_goodbye",
        "_mail_before_goodbye",
        "_promised",
        "_remote",
        "_returned",
        "_said_goodbye",
        "_spare_receives",
        "_taken",
        "_tuning",
    )

    def __init__(
        self,
        station: Station,
        remote: Peer,
        qp: int,
        mailbox: Mailbox | None,
        *,
        peer: str,
        pmtu: int,
        credits: int,
        tags: Sequence[int],
        allowance: int | None = IMMEDIATE_CREDITS,
    ) -> None:
        super().__init__(station, qp, mailbox, peer=peer, pmtu=pmtu, credits=credits, tags=tags)
        self._remote = remote
        self._allowance, self._taken = allowance, 0
        self._granted, self._returned = credits, 0  # all credits so far: to this end, and from it
        self._promised = 0  # all the peer's immediates, by its goodbye
        # For services: by key, who takes an immediate; and who is given the timeout of `close`.
        self._handlers: dict[int, Callable[[int], None]] | None = None
        self._spare_receives = 0  # posted for services, and promised to none of them
        self._before_closing: tuple[Callable[[float, Connection], None], ...] = ()
        self._said_goodbye = self._heard_goodbye = self._mail_before_goodbye = False
        self._tuning: Tuning | None = None
        self._final_stats: ConnectionStats | None = None

    def next_immediate(self, tag: int = 0) -> NextImmediate:
        """The next immediate of the peer's writes and reads, to ``wait()`` for or ``await``."""
        if self._allowance is None:
            raise ConfigError("with immediates=None, each immediate arrives through a recv")
        return NextImmediate(self, self._check_tag(tag))

    def region(self, name: str, timeout: float | None = 10) -> RemoteRegion:
        """The peer's region of this name, waiting up to `timeout` for it to be registered."""
        check_name(name)
        if not self._mailbox:
            raise ConfigError(
                "a connection that was set up by hand cannot ask for regions: "
                "build a RemoteRegion from the peer's key and size"
            )
        answer = self._ask({"kind": "lookup", "name": name}, seconds(timeout))
        if "key" in answer:
            return RemoteRegion(answer["key"], answer["size"])
        if "reserved" in answer:
            raise errors.RemoteAccessError(
                f"{self.peer}'s region {name!r} takes only committed writes: use plait.commit"
            )
        known = messages.printable(answer.get("known") or "none")
        raise errors.WaitTimeoutError(f"{self.peer} has no region named {name!r}; it has: {known}")

    def stats(self) -> ConnectionStats:
        with self._reactor.lock:
            if self._final_stats:
                return self._final_stats
            if self._reactor.closed:
                raise self._end_error()
            raw = self._reactor.driver.stats(self._qp)
        assert raw is not None
        return connection_stats(raw, self._station.attachments, self._remote.planes)

    def probe(self, count: int = 10, timeout: float = 1) -> list[PathProbe]:
        """Sends `count` EV probes on every entropy value. The last answers get `timeout`."""
        check_range("count", count, 1, 100_000)
        self._station.check_open()
        return probe_peer(self._station, self._remote, count, seconds(timeout))

    def tune(self, **fields: Any) -> None:
        """Changes fields of the `MetaRoceProfile` for this connection alone, from now on."""
        with self._reactor.lock:
            self._open_tuning("tune").change(fields)

    def close(self, timeout: float | None = 10) -> None:
        """Gives posted requests `timeout` to finish, tells the peer, and fails what is left."""
        close_all([self], seconds(timeout))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close(0) if error_type else self.close()

    def __repr__(self) -> str:
        return f"<Connection to {self.peer}{', ended' if self._ended() else ''}>"

    def _open_tuning(self, purpose: str) -> Tuning:
        self._station.require_verbs(purpose)
        if self._failure:
            raise self._end_error()
        self._tuning = self._tuning or Tuning(self._station, self._qp, len(self._remote.planes))
        return self._tuning

    def _take_immediate(self, tag: int) -> int | None:
        with self._reactor.lock:
            if not (arrived := self._immediates[tag]):
                return None
            self._taken += 1
            if (self._taken == IMMEDIATE_CREDITS // 4 or not self._mailbox) and not self._ended():
                try:
                    self._reactor.driver.post_receives(self._qp, self._taken)
                    if self._mailbox:
                        self._post_mail({"kind": "credits", "count": self._taken})
                except BaseException:
                    self._abandon()
                    raise
                self._returned, self._taken = self._returned + self._taken, 0
            return arrived.pop(0)

    def _on_tag_refused(self, tag: int, status: _core.Status) -> None:
        if self._mailbox and tag == self._station.dialect.mail_tag:
            end_if_failed(self._reactor.driver, self._qp, status)
        elif self._allowance:  # immediates that had overtaken the faulty request are gone with it
            self._reactor.driver.post_receives(self._qp, self._allowance)
        super()._on_tag_refused(tag, status)

    # The peer's mail.

    def _on_mail(self, immediate: int) -> None:
        if self._failure:  # this had arrived before we rejected the peer
            return
        try:
            for message, size in self._mail.receive(immediate):
                self._on_message(message, size)
        except MessageError as error:
            self._reject(error)
        self._advance_closing()

    def _on_message(self, message: Message, size: int) -> None:
        kind = messages.read(message, "kind", str)
        if kind == "credits":
            self._granted += (count := messages.read_int(message, "count", 1, 1 << 20))
            self._writer.add_credits(count)
        elif kind in ("lookup", "service"):
            ask = messages.read_int(message, "ask", 0, 2**63)
            self._mail.send(self._answer(kind, message) | {"kind": "region", "ask": ask})
        elif kind == "goodbye":
            self._on_goodbye(message)
        else:
            if kind == "region" and "key" in message:
                messages.read_key(message)
                messages.read_int(message, "size", 0, 2**64 - 1)
            self._mail.keep(message, size)

    def _answer(self, kind: str, question: Message) -> Message:
        name = messages.read(question, "name", str)
        if kind == "lookup":
            return self._station.regions.describe(name)
        serve = self._station.services.get(name)
        return serve(self, question) if serve else {}

    # Services.

    def _add_handlers(self) -> dict[int, Callable[[int], None]]:
        """Where a service says, by key, who takes an immediate."""
        if self._handlers is None:
            self._handlers = {}
            self._enforce_credits()
        return self._handlers

    def _expect_immediates(self, count: int) -> None:
        """Posts receives for them. That is done in bulk, as each call to the driver costs."""
        if self._spare_receives < count:
            self._reactor.driver.post_receives(self._qp, count + _RECEIVES_AT_ONCE)
            self._spare_receives += count + _RECEIVES_AT_ONCE
        self._spare_receives -= count

    def _enforce_credits(self) -> None:
        """For services: a peer could spend their receives on immediates for the program."""
        self._waker_list().append(self._check_credits)

    def _check_credits(self) -> None:
        if self._failure:
            self._stop_waking(self._check_credits)
        elif self._unread() > MAX_UNREAD:
            self._reject(MessageError("too many immediates"))

    def _unread(self) -> int:
        return sum(map(len, self._immediates.values()))

    def _serve(self, key: int, immediate: int) -> None:
        assert self._handlers
        if self._failure:
            return
        try:
            self._handlers[key](immediate)
        except MessageError as error:
            self._reject(error)

    # The end. Each side says goodbye once its own requests are done, and answers until it has heard
    # the other's: so nobody leaves while the peer still needs an acknowledgment.

    def _on_goodbye(self, goodbye: Message) -> None:
        if self._heard_goodbye:
            raise MessageError("a second goodbye")
        self._heard_goodbye = True
        if "immediates" in goodbye:
            self._promised = messages.read_int(goodbye, "immediates", 0, 2**63)
        self._waker_list().append(self._accept_goodbye)
        self._accept_goodbye()

    def _accept_goodbye(self) -> None:
        """A read's immediate comes with the ACK of its data, which the goodbye may overtake."""
        arrived = self._returned + self._taken + self._unread()
        complete = arrived >= self._promised or self._refused  # a refusal may have cost some
        if complete and not self._peer_closed:
            self._stop_waking(self._accept_goodbye)
            self._peer_closed, self._writable = True, False
            self._writer.drop_backlog(_Status.closed)
            self._wake()
            self._advance_closing()

    def _begin_closing(self) -> None:
        self._writable = False
        self._advance_closing()

    def _advance_closing(self) -> None:
        if self._writable or self._failure or self._writer.backlog or not self._mailbox:
            return
        if unfinished := self._writer.unfinished():
            if self._advance_closing not in (wakers := unfinished[0]._wakers()):
                wakers.append(self._advance_closing)
        elif not self._said_goodbye:
            self._mail_before_goodbye = not self._mailbox.delivered
            self._said_goodbye = True
            self._mailbox.on_delivered = self._advance_closing
            goodbye: Message = {"kind": "goodbye"}
            if self._station.dialect.has_verbs:
                goodbye["immediates"] = self._granted - self._writer.credits
            self._post_mail(goodbye)
        elif self._peer_closed and self._mailbox.delivered:
            self._release()

    def _drained(self) -> bool:
        """Whether nothing but the goodbyes is left to do."""
        if self._failure:
            return True
        if not self._mailbox:
            return not self._writer.unfinished()
        mail_left = self._mail_before_goodbye and not (self._mailbox.delivered or self._peer_closed)
        return self._said_goodbye and not mail_left

    def _on_request_failed(self, request: Request[Any], status: _core.Status) -> None:
        super()._on_request_failed(request, status)
        self._advance_closing()  # which may have been waiting for the backlog

    def _on_failure(self, status: _core.Status) -> None:
        super()._on_failure(status)
        if status in (_Status.peer_silent, _Status.retries_exceeded, _Status.peer_not_ready):
            self._release()  # otherwise the queue pair stays, to tell the peer why

    def _abandon(self) -> None:
        """Mail that Ctrl-C stopped half way can be neither repeated nor passed over."""
        self._fail(ClosedError(f"an interrupt broke the connection to {self.peer}"))
        self._release()

    def _release(self) -> None:
        if self._final_stats is None:
            self._final_stats = self.stats()
            self._fail(self._error_for(_Status.closed))
            self._station.release(self._qp, self._mailbox, self._remote)


def close_all(connections: list[Connection], timeout: float) -> None:
    """Closes connections of one endpoint side by side."""
    if not connections or connections[0]._reactor.closed:
        return
    reactor = connections[0]._reactor
    try:
        deadline = reactor.now() + timeout
        for connection in connections:
            for finish in connection._before_closing:
                finish(max(0, deadline - reactor.now()), connection)
        with reactor.lock:
            for connection in connections:
                connection._begin_closing()
        reactor.wait_until(lambda: all(c._drained() for c in connections), timeout)
        linger = LINGER if timeout else _BRIEF_LINGER
        leaving = [c for c in connections if c._said_goodbye]
        reactor.wait_until(lambda: all(c._failure for c in leaving), linger)
        if timeout and any(not (c._mailbox or c._failure) for c in connections):
            reactor.pause(min(timeout, _BRIEF_LINGER))
    finally:
        with reactor.lock:
            for connection in connections:
                connection._release()
        reactor.dispatch()
