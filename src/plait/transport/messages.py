"""The small JSON messages of set-up and of the mailbox: framing, and reading them warily."""

import json
import reprlib
from typing import Any, TypeVar

T = TypeVar("T")
Message = dict[str, Any]

VERSION = 1
MAX_SIZE = 64 << 10
HEADER_SIZE = 4  # the version, then the length in three bytes


class MessageError(Exception):
    """The peer sent something that we cannot read. The text completes "the peer sent ..."."""


def frame(message: Message) -> bytes:
    body = json.dumps(message, separators=(",", ":")).encode()
    if len(body) > MAX_SIZE:
        raise ValueError(f"a message of {len(body)} bytes is over the limit of {MAX_SIZE}")
    return bytes([VERSION]) + len(body).to_bytes(3) + body


def body_size(header: bytes | bytearray) -> int:
    if header[0] != VERSION:
        raise MessageError(f"a message of version {header[0]}, and this plait reads {VERSION}")
    size = int.from_bytes(header[1:HEADER_SIZE])
    if size > MAX_SIZE:
        raise MessageError(f"a message of {size} bytes, over the limit of {MAX_SIZE}")
    return size


def parse(body: bytes | bytearray) -> Message:
    try:
        message = json.loads(body)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise MessageError("a message that is not a JSON object")
    return message


def read(message: object, name: str, kind: type[T]) -> T:
    value = message.get(name) if isinstance(message, dict) else None
    if type(value) is not kind:
        raise MessageError(f"a message without a valid {name!r}")
    return value


def read_int(message: object, name: str, low: int, high: int) -> int:
    value = read(message, name, int)
    if not low <= value <= high:
        raise MessageError(f"a message whose {name!r} is not from {low} to {high}")
    return value


def read_key(message: object, name: str = "key") -> int:
    return read_int(message, name, 0, 2**32 - 1)


def printable(text: object, limit: int = 200) -> str:
    """A peer's text, made safe to show on one line of a terminal."""
    if isinstance(text, list | dict):  # which may be nested too deeply for `str`
        text = reprlib.repr(text)
    return "".join(c if c.isprintable() else "?" for c in str(text)[:limit])
