"""Connects every rank of a group to every other, and gives each pair its staging memory."""

import contextlib
import mmap
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar, cast

from plait import _core
from plait.errors import MismatchError
from plait.transport.channels import Store, StoreChannel
from plait.transport.connection import Connection, close_all
from plait.transport.handshake import OtherEnd, set_up
from plait.transport.messages import Message, read, read_key
from plait.transport.regions import expose
from plait.transport.station import Station

T = TypeVar("T")
Round = Mapping[int, Message]
Rounds = Generator[Round, Round, T]
"""Yields a message for each other rank, and is sent the one that came from each."""

_MOST_LANES = 8
_LONGEST_SLICE, _SHORTEST_SLICE = 512 << 10, 16 << 10
_SLICES_OF_ALL_LANES = 2 << 20
_SLICES_OF_ALL_PEERS = 8 << 20


class OtherRank(OtherEnd, Protocol):
    def blame(self) -> contextlib.AbstractContextManager[None]:
        """Names this rank in the error, if its message cannot be read."""


@dataclass
class Mesh:
    station: Station
    rank: int
    ranks: int
    verify: _core.Verify
    connections: dict[int, Connection] = field(default_factory=dict)
    peers: list[_core.GroupPeer] = field(default_factory=list)
    staging: list[_core.Buffer | None] = field(default_factory=list)

    @property
    def geometry(self) -> _core.Geometry:
        """Slices shorten in a large group, so that its staging memory hardly grows."""
        geometry = _core.Geometry()
        share = _SLICES_OF_ALL_PEERS >> (self.ranks - 1).bit_length()
        geometry.slice = max(_SHORTEST_SLICE, min(share, _LONGEST_SLICE))
        geometry.lanes = min(_MOST_LANES, _SLICES_OF_ALL_LANES // geometry.slice)
        return geometry

    def connect(self, ends: Mapping[int, OtherRank]) -> Rounds[None]:
        """All pairs go through each step of set-up together."""
        with contextlib.ExitStack() as unfinished:
            steps = {
                peer: unfinished.enter_context(contextlib.closing(set_up(self.station, end)))
                for peer, end in ends.items()
            }
            terms = {"ranks": self.ranks, "verify": self.verify.name}
            messages = {peer: next(each) | terms for peer, each in steps.items()}
            while messages:
                answers, messages = (yield messages), {}
                for peer, answer in answers.items():
                    with ends[peer].blame():
                        self._check_terms(ends[peer].peer, answer)
                        try:
                            messages[peer] = steps[peer].send(answer)
                        except StopIteration as done:
                            self.connections[peer] = cast(Connection, done.value)
        yield from self._share_staging(ends)

    def _check_terms(self, peer: str, answer: Message) -> None:
        if answer.get("ranks", self.ranks) != self.ranks:
            count = read(answer, "ranks", int)
            raise MismatchError(f"{peer} is one of {count} ranks, and this one of {self.ranks}")
        if answer.get("verify", own := self.verify.name) != own:
            level = read(answer, "verify", str)
            raise MismatchError(f"{peer} has verify={level!r}, and this rank {own!r}")

    def _share_staging(self, ends: Mapping[int, OtherRank]) -> Rounds[None]:
        geometry = self.geometry
        for rank in range(self.ranks):
            self.peers.append(peer := _core.GroupPeer())
            self.staging.append(None)
            if connection := self.connections.get(rank):
                with self.station.reactor.lock:
                    connection._enforce_credits()  # the executor posts receives without number
                # Pages that are never written cost nothing.
                self.staging[rank] = buffer = _core.Buffer(mmap.mmap(-1, geometry.size), True)
                peer.qp = connection._qp
                peer.key = expose(self.station.medium, buffer, only_qp=peer.qp)
        shape = [geometry.lanes, geometry.slice]
        answers = yield {
            rank: {"key": self.peers[rank].key, "staging": shape} for rank in self.connections
        }
        for rank, answer in answers.items():
            if answer.get("staging") != shape:
                raise MismatchError(f"{self.connections[rank].peer} runs another version of plait")
            with ends[rank].blame():
                self.peers[rank].peer_key = read_key(answer, "key")

    def close(self, timeout: float) -> None:
        try:
            close_all(list(self.connections.values()), timeout)
        finally:
            for peer in self.peers:
                if peer.key and not self.station.reactor.closed:
                    self.station.driver.remove_region(peer.key)
            self.staging.clear()


class _StoreEnd(StoreChannel):
    """Ranks may start minutes apart, but a plane that is silent for seconds is dead."""

    def __init__(
        self, store: Store, name: str, peer: str, timeout: float, station: Station
    ) -> None:
        super().__init__(store, name, peer, timeout)
        self._station = station

    def time_left(self) -> float:
        self._station.check_open()  # another thread may have closed the endpoint
        return min(super().time_left(), self._station.timeout)


def meet_through(
    store: Store,
    mesh: Mesh,
    name: str,
    timeout: float,
    rounds: Callable[[Mapping[int, OtherRank]], Rounds[None]],
) -> None:
    def called(rank: int) -> str:
        return f"rank {rank}" if name == "world" else f"rank {rank} of {name}"

    ends = {
        peer: _StoreEnd(store, called(mesh.rank), called(peer), timeout, mesh.station)
        for peer in range(mesh.ranks)
        if peer != mesh.rank
    }

    def exchange(messages: Round) -> Round:
        for peer, message in messages.items():
            ends[peer].send(message)
        answers = {}
        for peer in messages:
            with ends[peer].blame():
                answers[peer] = ends[peer].receive()
        return answers

    run_together([rounds(ends)], lambda all_messages: [exchange(all_messages[0])])


def run_together(
    ranks: Sequence[Rounds[None]], exchange: Callable[[list[Round]], list[Round]]
) -> None:
    """Steps the ranks that live in this process. An error undoes what is half done."""
    with contextlib.ExitStack() as unfinished:
        for rank in ranks:
            unfinished.enter_context(contextlib.closing(rank))
        messages = [next(rank) for rank in ranks]
        while messages:
            answers, messages = exchange(messages), []
            for rank, answer in zip(ranks, answers, strict=True):
                with contextlib.suppress(StopIteration):
                    messages.append(rank.send(answer))
