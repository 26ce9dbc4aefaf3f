"""Memory that peers may use, seen from its owner and from a peer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from plait import _core
from plait.errors import ConfigError
from plait.profiles.values import check_range
from plait.transport.medium import Medium
from plait.transport.messages import Message

MAX_NAME_LENGTH = 200
ACCESS = {
    "write": int(_core.Access.may_write),
    "read": int(_core.Access.may_read),
    "atomic": int(_core.Access.may_atomic),
}


@dataclass(frozen=True, slots=True)
class RemoteRegion:
    """A peer's region. Get one from `Connection.region`, or make one from values it sent you."""

    key: int = field(repr=False)
    size: int

    def __post_init__(self) -> None:
        if not (0 <= self.key < 2**32 and 0 <= self.size < 2**64):
            raise ConfigError("a region's key has 32 bits and its size 64")


class Region:
    """A registered buffer. It stays pinned until `close`, or until its endpoint closes."""

    __slots__ = ("_table", "key", "name", "size")

    def __init__(self, table: RegionTable, key: int, size: int, name: str | None) -> None:
        self._table = table
        self.key = key
        self.size = size
        self.name = name

    def close(self) -> None:
        """Revokes the key. Drain first: a later request ends its connection, or its tag."""
        self._table.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:  # without the key, which is a secret
        return f"<Region {self.name!r}, {self.size} bytes>"


def pin(source: Any, *, writable: bool) -> _core.Buffer:
    try:
        return _core.Buffer(source, writable)
    except (TypeError, ValueError, BufferError) as error:
        raise ConfigError(f"cannot use this {type(source).__name__}: {error}") from None


def expose(
    medium: Medium, buffer: _core.Buffer, only_qp: int = 0, access: int = ACCESS["write"]
) -> int:
    """Lets peers use the buffer, under a new key that nobody can guess."""
    add = medium.driver.add_region
    while not add(key := medium.random.randrange(1, 2**32), buffer, only_qp, access):
        pass
    return key


class RegionTable:
    def __init__(self, medium: Medium) -> None:
        self._medium = medium
        self._by_key: dict[int, Region] = {}
        self._by_name: dict[str, Region] = {}
        self.reserved: set[str] = set()
        """Names of regions that take only committed writes, and so have no key."""

    def check_free(self, name: str) -> None:
        check_name(name)
        if name in self._by_name or name in self.reserved:
            raise ConfigError(f"a region named {name!r} is already registered")

    def add(
        self, source: Any, name: str | None, access: str | Iterable[str], key: int | None
    ) -> Region:
        if name is not None:
            self.check_free(name)
        rights = _rights(access)
        buffer = pin(source, writable=rights != ACCESS["read"])
        if key is None:
            key = expose(self._medium, buffer, access=rights)
        else:
            check_range("key", key, 0, 2**32 - 1)
            if not self._medium.driver.add_region(key, buffer, 0, rights):
                raise ConfigError("a region with that key is already registered")
        region = Region(self, key, buffer.size, name)
        self._by_key[region.key] = region
        if name is not None:
            self._by_name[name] = region
        return region

    def remove(self, region: Region) -> None:
        if self._by_key.get(region.key) is region:  # a chosen key may have a new owner by now
            del self._by_key[region.key]
            self._by_name.pop(region.name or "", None)
            self._medium.driver.remove_region(region.key)

    def describe(self, name: str) -> Message:
        """The answer to a peer that asks for a region by name."""
        if region := self._by_name.get(name):
            return {"key": region.key, "size": region.size}
        if name in self.reserved:
            return {"reserved": True}
        return {"known": ", ".join(list(self._by_name)[:10])[:MAX_NAME_LENGTH]}

    def forget(self) -> None:
        """Empties the table without telling the driver."""
        self._by_key.clear()
        self._by_name.clear()

    def clear(self) -> None:
        for region in list(self._by_key.values()):
            self.remove(region)


def _rights(access: str | Iterable[str]) -> int:
    names = (
        list(access) if isinstance(access, Iterable) and not isinstance(access, str) else [access]
    )
    if not names or not all(isinstance(name, str) and name in ACCESS for name in names):
        raise ConfigError(f"access must list some of {', '.join(ACCESS)}, and is {access!r}")
    return sum(ACCESS[name] for name in set(names))


def check_name(name: str) -> None:
    if not isinstance(name, str) or not 1 <= len(name) <= MAX_NAME_LENGTH:
        raise ConfigError(f"a region's name is text of 1 to {MAX_NAME_LENGTH} characters")
