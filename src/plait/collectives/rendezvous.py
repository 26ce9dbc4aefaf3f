"""A key-value store that rank 0 serves over TCP, for as long as the ranks are connecting.

After the token's challenge, a rank says which it is, and asks for the roll until nobody is missing.
It then sets and gets, and ends by saying that it is done, or why it failed. Once one rank has
failed, that is the answer to every request.
"""

import contextlib
import ipaddress
import threading
import time
from collections.abc import Iterator, Sequence

from plait.collectives.launchers import MAX_RANKS, Place
from plait.errors import MismatchError, PlaitError, SetupError
from plait.transport.addresses import IPAddress, join_host_port, resolve_host
from plait.transport.channels import TcpChannel, require_token
from plait.transport.messages import Message, MessageError, printable, read, read_int
from plait.transport.reception import Reception

_GREETING = 10  # seconds for a caller to show the token
_PAUSE = 0.25  # the longest that a request for the roll is held
_LAST_WORDS = 1  # seconds for the ranks to hear of a failure
_BYTES = "latin-1"  # maps every byte to a character, so that JSON can carry it
MAX_VALUE = 8 << 10  # bytes, which fit a message however they are escaped
SHARE = 16 << 10  # bytes that one rank may store for each rank
_COST_OF_A_KEY = 128
MAX_SPARE_CALLERS = 128  # with the token, beyond one for each rank


@contextlib.contextmanager
def rendezvous(place: Place, token: str | None, timeout: float) -> Iterator["Host | Guest"]:
    """Yields the store once every rank has come. An error inside fails the other ranks too."""
    addresses = resolve_host(place.host)
    require_token(token, addresses)
    store = (Guest if place.rank else Host)(place, token, timeout)
    with contextlib.closing(store):
        store.gather(addresses)
        try:
            yield store
        except PlaitError as error:
            store.fail(error)
            raise
        store.finish()


class Host:
    """Rank 0's end."""

    def __init__(self, place: Place, token: str | None, timeout: float) -> None:
        self._place, self._token, self._timeout = place, token, timeout
        self._changed = threading.Condition()
        self._values: dict[str, bytes] = {}
        self._missing = set(range(1, place.ranks))
        self._busy: set[int] = set()  # have come, and are not done
        self._reception: Reception | None = None
        self._gathered = False
        self._failure: SetupError | None = None
        self.address = ""
        """This host's, on the route between it and the other ranks."""

    def gather(self, addresses: list[IPAddress]) -> None:
        self.address = str(addresses[0])
        if self._token and addresses[0].is_loopback and _is_host_name(self._place.host):
            # Many systems map their own name to loopback, where no other host could reach them.
            addresses = [ipaddress.IPv4Address(0)]
        self._reception = Reception(
            addresses[:1],
            self._place.port,
            self._serve,
            token=self._token,
            timeout=_GREETING,
            expected=self._place.ranks,
        )
        self._reception.start()
        with self._changed:
            if not self._changed.wait_for(
                lambda: self._failure or not self._missing, self._timeout
            ):
                self._record(_never_came(self._absent(), self._place, self._timeout))
        self._reception.stop_listening()
        self._check()
        with self._changed:  # only now, so that a rank's next rendezvous cannot reach this one
            self._gathered = True
            self._changed.notify_all()

    def set(self, key: str, value: bytes, /) -> None:
        self._values[key] = value

    def get(self, key: str, /) -> bytes | None:
        self._check()
        return self._values.get(key)

    def finish(self) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._failure or not self._busy, self._timeout):
                late = _name_ranks(sorted(self._busy))
                raise SetupError(f"{late} did not finish set-up within {self._timeout:g} s")
        self._check()

    def fail(self, error: PlaitError) -> None:
        self._record(SetupError(f"rank 0 failed: {error}"))

    def close(self) -> None:
        self._record(SetupError("rank 0 left during set-up"))
        with self._changed:
            self._changed.wait_for(lambda: not self._busy, _LAST_WORDS)
        if self._reception:
            self._reception.close()

    def _check(self) -> None:
        if self._failure:
            raise self._failure

    def _record(self, failure: SetupError) -> None:
        with self._changed:
            self._failure = self._failure or failure
            self._changed.notify_all()

    def _absent(self) -> str:
        return _name_ranks(sorted(self._missing))

    def _serve(self, channel: TcpChannel) -> None:
        assert self._reception
        if self._reception.admitted > self._place.ranks + MAX_SPARE_CALLERS:
            channel.refuse("far more processes are calling than the job has ranks")
            return
        if (rank := self._admit(channel)) is None:
            return
        try:
            with channel.blame():
                self._converse(channel)
        except SetupError as error:
            self._record(error)
        finally:
            with self._changed:
                self._busy.remove(rank)
                self._changed.notify_all()

    def _admit(self, channel: TcpChannel) -> int | None:
        hello = channel.receive()
        ranks = read_int(hello, "ranks", 2, MAX_RANKS)
        rank = read_int(hello, "rank", 1, ranks - 1)
        with self._changed:
            if ranks == self._place.ranks and rank in self._missing:
                self._missing.remove(rank)
                self._busy.add(rank)
                if not channel.local_address.is_loopback:
                    self.address = str(channel.local_address)
                channel.peer = f"rank {rank}"
                self._changed.notify_all()
                return rank
        reason = f"two processes have rank {rank}"
        if ranks != self._place.ranks:
            reason = f"rank {rank} expects {ranks} ranks, and rank 0 expects {self._place.ranks}"
        channel.refuse(reason, mismatch=True)
        self._record(MismatchError(reason))
        return None

    def _converse(self, channel: TcpChannel) -> None:
        room = SHARE * self._place.ranks
        while True:
            channel.renew(self._timeout + _LAST_WORDS)
            request = channel.receive()
            kind, reply = read(request, "kind", str), {}
            if kind == "roll":
                reply = self._roll()
            elif kind == "set":
                key, value = read(request, "key", str), _unpack(request)
                room -= _COST_OF_A_KEY + len(key) + len(value)
                if room < 0 or len(value) > MAX_VALUE:
                    raise MessageError("more to store than set-up needs")
                self.set(key, value)
            elif kind == "get":
                reply = _pack(self._values.get(read(request, "key", str), b""))
            elif kind == "fail":
                reason = printable(request.get("reason"))
                self._record(SetupError(f"{channel.peer} failed: {reason}"))
            failure = self._failure
            channel.send({"failure": str(failure)} if failure else reply)
            if failure or kind == "done":
                return

    def _roll(self) -> Message:
        with self._changed:
            if self._changed.wait_for(lambda: self._gathered or self._failure, _PAUSE):
                return {"address": self.address}
            return {"missing": self._absent()}


class Guest:
    """Any other rank's end."""

    def __init__(self, place: Place, token: str | None, timeout: float) -> None:
        self._place, self._token, self._timeout = place, token, timeout
        self._channel = TcpChannel(f"rank 0 at {join_host_port(place.host, place.port)}", timeout)
        self._lock = threading.Lock()
        self.address = ""
        """This host's, on the route between it and the other ranks."""

    def gather(self, addresses: list[IPAddress]) -> None:
        channel, deadline = self._channel, time.monotonic() + self._timeout
        with channel.blame():
            channel.dial(addresses, self._place.port)
            channel.authenticate(self._token, listening=False)
            channel.send({"rank": self._place.rank, "ranks": self._place.ranks})
            while "address" not in (roll := self._ask("roll")):
                if (missing := read(roll, "missing", str)) and time.monotonic() > deadline:
                    self.fail(error := _never_came(printable(missing), self._place, self._timeout))
                    raise error
                if time.monotonic() > deadline + _GREETING:  # all have come, it says
                    raise channel.too_slow()
            own = channel.local_address  # on rank 0's host it may be loopback, and others' not
            self.address = read(roll, "address", str) if own.is_loopback else str(own)

    def set(self, key: str, value: bytes, /) -> None:
        self._ask("set", key=key, **_pack(value))

    def get(self, key: str, /) -> bytes | None:
        with self._channel.blame():
            return _unpack(self._ask("get", key=key)) or None

    def finish(self) -> None:
        self._ask("done")

    def fail(self, error: PlaitError) -> None:
        with contextlib.suppress(SetupError):
            self._ask("fail", _LAST_WORDS, reason=printable(error))

    def close(self) -> None:
        self._channel.close()

    def _ask(self, kind: str, timeout: float | None = None, /, **fields: str) -> Message:
        with self._lock, self._channel.blame():
            self._channel.renew(timeout or self._timeout + _PAUSE)
            reply = self._channel.exchange({"kind": kind, **fields})
        if "failure" in reply:
            raise SetupError(printable(reply["failure"]))
        return reply


def _pack(value: bytes) -> dict[str, str]:
    return {"value": value.decode(_BYTES)}


def _unpack(message: Message) -> bytes:
    return read(message, "value", str).encode(_BYTES, errors="replace")


def _is_host_name(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "localhost" not in host.lower()
    return False


def _name_ranks(ranks: Sequence[int], most: int = 8) -> str:
    if len(ranks) <= 1:
        return "".join(f"rank {rank}" for rank in ranks)
    names = [*map(str, ranks[:most]), *([f"{len(ranks) - most} more"] if ranks[most:] else [])]
    return f"ranks {', '.join(names[:-1])} and {names[-1]}"


def _never_came(who: str, place: Place, timeout: float) -> SetupError:
    where = join_host_port(place.host, place.port)
    return SetupError(f"{who} did not come to {where} within {timeout:g} s")
