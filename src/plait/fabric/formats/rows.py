"""Files of words in rows, and errors that name the line."""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import chain
from typing import NamedTuple, ParamSpec, TypeVar

from plait.errors import ConfigError
from plait.fabric.limits import LARGEST_INDEX
from plait.text import PROMPT, StrPath, numbered_lines

P = ParamSpec("P")
T = TypeVar("T")

_NUMBER = re.compile(r"(\d{1,30}\.?\d{0,30}|\.\d{1,30})(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)
_WITH_COMMA = re.compile(r"\d,\d")


class Row(NamedTuple):
    path: StrPath
    line: int
    words: list[str]

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"

    def error(self, cause: str) -> ConfigError:
        # No format has commas, so one among digits is the cause of whatever else seems wrong.
        if word := next(filter(_WITH_COMMA.search, self.words), None):
            cause = (
                f"{quote(word)} is ambiguous: put spaces between values, "
                "and use a point for decimals and no thousands separator"
            )
        return ConfigError(f"{self.place}: {cause}")

    def quoted(self) -> str:
        return quote(" ".join(self.words))

    def number(self, word: str, what: str) -> int | Fraction:
        if (number := _number(word)) is None:
            raise self.error(f"{what} must be a plain number, 0 or more, not {quote(word)}")
        return number

    def integer(self, word: str, what: str, least: int = 0, most: int = LARGEST_INDEX) -> int:
        number = _number(word)
        if number is None or number.denominator != 1 or not least <= number <= most:
            raise self.error(
                f"{what} must be a whole number from {least} to {most:,}, not {quote(word)}"
            )
        return int(number)

    def call(self, function: Callable[P, T], *args: P.args, **keywords: P.kwargs) -> T:
        """If the function refuses, its error names this line."""
        try:
            return function(*args, **keywords)
        except ConfigError as error:
            raise self.error(str(error)) from None


def read_rows(path: StrPath) -> Iterator[Row]:
    """The lines that hold more than a ``#`` comment, a prompt or a fence. There is at least one."""
    empty = True
    for line, text in numbered_lines(path):
        if (words := text.partition("#")[0].split()) and not _is_frame(text):
            empty = False
            yield Row(path, line, words)
    if empty:
        raise ConfigError(f"{path}:1: the file is empty")


def peek(rows: Iterator[Row]) -> tuple[Row, Iterator[Row]]:
    """The first row, and all of them. A pipe cannot be read twice."""
    first = next(rows)
    return first, chain([first], rows)


def is_number(word: str) -> bool:
    return bool(_NUMBER.fullmatch(word))


def quote(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _is_frame(line: str) -> bool:
    return line.startswith("```") or bool(PROMPT.match(line.replace("\t", " ")))


def _number(word: str) -> int | Fraction | None:
    if word.isdecimal() and len(word) < 30:
        return int(word)
    return Fraction(word) if is_number(word) else None
