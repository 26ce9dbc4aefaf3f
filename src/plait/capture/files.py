"""Frames out of pcap and pcapng files, one at a time.

Scapy's readers take a file that is cut short for one that has ended, and `dpkt` knows only a
pcapng file's first interface. The formats are small, so they are read here.
"""

import codecs
import contextlib
import gzip
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from plait.errors import ConfigError
from plait.units import format_size

# Nanoseconds since 1970, link type, interface, the bytes kept, and the size on the wire.
Frame = tuple[int, int, int, bytes, int]
_Read = Callable[[int], bytes]

# Anything beyond these is damage, and is not worth the memory.
_LARGEST_FRAME = 1 << 20  # twice what Linux's BIG TCP may offload
_LARGEST_BLOCK = 1 << 24
_MOST_INTERFACES = 1 << 16
_SECOND = 10**9

# By magic number: nanoseconds in a timestamp's unit, and the size of a record's header.
_PCAP_KINDS = {0xA1B2C3D4: (1000, 16), 0xA1B23C4D: (1, 16), 0xA1B2CD34: (1000, 24)}

_SECTION = b"\x0a\x0d\x0d\x0a"
_BYTE_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 1, 2, 3, 6
_RESOLUTION, _OFFSET = 9, 14  # options of an interface

_GZIP = b"\x1f\x8b"
_OTHER_PACKERS = {b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zX": "xz", b"\x04\x22\x4d\x18": "lz4"}


class DamageError(Exception):
    """The rest of the file cannot be read."""


class _Interface(NamedTuple):
    link: int
    snap: int
    ticks_per_second: int
    offset: int


@contextlib.contextmanager
def open_capture(name: str) -> Iterator[Iterator[Frame]]:
    """`-` is standard input. Iterating raises `DamageError` where the file stops making sense."""
    with contextlib.ExitStack() as stack:
        try:
            file = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))
            if file.isatty():
                raise ConfigError(f"{name}: is a terminal, not a capture")
            frames = _choose_reader(name, _unpacked(file).read)
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise ConfigError(f"{name}: cannot be read: {cause.lower()}") from None
        yield _naming_damage(frames)


def _unpacked(file: IO[bytes]) -> IO[bytes] | gzip.GzipFile:
    start: bytes = file.peek(1)[:1]  # type: ignore[attr-defined]  # a pipe promises no more
    return gzip.GzipFile(fileobj=file) if start == _GZIP[:1] else file


def _choose_reader(name: str, read: _Read) -> Iterator[Frame]:
    magic = read(4)
    if magic == _SECTION:
        return _read_pcapng(read)
    for order, spelling in (("<", magic[::-1]), (">", magic)):
        if kind := _PCAP_KINDS.get(int.from_bytes(spelling)):
            return _read_pcap(read, order, *kind)
    if packer := _OTHER_PACKERS.get(magic):
        raise ConfigError(f"{name}: is compressed; try: {packer} -dc {name} | plait decode -")
    if magic.startswith(codecs.BOM_UTF16_LE):
        raise ConfigError(f"{name}: was saved as UTF-16 text, as by PowerShell's >: use tcpdump -w")
    raise ConfigError(f"{name}: is {'not a pcap or pcapng file' if magic else 'empty'}")


def _naming_damage(frames: Iterator[Frame]) -> Iterator[Frame]:
    try:
        yield from frames
    except EOFError:
        raise DamageError("is cut short") from None
    except struct.error:
        raise DamageError("has a block that is too short for its kind") from None
    except (OSError, zlib.error) as error:
        raise DamageError(f"cannot be read further ({error})") from None


def _bounded(size: int, what: str, largest: int) -> int:
    if size > largest:
        raise DamageError(
            f"has a {what} of {format_size(size)}, over the limit of {format_size(largest)}"
        )
    return size


def _exactly(read: _Read, size: int) -> bytes:
    if len(data := read(size)) < size:
        raise EOFError
    return data


def _read_pcap(read: _Read, order: str, tick: int, header_size: int) -> Iterator[Frame]:
    link = struct.unpack(f"{order}16xI", _exactly(read, 20))[0] & 0xFFFF  # the rest tells of an FCS
    unpack = struct.Struct(f"{order}4I").unpack_from
    while header := read(header_size):
        if len(header) < header_size:
            raise EOFError
        seconds, ticks, kept, size = unpack(header)
        if not (seconds or kept or size):  # what a crash leaves of blocks that were never written
            raise DamageError("has zeros in place of a record")
        data = _exactly(read, _bounded(kept, "frame", _LARGEST_FRAME))
        yield seconds * _SECOND + ticks * tick, link, 0, data, max(size, kept)


def _read_pcapng(read: _Read) -> Iterator[Frame]:
    interfaces: list[_Interface] = []
    time = 0
    for order, kind, body in _blocks(read):
        if kind in (_PACKET, _OLD_PACKET):
            layout = "5I" if kind == _PACKET else "H2x4I"
            index, high, low, kept, size = struct.unpack_from(order + layout, body)
            if index >= len(interfaces) or kept > len(body) - 24:
                raise DamageError("has a packet block that contradicts itself")
            link, _, ticks_per_second, offset = interfaces[index]
            time = (high << 32 | low) * _SECOND // ticks_per_second + offset
            data = body[20 : 20 + _bounded(kept, "frame", _LARGEST_FRAME)]
            yield time, link, index, data, max(size, kept)
        elif kind == _SIMPLE_PACKET and interfaces:  # it has no time of its own
            (size,) = struct.unpack_from(order + "I", body)
            link, snap, *_ = interfaces[0]
            kept = min(size, snap or size, len(body) - 8)
            yield time, link, 0, body[4 : 4 + _bounded(kept, "frame", _LARGEST_FRAME)], size
        elif kind == _INTERFACE:
            if len(interfaces) == _MOST_INTERFACES:
                raise DamageError(f"has more interfaces than the limit of {_MOST_INTERFACES:,}")
            interfaces.append(_interface(order, body))
        elif kind == int.from_bytes(_SECTION):
            interfaces = []


def _blocks(read: _Read) -> Iterator[tuple[str, int, bytes]]:
    """Each block's byte order, its kind, and the rest of it."""
    order = "<"
    header = _SECTION + _exactly(read, 4)
    while header:
        if len(header) < 8:
            raise EOFError
        magic = _exactly(read, 4) if header.startswith(_SECTION) else b""
        if magic and not (order := _BYTE_ORDERS.get(magic, "")):
            raise DamageError("has a section with no byte order")
        kind, size = struct.unpack(order + "II", header)
        if size < 12 + len(magic):
            raise DamageError("has a block that is shorter than its own header")
        body = _exactly(read, _bounded(size, "block", _LARGEST_BLOCK) - 8 - len(magic))
        if body[-4:] != header[4:]:
            raise DamageError("has a block whose two lengths differ")
        yield order, kind, body
        header = read(8)


def _interface(order: str, body: bytes) -> _Interface:
    link, snap = struct.unpack_from(order + "H2xI", body)
    ticks_per_second, offset, at = 10**6, 0, 8
    while at + 8 <= len(body):
        code, size = struct.unpack_from(order + "HH", body, at)
        if code == _RESOLUTION:
            binary, power = divmod(body[at + 4], 128)
            ticks_per_second = (2 if binary else 10) ** power
        elif code == _OFFSET:
            offset = struct.unpack_from(order + "q", body, at + 4)[0] * _SECOND
        at += 4 + size + -size % 4
    return _Interface(link, snap, ticks_per_second, offset)
