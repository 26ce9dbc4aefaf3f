"""From a file's bytes to its text, whatever wrote it and whatever the locale."""

import codecs
import contextlib
import io
import os
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from itertools import chain
from pathlib import Path

from plait.errors import ConfigError
from plait.text import limits
from plait.text.pasting import plain
from plait.units import format_size

StrPath = str | os.PathLike[str]

_BLOCK = 2**16
# UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# For bytes that are not UTF-8. Our formats are ASCII but for comments and names, so a wrong guess
# changes no number.
_AS_WINDOWS = dict(enumerate(bytes(range(0x80, 0x100)).decode("cp1252", "replace"), start=0xDC80))

carried: ContextVar[Mapping[str, str] | None] = ContextVar("carried", default=None)


class NotCarriedError(Exception):
    """A document names a file that is not among those carried. `where` is the place that does."""

    def __init__(self, name: str, where: str) -> None:
        super().__init__(name, where)
        self.name, self.where = name, where


@contextlib.contextmanager
def carrying(texts: Mapping[str, str]) -> Iterator[None]:
    """Inside, these stand for the files of those names, as on a machine that lacks them."""
    token = carried.set(texts)
    try:
        yield
    finally:
        carried.reset(token)


def read_text(path: StrPath, *, largest: int | None = None) -> str:
    """Of a file or pipe, with no byte order mark or colour, and with ``\\n`` ending its lines."""
    return plain("".join(_pieces(path, largest or limits.LARGEST_FILE)))


def numbered_lines(
    path: StrPath, *, longest: int | None = None, largest: int | None = None
) -> Iterator[tuple[int, str]]:
    """Every line of that text, without its ending and numbered from 1. It reads as it goes."""
    longest = longest or limits.LONGEST_LINE
    number, rest = 1, ""
    for piece in _pieces(path, largest or limits.LARGEST_FILE):
        whole, ending, rest = (rest + piece).rpartition("\n")
        for line in plain(whole).split("\n") if ending else ():
            if len(line) > longest:
                rest = line
                break
            yield number, line
            number += 1
        if len(rest) > longest:
            raise ConfigError(
                f"{path}:{number}: is longer than the limit of {format_size(longest)}"
            )
    if rest := plain(rest):
        yield number, rest


def as_typed(argument: str) -> str:
    """Of the command line, where the C locale leaves all but ASCII undecoded."""
    return argument.encode(errors="surrogateescape").decode(errors="surrogateescape")


def on_disk(path: StrPath) -> Path:
    """A name that the locale cannot find is taken to be UTF-8, as the text that gave it was."""
    found = Path()
    for part in Path(path).parts:
        is_found = part.isascii() or os.path.lexists(found / part)
        found /= part if is_found else os.fsdecode(part.encode(errors="surrogateescape"))
    return found


def _pieces(path: StrPath, largest: int) -> Iterator[str]:
    if (texts := carried.get()) and (text := texts.get(str(path))) is not None:
        _check_size(path, len(text), largest)
        yield from (text[start : start + _BLOCK] for start in range(0, len(text), _BLOCK))
        return
    blocks = _blocks(path, largest)
    first = next(blocks, b"")
    encoding = _encoding(first)
    errors = "surrogateescape" if encoding == "utf-8" else "strict"
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
    for block in chain([first], blocks, [b""]):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError:
            raise ConfigError(f"{path}: is cut short, or is not {encoding.upper()} text") from None
        if "\0" in text:
            raise ConfigError(f"{path}: is a binary file, not text")
        yield text if text.isascii() else text.translate(_AS_WINDOWS)


def _blocks(path: StrPath, largest: int) -> Iterator[bytes]:
    try:
        with _open(path) as file:
            _check_size(path, os.fstat(file.fileno()).st_size, largest)
            size = 0  # a pipe has none to ask for
            while block := file.read(_BLOCK):
                _check_size(path, size := size + len(block), largest)
                yield block
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {(error.strerror or '').lower()}") from None


def _open(path: StrPath) -> io.BufferedReader:
    try:
        return on_disk(path).open("rb")
    except ValueError:
        raise ConfigError(f"{os.fspath(path)!r:.200} cannot be the name of a file") from None


def _check_size(path: StrPath, size: int, largest: int) -> None:
    if size > largest:
        raise ConfigError(f"{path}: is larger than the limit of {format_size(largest)}")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero beside each ASCII character.
    even, odd = data[:16:2], data[1:16:2]
    if odd and all(even) and not any(odd):
        return "utf-16-le"
    if odd and all(odd) and not any(even):
        return "utf-16-be"
    return "utf-8"
