"""The out-of-band channels that set-up runs over: a TCP connection, or a key-value store."""

import contextlib
import hmac
import ipaddress
import random
import secrets
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from plait.errors import ConfigError, MismatchError, SetupError
from plait.transport import messages
from plait.transport.addresses import IPAddress, family_of
from plait.transport.messages import Message, MessageError

_RETRY_PAUSE = 0.02
_LONGEST_BACKOFF = 0.25


def require_token(token: str | None, addresses: Iterable[IPAddress]) -> None:
    for address in addresses:
        if not token and not address.is_loopback:
            raise ConfigError(
                f"{address} is not loopback, so both ends need a shared secret in PLAIT_TOKEN"
            )


class Store(Protocol):
    """A key-value store that both ends can reach, such as ``torch.distributed``'s.

    `get` may block until the key is set, or return None or raise `KeyError` while it is not.
    """

    def set(self, key: str, value: bytes, /) -> object: ...

    def get(self, key: str, /) -> bytes | None: ...


class Channel(ABC):
    """Carries set-up messages to and from one peer, until one deadline."""

    def __init__(self, peer: str, timeout: float) -> None:
        self.peer = peer
        self.check_wanted: Callable[[], None] = lambda: None
        """Raises to call set-up off."""
        self.renew(timeout)

    def renew(self, timeout: float) -> None:
        self._timeout, self._deadline = timeout, time.monotonic() + timeout

    def time_left(self) -> float:
        self.check_wanted()
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise self.too_slow()
        return left

    def too_slow(self) -> SetupError:
        return SetupError(f"{self.peer} did not finish set-up within {self._timeout:g} s")

    @abstractmethod
    def send(self, message: Message) -> None: ...

    @abstractmethod
    def _receive(self) -> Message: ...

    def receive(self) -> Message:
        message = self._receive()
        if "refused" in message:
            kind = MismatchError if message.get("mismatch") else SetupError
            raise kind(
                f"{self.peer} refused the connection: {messages.printable(message['refused'])}"
            )
        return message

    def exchange(self, message: Message) -> Message:
        self.send(message)
        return self.receive()

    @contextlib.contextmanager
    def blame(self) -> Iterator[None]:
        """Turns a message that cannot be read into an error that names its sender."""
        try:
            yield
        except MessageError as error:
            raise MismatchError(
                f"{self.peer} is no plait that we can talk to: it sent {error}"
            ) from None

    def refuse(self, reason: str, *, mismatch: bool = False) -> None:
        with contextlib.suppress(SetupError):
            self.send({"refused": reason, "mismatch": mismatch})


class TcpChannel(Channel):
    def __init__(self, peer: str, timeout: float, sock: socket.socket | None = None) -> None:
        super().__init__(peer, timeout)
        self._socket = sock or socket.socket()
        self._dialled: tuple[list[IPAddress], int] | None = None
        self._hung_up = False

    @property
    def local_address(self) -> IPAddress:
        return ipaddress.ip_address(self._socket.getsockname()[0])

    def dial(self, addresses: list[IPAddress], port: int) -> None:
        """Keeps trying until the deadline, since the two ends of a job start in any order."""
        self._dialled, self._hung_up = (addresses, port), False
        while True:
            self.check_wanted()
            for index, address in enumerate(addresses):
                self.close()
                left = self._deadline - time.monotonic()
                try:
                    self._socket = socket.socket(family_of(address))
                    self._socket.settimeout(max(left / (len(addresses) - index), _RETRY_PAUSE))
                    self._socket.connect((str(address), port))
                    if self._socket.getsockname() != self._socket.getpeername():
                        return
                    reason = "Connection refused"  # TCP connected the socket to itself
                except OSError as error:
                    reason = error.strerror or "no answer"
            if time.monotonic() + _RETRY_PAUSE >= self._deadline:
                raise SetupError(f"cannot reach {self.peer} within {self._timeout:g} s: {reason}")
            time.sleep(_RETRY_PAUSE)

    def authenticate(self, token: str | None, *, listening: bool) -> None:
        """Each end proves that it has the token, without sending it. The caller goes first.

        A crowded listener hangs up on some whom it has challenged, so a caller then dials again.
        """
        while True:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            ours = secrets.token_hex(16)
            theirs = messages.read(self.exchange({"challenge": ours}), "challenge", str)
            challenges = f"{ours} {theirs}" if listening else f"{theirs} {ours}"
            try:
                return self._exchange_proofs(token, challenges, listening)
            except SetupError:
                if not (self._hung_up and self._dialled):
                    raise
            time.sleep(min(random.uniform(0, _LONGEST_BACKOFF), self.time_left()))
            self.dial(*self._dialled)

    def _exchange_proofs(self, token: str | None, challenges: str, listening: bool) -> None:
        def proof(of_listener: bool) -> str:
            text = f"plait {'listener' if of_listener else 'caller'} {challenges}"
            key = (token or "").encode(errors="surrogateescape")
            return hmac.new(key, text.encode(errors="replace"), "sha256").hexdigest()

        if not listening:
            self.send({"proof": proof(False)})
        shown = messages.read(self.receive(), "proof", str)
        if not (shown.isascii() and hmac.compare_digest(shown, proof(not listening))):
            self.refuse("the token is wrong; both ends need the same PLAIT_TOKEN", mismatch=True)
            raise MismatchError(f"{self.peer} has a different token")
        if listening:
            self.send({"proof": proof(True)})

    def send(self, message: Message) -> None:
        self._socket.settimeout(self.time_left())
        try:
            self._socket.sendall(messages.frame(message))
        except OSError as error:
            raise self._broken(error) from None

    def _receive(self) -> Message:
        return messages.parse(self._read(messages.body_size(self._read(messages.HEADER_SIZE))))

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            self._socket.settimeout(self.time_left())
            try:
                more = self._socket.recv(size - len(data))
            except OSError as error:
                raise self._broken(error) from None
            if not more:
                raise self._broken(None)
            data += more
        return data

    def _broken(self, error: OSError | None) -> SetupError:
        if isinstance(error, TimeoutError):
            return self.too_slow()
        self._hung_up = True
        return SetupError(f"{self.peer} hung up during set-up")

    def interrupt(self) -> None:
        """Makes another thread's call on this channel fail now."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()


class StoreChannel(Channel):
    def __init__(self, store: Store, name: str, peer: str, timeout: float) -> None:
        super().__init__(peer, timeout)
        self._store, self._name = store, name
        self._sent = self._received = 0

    def send(self, message: Message) -> None:
        self._store.set(f"plait/{self._name!r}/{self.peer!r}/{self._sent}", messages.frame(message))
        self._sent += 1

    def _receive(self) -> Message:
        key, pause = f"plait/{self.peer!r}/{self._name!r}/{self._received}", 0.0005
        while True:
            with contextlib.suppress(KeyError):
                if data := self._store.get(key):
                    break
            time.sleep(min(pause := min(2 * pause, _RETRY_PAUSE), self.time_left()))
        self._received += 1
        if len(data) < messages.HEADER_SIZE:
            raise MessageError("a message that is cut short")
        return messages.parse(data[messages.HEADER_SIZE :][: messages.body_size(data)])
