"""Puts the reason why a group stopped into words."""

from collections.abc import Sequence

from plait import _core
from plait.collectives.signatures import describe, elements
from plait.errors import CollectiveError, CollectiveMismatchError, CorruptionError, RankLostError

_Cause = _core.Cause
_TEXTS: dict[_core.Cause, tuple[type[CollectiveError], str]] = {
    _Cause.lost: (RankLostError, "{rank} stopped answering"),
    _Cause.left: (RankLostError, "{rank} has left the group"),
    _Cause.aborted: (CollectiveError, "{rank} aborted the group"),
    _Cause.flooded: (CollectiveError, "{rank} is too many sends ahead of the recvs of {witness}"),
    _Cause.garbled: (CollectiveError, "{witness} could not follow what {rank} did"),
}
_HOP = "data from {rank} to {other} was damaged"
_CORRUPTIONS = {
    _Cause.damaged: f"{_HOP} each time that it was sent",
    _Cause.irreplaceable: f"{_HOP}, and its source is gone",
    _Cause.changed: "data for {other} changed on {rank} after it was hashed",
    _Cause.miscomputed: "{rank} and {other} reduced the same data differently, so one is faulty",
    _Cause.diverged: "{rank} and {other} ended with different results",
}
_CONVICTIONS = {
    _Cause.miscomputed: "{rank} got a reduction wrong",
    _Cause.diverged: "{rank} ended with another result than most ranks",
}


def explain(failure: _core.GroupFailure, names: Sequence[str]) -> CollectiveError:
    rank, witness = names[failure.rank], names[failure.witness]
    if failure.cause is _Cause.mismatch:
        return CollectiveMismatchError(_difference(rank, failure.theirs, witness, failure.ours))
    if failure.cause in _CORRUPTIONS:
        return _corruption(failure, names)
    kind, text = _TEXTS[failure.cause]
    return kind(text.format(rank=rank, witness=witness))


def _corruption(failure: _core.GroupFailure, names: Sequence[str]) -> CorruptionError:
    cause, rank, other = failure.cause, failure.rank, failure.other
    text = (_CORRUPTIONS | _CONVICTIONS if rank == other else _CORRUPTIONS)[cause]
    error = CorruptionError(text.format(rank=names[rank], other=names[other]))
    error.suspects = (rank,) if rank == other or cause is _Cause.changed else (rank, other)
    return error


def _difference(rank: str, theirs: _core.Trailer, witness: str, ours: _core.Trailer) -> str:
    (kind, second, third), own = theirs.signature, ours.signature
    if kind == 0:  # an offer to send, with its tag and type
        sent, wanted = _message(theirs), _message(ours)
        if sent == wanted:
            wanted = "a different one"
        tag = second - (second >> 63 << 64)
        return f"{rank} sent {sent} with tag {tag}, and {witness} expected {wanted}"
    call, own_call = describe((kind, second, third)), describe((own[0], own[1], own[2]))
    number = f"in collective {ours.sequence + 1:,}"
    if call != own_call:
        return f"{number}, {rank} called {call}, and {witness} {own_call}"
    if theirs.signature != own:
        return (
            f"{number}, {rank} and {witness} both called {call}, "
            "but with different types, splits, factors, algorithms or costs"
        )
    sent, wanted = (elements(side.total, kind >> 8 & 0xFF) for side in (theirs, ours))
    return f"{number}, {rank} sent {sent}, and {witness} expected {wanted}"


def _message(offer: _core.Trailer) -> str:
    label, element = divmod(offer.signature[2], 256)
    return f"{offer.total:,} bytes of a special type" if label else elements(offer.total, element)
