"""Ready validators, and how any validator is run."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from plait.commit.protocol import Refused
from plait.commit.regions import Candidate, Validator
from plait.errors import ConfigError
from plait.transport.reactor import log

MAX_REASON = 1000
_SLICE = 1 << 16  # elements at a time, which keeps temporaries in the cache


def objection(validators: Iterable[Validator], candidate: Candidate) -> str | None:
    """The first reason to refuse it."""
    for validator in validators:
        name = getattr(validator, "__name__", type(validator).__name__)
        try:
            verdict = validator(candidate)
            if hasattr(verdict, "__await__"):
                raise TypeError("a validator cannot be a coroutine")
            if verdict is not None and not verdict:
                return f"{name} refused {candidate.name!r}"
        except Refused as refusal:
            return _sendable(str(refusal) or f"{name} refused {candidate.name!r}")
        except KeyboardInterrupt:  # on virtual time, where this is the caller's thread
            raise
        except BaseException as error:
            log.debug("the validator %s raised", name, exc_info=True)
            return _sendable(f"{name} raised {type(error).__name__}: {error}")
    return None


def _sendable(text: str) -> str:
    return text[:MAX_REASON].encode(errors="backslashreplace").decode()


def _slices(array: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """With the index of the first element of each. Records are taken field by field."""
    flat = array.reshape(-1)
    for start in range(0, flat.size, _SLICE):
        piece = flat[start : start + _SLICE]
        for field in piece.dtype.names or (None,):
            yield from _slices(piece[field]) if field else [(start, piece)]


def finite(candidate: Candidate) -> None:
    """Refuses NaN and infinity."""
    for start, piece in _slices(candidate.array):
        if piece.dtype.kind not in "biuSU" and not (good := np.isfinite(piece)).all():
            index = int(good.argmin())
            where = "" if candidate.array.dtype.names else f" at element {start + index}"
            raise Refused(f"{candidate.name!r} has {piece[index]}{where}")


def rising_version(candidate: Candidate) -> None:
    """Refuses a version that is not above the region's."""
    if candidate.version <= (current := candidate.current.version):
        raise Refused(
            f"{candidate.name!r} is at version {current}, and this is {candidate.version}"
        )


def norm_at_most(limit: float) -> Validator:
    """Refuses a write whose L2 norm is over `limit`, or is not a number."""
    if not limit >= 0:
        raise ConfigError(f"a norm's limit must be zero or more, not {limit}")

    def norm_at_most(candidate: Candidate) -> None:
        norm = 0.0
        for _, piece in _slices(candidate.array):
            wide = np.abs(piece.astype(np.complex128 if piece.dtype.kind == "c" else np.float64))
            scale = float(wide.max())  # so that no square overflows
            if 0 < scale < math.inf:
                scale *= math.sqrt(np.square(wide / scale).sum())
            norm = math.hypot(norm, scale)
        if not norm <= limit:
            raise Refused(f"{candidate.name!r} has a norm of {norm:g}, over the limit of {limit:g}")

    return norm_at_most


def matches(
    shape: int | Sequence[int | None] | None = None, dtype: DTypeLike | None = None
) -> Validator:
    """Refuses a write that would leave the region another shape or type. None matches anything."""
    lengths = (shape,) if isinstance(shape, int) else shape and tuple(shape)
    try:
        kind = None if dtype is None else np.dtype(dtype)
    except TypeError as error:
        raise ConfigError(f"matches needs a NumPy type: {error}") from None

    def matches(candidate: Candidate) -> None:
        result = candidate.array if candidate.offset is None else candidate.current.array
        if kind is not None and result.dtype != kind:
            raise Refused(f"{candidate.name!r} must be {kind}, not {result.dtype}")
        if lengths is not None and not (
            len(lengths) == result.ndim
            and all(n in (None, m) for n, m in zip(lengths, result.shape, strict=True))
        ):
            raise Refused(f"{candidate.name!r} must have shape {lengths}, not {result.shape}")

    return matches
