"""Runs the compiled plans of all ranks on symbols, and refuses them unless they are right.

It trusts only what the entries declare. An entry is taken to be still under way until a fence, a
dependency, or a set and its wait show otherwise. Inputs and outputs are taken to be apart and in
place at once: writing an output chunk spoils the input chunk beneath it, but does not fill it.
"""

from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait.collectives.happens_before import HappensBefore
from plait.collectives.hearing import Hearing
from plait.collectives.layout import Ints, Layout
from plait.collectives.plan import NONE, Form, Kind, Place
from plait.collectives.rows import RECEIVING, SENDING, Row, refuse, reserve
from plait.errors import PlanError

_NO_LIMIT = np.iinfo(np.int32).max
_SIGNAL = -1  # in place of a chunk's name
_EMPTY, _SENT, _FULL = range(3)
_INPUT, _OUTPUT, _SCRATCH, _STAGING = map(int, Place)


def _listed(bits: int) -> str:
    """A set of ranks, as "rank 2" or "ranks 0, 3-5"."""
    members = [rank for rank in range(bits.bit_length()) if bits >> rank & 1]
    runs = [[*run] for _, run in groupby(enumerate(members), lambda pair: pair[1] - pair[0])]
    spans = [f"{run[0][1]}-{run[-1][1]}" if run[1:] else f"{run[0][1]}" for run in runs]
    return f"rank{'s' * (len(members) > 1)} {', '.join(spans[:8])}{', ...' * (len(spans) > 8)}"


def _mix(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    x = (x ^ x >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return x ^ x >> np.uint64(29)


class Verifier:
    """Give it every row in turn, then call `finish`. Either may raise a `PlanError`."""

    def __init__(self, layout: Layout) -> None:
        self._layout, n = layout, layout.ranks
        self._order = HappensBefore(n)
        alone = np.array([1 << rank for rank in range(n)], object)
        self._everyone = (1 << n) - 1
        self._hearing = Hearing(self._order, alone) if layout.needs_signals else None

        # Memory is cells, numbered ``(base of the place + index) * ranks + rank``. Staging memory
        # has a cell for each sender.
        inputs, outputs = layout.chunks(Place.INPUT), layout.chunks(Place.OUTPUT)
        self._base = np.array([0, inputs, inputs + outputs + n, inputs + outputs])
        self._chunks = np.array([inputs, outputs, _NO_LIMIT, n])
        self._limits = np.repeat(self._chunks[:, None], n, axis=1)  # by place and rank
        for place in (Place.INPUT, Place.OUTPUT):
            self._limits[place] *= layout.has(place, np.arange(n))
        cells = (inputs + outputs + n) * n
        self._state, self._form = np.zeros(cells, np.int8), np.zeros(cells, np.int8)
        self._name = np.zeros(cells, np.int32)
        self._contributors = np.zeros(cells, object)  # a bit for each rank
        self._history = np.zeros(cells, np.uint64)  # a hash of the order of reduction
        self._writer = np.full(cells, NONE, np.int32)
        self._last_read = np.zeros(cells, np.int32)  # heads a list in `_reads`, which 0 ends
        self._reads = np.zeros(1, [("row", np.int32), ("previous", np.int32)])
        self._read_count = 1

        index, rank = np.divmod(np.arange(inputs * n), n)
        self._state[: inputs * n] = _FULL
        self._name[: inputs * n] = layout.name(Place.INPUT, rank, index)
        self._contributors[: inputs * n] = alone[rank]
        self._history[: inputs * n] = _mix(rank.astype(np.uint64) + np.uint64(1))

    def add(self, number: int, row: Row) -> None:
        self._order.issue(number, row)
        if row.kind in (Kind.COPY, Kind.REDUCE):
            self._compute(row)
        elif row.kind == Kind.WRITE or row.peer is not None:
            step = {Kind.WRITE: self._write, Kind.WAIT: self._wait, Kind.SET: self._set}[row.kind]
            step(row, self._peers(row))

    def finish(self) -> None:
        layout, ranks = self._layout, np.arange(self._layout.ranks)
        left = self._cell(_STAGING, ranks[:, None], ranks)
        refuse(self._state[left] != _EMPTY, ranks, lambda at: f"keeps {self._where(left[at])}")
        self._check_outputs(ranks[layout.has(Place.OUTPUT, ranks)])
        if self._hearing:
            unheard = self._hearing.finish() ^ self._everyone
            refuse(
                unheard != 0,
                ranks,
                lambda at: f"may finish {layout.collective} before it hears {_listed(unheard[at])}",
            )

    def _check_outputs(self, ranks: Ints) -> None:
        layout = self._layout
        index = np.arange(layout.chunks(Place.OUTPUT))[:, None]
        cells = self._cell(_OUTPUT, index, ranks)
        empty = self._state[cells] != _FULL
        refuse(empty, ranks, lambda at: f"never writes {self._where(cells[at])}")
        if layout.collective == "all_reduce":
            refuse(
                self._history[cells] != self._history[cells[:, :1]],
                ranks,
                lambda at: f"and rank 0 reduce chunk {at[0]} in different orders",
            )

    def _peers(self, row: Row) -> Ints:
        ranks = row.ranks
        peers = np.full_like(ranks, NONE) if row.peer is None else row.peer
        wrong = (peers < 0) | (peers >= self._layout.ranks) | (peers == ranks)
        refuse(wrong, ranks, lambda at: f"cannot have rank {peers[at]} as its peer")
        if row.subgraph != (SENDING if row.kind == Kind.WRITE else RECEIVING):
            raise PlanError(f"rank {ranks[0]} turns to rank {peers[0]} in the wrong subgraph")
        return peers

    def _write(self, row: Row, peers: Ints) -> None:
        ranks, staging = row.ranks, self._cell(_STAGING, row.ranks, peers)
        refuse(
            self._state[staging] != _EMPTY,
            ranks,
            lambda at: (
                f"would deadlock: rank {peers[at]} still has {self._what(staging[at])} "
                "from it, and no room for more"
            ),
        )
        if len(row.operands):
            sources = self._read(row, row.operands)
            self._note_reads(sources)
            self._copy(staging, sources[0])
        else:
            self._name[staging] = _SIGNAL
            if self._hearing:
                self._hearing.write(ranks, peers)
        self._check_extent(row, self._name[staging])
        self._state[staging] = _SENT

    def _wait(self, row: Row, peers: Ints) -> None:
        ranks, staging = row.ranks, self._cell(_STAGING, peers, row.ranks)
        refuse(
            self._state[staging] != _SENT,
            ranks,
            lambda at: f"would deadlock: it waits for rank {peers[at]}, which has sent nothing",
        )
        names = self._name[staging]
        self._check_extent(row, names)
        if len(row.operands):
            self._check_forms(ranks, staging[None], row.operands)
        refuse(
            (names == _SIGNAL) == bool(len(row.operands)),
            ranks,
            lambda at: f"does not expect {self._what(staging[at])} from rank {peers[at]}",
        )
        self._state[staging], self._writer[staging] = _FULL, self._order.now
        if self._hearing and len(row.operands):
            self._hearing.data(ranks)
        elif self._hearing:
            self._hearing.wait(ranks, peers)

    def _set(self, row: Row, peers: Ints) -> None:
        staging = self._cell(_STAGING, peers, row.ranks)
        refuse(
            self._state[staging] != _FULL,
            row.ranks,
            lambda at: f"gives rank {peers[at]} back a message that it has not waited for",
        )
        self._check_extent(row, self._name[staging])
        self._claim(row.subgraph, row.ranks, staging, "gives back")
        self._state[staging] = _EMPTY

    def _compute(self, row: Row) -> None:
        layout, ranks, result = self._layout, row.ranks, row.operands[0]
        sources, cells = self._read(row, row.operands[1:]), self._locate(ranks, row.operands[:1])[0]
        refuse(
            (result["place"] != _OUTPUT) & (result["place"] != _SCRATCH),
            ranks,
            lambda at: f"writes to {self._where(cells[at])}",
        )
        self._check_extent(row, self._name[sources[0]])

        # The one overlap that an entry may have is with an input chunk, in place.
        output = result["place"] == _OUTPUT
        beneath = layout.beneath(ranks, result["index"])
        inputs = self._cell(_INPUT, beneath, ranks)
        spoils = output & (beneath != NONE) & ((sources[0] != inputs) | (row.kind != Kind.COPY))
        if spoils.any():
            self._claim(row.subgraph, ranks[spoils], inputs[spoils], "in place overwrites")
            self._state[inputs[spoils]] = _EMPTY
        self._note_reads(sources)
        self._claim(row.subgraph, ranks, cells, "overwrites")

        if row.kind == Kind.COPY:
            self._copy(cells, sources[0])
        else:
            self._sum(ranks, cells, sources, result["form"])
        self._state[cells], self._writer[cells] = _FULL, self._order.now
        self._check_forms(ranks, cells[None], row.operands[:1])
        if output.any():
            self._check_results(ranks[output], result["index"][output], cells[output])

    def _copy(self, cells: Ints, sources: Ints) -> None:
        for table in self._symbols():
            table[cells] = table[sources]

    def _sum(self, ranks: Ints, cells: Ints, sources: Ints, form: Ints) -> None:
        names, sets = self._name[sources], self._contributors[sources]

        def what(at: Any) -> str:
            return self._what(sources[0, at[-1]])

        def repeated(at: Any) -> str:
            seen = np.bitwise_or.accumulate(sets[:, at[0]])
            return _listed(np.bitwise_or.reduce(seen[:-1] & sets[1:, at[0]]))

        other = names != names[0]
        refuse(other, ranks, lambda at: f"reduces {what(at)} with {self._what(sources[at])}")
        union = np.bitwise_or.reduce(sets)
        twice = union != np.add.reduce(sets)
        refuse(twice, ranks, lambda at: f"counts {repeated(at)} twice in {what(at)}")
        finished = self._form[sources] == int(Form.FINAL)
        refuse(finished, ranks, lambda at: f"reduces {what(at)} after it is final")
        refuse(form == int(Form.RAW), ranks, lambda at: f"takes a sum of {what(at)} for raw")
        weights = _mix(np.arange(1, len(sources) + 1, dtype=np.uint64))[:, None] | np.uint64(1)
        self._history[cells] = _mix((self._history[sources] * weights).sum(axis=0))
        self._name[cells], self._form[cells], self._contributors[cells] = names[0], form, union

    def _check_results(self, ranks: Ints, index: Ints, cells: Ints) -> None:
        layout = self._layout
        due = layout.name(Place.OUTPUT, ranks, index)
        refuse(
            self._name[cells] != due,
            ranks,
            lambda at: (
                f"puts {self._what(cells[at])} in output chunk {index[at]}, "
                f"where {layout.describe(due[at])} belongs"
            ),
        )
        if layout.reduces:
            sets = self._contributors[cells]
            refuse(
                sets != self._everyone,
                ranks,
                lambda at: (
                    f"lacks {_listed(sets[at] ^ self._everyone)} in output chunk {index[at]}"
                ),
            )
        form = Form.FINAL if layout.reduces else Form.RAW
        refuse(
            self._form[cells] != int(form),
            ranks,
            lambda at: f"has output chunk {index[at]} in a form other than {form.name.lower()}",
        )

    def _read(self, row: Row, operands: NDArray[np.void]) -> Ints:
        ranks, cells = row.ranks, self._locate(row.ranks, operands)
        writers = self._writer[cells]
        stale = (operands["place"] == _STAGING) & (writers != operands["index"])
        refuse(
            (self._state[cells] != _FULL) | stale,
            ranks,
            lambda at: f"reads {self._where(cells[at])} when it is not, or no longer, there",
        )
        refuse(
            ~self._order.is_complete(writers, ranks, row.subgraph),
            ranks,
            lambda at: f"may read {self._where(cells[at])} before it is written",
        )
        self._check_forms(ranks, cells, operands)
        return cells

    def _note_reads(self, sources: Ints) -> None:
        cells = sources.ravel()
        start, self._read_count = self._read_count, self._read_count + len(cells)
        reserve(self._read_count, self._reads)
        self._reads["row"][start : self._read_count] = self._order.now
        self._reads["previous"][start : self._read_count] = self._last_read[cells]
        self._last_read[cells] = np.arange(start, self._read_count)

    def _claim(self, subgraph: int, ranks: Ints, cells: Ints, verb: str) -> None:
        """Every entry that used `cells` must be known to be complete."""
        users = np.where(self._state[cells] == _FULL, self._writer[cells], NONE)
        reads = self._last_read[cells]
        self._last_read[cells] = 0
        while len(ranks):
            for at in np.flatnonzero(~self._order.is_complete(users, ranks, subgraph)):
                where = self._where(cells[at])
                raise PlanError(f"rank {ranks[at]} {verb} {where} while it may be in use")
            more = reads != 0
            ranks, cells, reads = ranks[more], cells[more], reads[more]
            users, reads = self._reads["row"][reads], self._reads["previous"][reads]

    def _check_forms(self, ranks: Ints, cells: Ints, operands: NDArray[np.void]) -> None:
        wrong = self._form[cells] != operands["form"]
        refuse(wrong, ranks, lambda at: f"mistakes the form of {self._what(cells[at])}")

    def _check_extent(self, row: Row, names: Ints) -> None:
        layout, ranks = self._layout, row.ranks
        wrong = names != _SIGNAL
        if row.extent:
            place, index = row.extent
            self._check_range(ranks, place, index)
            named = layout.name(Place.INPUT, ranks, index)
            if place.any():
                named = np.where(place, layout.name(Place.OUTPUT, ranks, index), named)
            wrong = ~wrong | (place > _OUTPUT) | layout.may_differ(named, names)
        refuse(wrong, ranks, lambda at: f"does not know the size of {self._named(names[at])}")

    def _check_range(self, ranks: Ints, place: Ints, index: Ints) -> None:
        refuse(
            (index < 0) | (index >= self._limits.take(place * self._layout.ranks + ranks)),
            ranks,
            lambda at: f"has no {Place(place[at]).name.lower()} chunk {index[at]}",
        )

    def _locate(self, ranks: Ints, operands: NDArray[np.void]) -> Ints:
        place, index = operands["place"], operands["index"].copy()
        staged = place == _STAGING
        if staged.any():
            index[staged] = self._order.sender(index[staged], ranks[np.nonzero(staged)[1]])
        self._check_range(ranks, place, index)
        cells = self._cell(place, index, ranks)
        reserve(int(cells.max()) + 1, self._state, self._writer, self._last_read, *self._symbols())
        return cells

    def _symbols(self) -> tuple[NDArray[Any], ...]:
        return self._name, self._form, self._contributors, self._history

    def _cell(self, place: Ints | int, index: Ints, rank: Ints) -> Ints:
        return np.asarray((self._base[place] + index) * self._layout.ranks + rank)

    def _named(self, name: Any) -> str:
        return "a signal" if name == _SIGNAL else self._layout.describe(name)

    def _what(self, cell: Any) -> str:
        return self._named(self._name[cell])

    def _where(self, cell: Any) -> str:
        offset = cell // self._layout.ranks - self._base
        place = next(at for at in Place if 0 <= offset[at] < self._chunks[at])
        if place == Place.STAGING:
            return f"{self._what(cell)} from rank {offset[place]}"
        if place == Place.SCRATCH:
            held = f" ({self._what(cell)})" if self._state[cell] == _FULL else ""
            return f"scratch slot {offset[place]}{held}"
        return f"{place.name.lower()} chunk {offset[place]}"
