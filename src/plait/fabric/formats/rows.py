"""Files of words in rows, and errors that name the line."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from plait.errors import ConfigError
from plait.fabric.limits import LARGEST_INDEX
from plait.text import StrPath, numbered_lines

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    path: StrPath
    line: int
    words: list[str]

    def error(self, cause: str) -> ConfigError:
        return ConfigError(f"{self.path}:{self.line}: {cause}")

    def quoted(self) -> str:
        return quote(" ".join(self.words))

    def integer(self, column: int, what: str, least: int = 0, most: int = LARGEST_INDEX) -> int:
        word = self.words[column]
        if not (word.isdecimal() and len(word) < 20 and least <= int(word) <= most):
            raise self.error(
                f"{what} must be a whole number from {least} to {most}, not {quote(word)}"
            )
        return int(word)

    def parsed(self, column: int, parse: Callable[[str], T]) -> T:
        try:
            return parse(self.words[column])
        except ConfigError as error:
            raise self.error(str(error)) from None


def rows(path: StrPath) -> Iterator[Row]:
    """The lines that hold more than a ``#`` comment. There is at least one."""
    empty = True
    for line, text in numbered_lines(path):
        if words := text.partition("#")[0].split():
            empty = False
            yield Row(path, line, words)
    if empty:
        raise ConfigError(f"{path}:1: the file is empty")


def quote(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")
