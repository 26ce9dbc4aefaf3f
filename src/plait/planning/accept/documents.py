"""The JSON among other text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from plait.planning.accept.runs import Data, LineError, number
from plait.text.limits import DEEPEST

_MOST_BROKEN = 100  # the decoder counts lines from the top for each

# perftest's JSON is often not valid, and has a reader of its own.
_OPENING = re.compile(r'\{\s*"(?!test_info)|\[\s*\{', re.IGNORECASE)


class Document(NamedTuple):
    line: int
    value: Any
    flaw: str | None = None
    """Why it may not say all that it should."""


def find_documents(text: str, starts: list[tuple[int, int]]) -> Iterator[Document]:
    """Those that begin a line. `starts` has each line's number, and its place in the text."""
    repeated: list[str] = []

    def as_object(pairs: list[tuple[str, Any]]) -> Data:
        values = dict(pairs)
        if len(values) < len(pairs):  # iperf3 repeats some keys with the same value
            repeated.extend(key for key, value in pairs if value != values[key])
        return values

    decoder = json.JSONDecoder(
        object_pairs_hook=as_object,
        parse_float=lambda written: number(float(written)),
        parse_int=number,
        parse_constant=number,
    )
    done = broken = 0
    for line, start in starts:
        if start < done or broken == _MOST_BROKEN or not _OPENING.match(text, start):
            continue
        repeated.clear()
        try:
            value, done = decoder.raw_decode(text, start)
            too_deep = _is_too_deep(value)
        except json.JSONDecodeError as error:
            done, broken = error.pos, broken + 1
            yield Document(
                line, None, f"is cut short or garbled at line {starts[error.lineno - 1][0]}"
            )
            continue
        except RecursionError:
            too_deep = True
        if too_deep:
            raise LineError(line, f"the JSON is nested more deeply than the limit of {DEEPEST}")
        flaw = f"is ambiguous: it gives {repeated[0]!r:.60} two values" if repeated else None
        yield Document(line, value, flaw)


def _is_too_deep(value: Data | list[Any]) -> bool:
    level = [value]
    for _ in range(DEEPEST):
        level = [
            inner
            for each in level
            for inner in (each.values() if isinstance(each, dict) else each)
            if isinstance(inner, dict | list)
        ]
    return bool(level)
