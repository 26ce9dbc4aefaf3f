"""One rank's executor, for callers that have their memory pinned already."""

from __future__ import annotations

import copy
import functools
import logging
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from plait import _core
from plait.collectives import failures
from plait.collectives.calls import Shape, prepare
from plait.collectives.checks import MOST_AUDITED_RANKS, CommunicatorStats, level_named
from plait.collectives.costs import Costs
from plait.collectives.language import Algorithm
from plait.collectives.mesh import Mesh, OtherRank, Rounds
from plait.collectives.plan import Collective
from plait.collectives.planner import Planner, check_rank
from plait.collectives.work import Work
from plait.errors import ClosedError, ConfigError, TransferError
from plait.transport.connection import LINGER
from plait.transport.station import Station

T = TypeVar("T")

_LONGEST_PULSE = 0.25  # seconds
_SHAPES_KEPT = 1024
_NAMES_SHOWN = 8
_SAME_ON_ALL_RANKS = ("all_reduce", "all_gather", "broadcast")


class Group:
    def __init__(
        self, station: Station, rank: int, ranks: int, costs: Costs | None, verify: str
    ) -> None:
        if ranks < 1:
            raise ConfigError(f"a group needs at least one rank, not {ranks}")
        check_rank("caller", rank, ranks)
        level = level_named(verify)
        if level is _core.Verify.arithmetic and ranks > MOST_AUDITED_RANKS:
            raise ConfigError(f"verify={verify!r} serves up to {MOST_AUDITED_RANKS:,} ranks")
        station.check_open()
        self.rank, self.ranks = rank, ranks
        self.names = [f"rank {each}" for each in range(ranks)]
        self.mesh, self.planner = Mesh(station, rank, ranks, level), Planner(rank, ranks, costs)
        self.pending: dict[Work[Any], None] = {}  # not a set, so that they fail in order
        self._station, self._reactor = station, station.reactor
        self._prepare = functools.lru_cache(_SHAPES_KEPT)(self._prepare_anew)
        self._failure: TransferError | None = None
        self._stats = CommunicatorStats({}, {})
        self._closed = False

    def connect(self, ends: Mapping[int, OtherRank]) -> Rounds[None]:
        mesh, station, executor = self.mesh, self._station, None
        try:
            yield from mesh.connect(ends)
            pulse = round(min(station.pulse, _LONGEST_PULSE) * 1e9)
            staging = tuple(mesh.staging)
            with self._reactor.lock:  # so that no other thread calls `_finish` too soon
                self._executor = executor = _core.Group(
                    station.driver,
                    self.rank,
                    mesh.geometry,
                    mesh.verify,
                    mesh.peers,
                    staging,
                    pulse,
                    self,
                )
            yield {peer: {"ready": True} for peer in ends}  # only now may a message come
        except BaseException:
            self._closed = True
            mesh.close(0)
            if executor:
                executor.close()
            raise
        station.before_closing.append(self.close)

    def start(
        self,
        collective: Collective,
        inputs: Sequence[_core.Buffer],
        outputs: Sequence[_core.Buffer],
        element: _core.Element,
        *,
        op: str = "sum",
        factor: float = 1.0,
        root: int = 0,
        input_sizes: Sequence[int] = (),
        output_sizes: Sequence[int] = (),
        algorithm: str | Algorithm | None = None,
        label: str = "",
        result: Any = None,
    ) -> Work[Any]:
        """Each side has a buffer for each block, or one that is split evenly or by its sizes.

        `label` names the caller's type where `element` does not say it all. Ranks must agree on it.
        """
        plan, reduction, signature, blocks, name = self._prepare(
            collective,
            tuple([buffer.size for buffer in inputs]),
            tuple([buffer.size for buffer in outputs]),
            tuple(input_sizes),
            tuple(output_sizes),
            element,
            label,
            op,
            factor,
            root,
            algorithm,
        )
        work = Work(self, name, result)
        with self._reactor.lock:
            self._check_open(name)
            self._executor.start(
                plan,
                reduction,
                signature,
                collective in _SAME_ON_ALL_RANKS,
                tuple(inputs),
                tuple(outputs),
                blocks,
                input_sizes,
                output_sizes,
                work,
            )
            self.pending[work] = None  # last, so that `close` waits for no call that never began
        return work

    def send(
        self, buffer: _core.Buffer, element: _core.Element, peer: int, tag: int, label: str = ""
    ) -> Work[None]:
        self._check_peer("destination", peer)
        name = f"a send to {self.names[peer]}"
        return self._transfer(name, True, buffer, element, label, peer, tag)

    def recv(
        self,
        buffer: _core.Buffer,
        element: _core.Element,
        peer: int | None,
        tag: int,
        label: str = "",
    ) -> Work[int]:
        if peer is None:
            if self.ranks == 1:
                raise ConfigError("there is no other rank to receive from")
            return self._transfer("a recv from any rank", False, buffer, element, label, -1, tag)
        self._check_peer("source", peer)
        name = f"a recv from {self.names[peer]}"
        return self._transfer(name, False, buffer, element, label, peer, tag)

    def abort(self) -> None:
        with self._reactor.lock:
            if not self._reactor.closed:  # it may cut short another thread's `close`
                self._executor.abort()
                self._reactor.dispatch()

    def close(self, timeout: float) -> None:
        """Gives what is under way `timeout` to finish."""
        reactor = self._reactor
        with reactor.lock:
            if self._closed or reactor.closed:
                return
            self._closed = True
            self._station.before_closing.remove(self.close)
        try:
            reactor.wait_until(lambda: not self.pending, timeout)
            # A call that is done here may have bytes on their way that other ranks still need.
            self._executor.leave(left := Work(self, "leaving", None))
            reactor.wait_until(left.done, LINGER if self._lost_one() else max(timeout, LINGER))
        except ClosedError:
            pass  # another thread has closed the endpoint
        finally:
            self._report_damage()
            self.mesh.close(0 if self._lost_one() else timeout)
            self._executor.close()
            reactor.dispatch()

    def stats(self) -> CommunicatorStats:
        """They outlast the executor."""
        with self._reactor.lock:
            if counts := [] if self._reactor.closed else self._executor.counts():
                self._stats = CommunicatorStats(
                    {rank: link.damaged for rank, link in enumerate(counts) if link.damaged},
                    {rank: link.resent for rank, link in enumerate(counts) if link.resent},
                )
            return self._stats

    def awaited(self) -> str:
        """Names the ranks that what is under way is waiting for."""
        ranks = [] if self._reactor.closed else self._executor.awaited()
        more = f" and {len(ranks) - _NAMES_SHOWN} more" if len(ranks) > _NAMES_SHOWN else ""
        return ", ".join(self.names[rank] for rank in ranks[:_NAMES_SHOWN]) + more

    def error_in(self, name: str) -> TransferError:
        with self._reactor.lock:
            error = copy.copy(self._end_error())
        error.args = (f"{name} failed on {self.names[self.rank]}: {error}",)
        return error

    def _prepare_anew(self, *shape: Any) -> Any:
        return prepare(self.planner, self.rank, self.ranks, Shape(*shape))

    def _check_open(self, name: str) -> None:
        if self._failure or self._closed or self._reactor.closed:
            raise self.error_in(name)

    def _check_peer(self, role: str, peer: int) -> None:
        check_rank(role, peer, self.ranks)
        if peer == self.rank:
            raise ConfigError(f"the {role} must be another rank, not {self.names[peer]} itself")

    def _transfer(
        self,
        name: str,
        sending: bool,
        buffer: _core.Buffer,
        element: _core.Element,
        label: str,
        peer: int,
        tag: int,
    ) -> Work[Any]:
        if not -(2**63) <= tag < 2**63:
            raise ConfigError(f"a tag must fit 64 bits, and {tag} does not")
        work = Work(self, name, None)
        with self._reactor.lock:
            self._check_open(name)
            mark = zlib.crc32(label.encode())  # 0 for none
            self._executor.transfer(sending, buffer, element, peer, tag, work, mark)
            self.pending[work] = None
        return work

    def _report_damage(self) -> None:
        """Damage that was mended raises no error, but points to faulty hardware."""
        if damaged := self.stats().damaged:
            counts = ", ".join(f"{n:,} from {self.names[rank]}" for rank, n in damaged.items())
            text = "chunks that reached %s damaged, though their packets passed the CRC: %s"
            logging.getLogger("plait").warning(text, self.names[self.rank], counts)

    def _lost_one(self) -> bool:
        return not isinstance(self._failure, ClosedError | None)

    def _finish(self, status: int) -> None:
        """The executor has stopped. Buffers stay pinned until the engine lets go of them."""
        failure = self._executor.failure() if status == _core.Status.flushed else None
        self._failure = self._failure or (
            failures.explain(failure, self.names)
            if failure
            else ClosedError("the communicator is closed")
        )
        for work in list(self.pending):
            work._finish(status)

    # For `Waitable`.

    def _wait_until(self, ready: Callable[[], object], timeout: float) -> bool:
        if self._reactor.forked:
            raise self._end_error()
        return self._reactor.wait_until(ready, timeout)

    def _check_pulse(self) -> float:
        return self._station.timeout  # the executor sends its own

    def _end_error(self) -> TransferError:
        if self._reactor.forked:
            return ClosedError("a communicator cannot be used in a forked child")
        return self._failure or ClosedError("the communicator is closed")
