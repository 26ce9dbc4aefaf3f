"""What a caller hands over, as bytes with a type and a shape; and the same turned back."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import re
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.lib import format as npy

from plait import _core
from plait.commit.protocol import Refused, digest
from plait.transport.messages import printable
from plait.transport.regions import pin

MAX_TYPE_LENGTH = 64 << 10
_LONG = 64 << 10
_SIMPLE_TYPE = re.compile(r"[<>|]?[A-Za-z]\w*(\[([1-9]\d{0,8})?[A-Za-z]+\])?", re.ASCII)


class Value(Struct):
    buffer: _core.Buffer
    bytes: memoryview
    dtype: str
    """Empty for plain bytes."""
    shape: tuple[int, ...]

    def digest(self, start: int, end: int) -> int:
        """The core gives the same as xxhash, but prefetches further, which pays on cold memory."""
        if end - start < _LONG:
            return digest(self.bytes[start:end])
        return _core.digest(self.buffer, start, end)


def value_of(data: Any) -> Value:
    """Without a copy."""
    if not isinstance(data, np.ndarray):
        if hasattr(data, "__dlpack__"):
            return _of_tensor(data)
        buffer, view = pin(data, writable=False), memoryview(data)
        if view.format == "B" and view.ndim == 1:
            return Value(buffer, view, "", (buffer.size,))
        data = np.asarray(view)
    if data.dtype.hasobject or not data.flags.c_contiguous:
        pin(data, writable=False)  # which says why not
    flat = np.asarray(data).reshape(-1).view(np.uint8)  # buffers have no code for bfloat16
    return Value(pin(flat, writable=False), flat.data, name_of(data.dtype), data.shape)


def _of_tensor(tensor: Any) -> Value:
    buffer = pin(tensor.detach() if hasattr(tensor, "detach") else tensor, writable=False)
    view = memoryview(buffer)  # type: ignore[arg-type]
    return Value(buffer, view, str(tensor.dtype).rpartition(".")[2], tuple(tensor.shape))


@functools.lru_cache
def name_of(dtype: np.dtype[Any]) -> str:
    with contextlib.suppress(TypeError):
        if np.dtype(dtype.name) == dtype:
            return dtype.name
    return repr(npy.dtype_to_descr(dtype))


@functools.lru_cache
def dtype_named(name: str) -> np.dtype[Any]:
    """The reverse of `name_of`, for a name that may be a peer's."""
    try:
        dtype = _parse_type(name)
    except (TypeError, ValueError, SyntaxError, OverflowError, RecursionError, MemoryError):
        hint = ": bfloat16 and float8 need the ml_dtypes package" if "float" in name else ""
        raise Refused(f"the receiver does not know the type {printable(name)}{hint}") from None
    if dtype.hasobject or dtype.itemsize <= 0:
        raise Refused(f"the type {printable(name)} cannot be sent")
    return dtype


def _parse_type(name: str) -> np.dtype[Any]:
    if len(name) > MAX_TYPE_LENGTH:
        raise ValueError
    is_literal = name.startswith(("'", "["))
    description: Any = ast.literal_eval(name) if is_literal else name
    if not _is_description(description):
        raise ValueError
    if not (is_literal or name in np.sctypeDict or name.startswith(("datetime", "timedelta"))):
        with contextlib.suppress(ImportError):
            importlib.import_module("ml_dtypes")  # which teaches NumPy its names
    dtype: np.dtype[Any] = npy.descr_to_dtype(description)
    return dtype


def _is_description(description: object) -> bool:
    """NumPy reads far more than it writes, and some of that, as ``M8[s/0]``, kills the process."""
    if isinstance(description, str):
        return bool(_SIMPLE_TYPE.fullmatch(description))
    return isinstance(description, list) and all(
        isinstance(field, tuple) and len(field) in (2, 3) and _is_description(field[1])
        for field in description
    )
