"""A file's data: overriding it, checking it, and saying where each part of it was written."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import ValidationError

from plait.config.parser import Items, Key, Pairs, lacks_space, parse, shown
from plait.config.sections import KeyedError, Section, explain
from plait.errors import ConfigError
from plait.text import NotCarriedError, StrPath, carried, check_version, limits, on_disk, read_text

S = TypeVar("S", bound=Section)


@dataclass(frozen=True)
class Document:
    """Plain data, and where each part of it was written."""

    data: Mapping[str, Any]
    file: Path | None = None
    overridden: tuple[tuple[Key, ...], ...] = ()

    @classmethod
    def read(cls, path: StrPath) -> Self:
        data = parse(read_text(Path(path), largest=limits.LARGEST_YAML), str(Path(path)))
        if not isinstance(data, Mapping):
            raise ConfigError(f"{path}:1: expected lines of the form 'key: value'")
        return cls(data, Path(path))

    def override(self, name: str, value: Any) -> Self:
        """`name` is a key, or a path to one, as ``faults.0.at``."""
        try:
            parts = name.lower().split(".", limits.DEEPEST)
            keys = tuple(int(part) if part.isdecimal() else part for part in parts)
            data = _with_value(self.data, keys, value)
        except (LookupError, TypeError, ValueError):
            raise ConfigError(f"{shown(name)}: there is no such place to override") from None
        return replace(self, data=data, overridden=(*self.overridden, keys))

    def validate(self, section: type[S], *, version: int) -> S:
        """`version` is the newest that `section` describes."""
        data = dict(self.data)
        with self.at("version"):
            check_version(data.pop("version", None), version, section.FORMAT)
        return self.validate_part(section, data)

    def validate_part(self, section: type[S], data: Mapping[str, Any], *keys: Key) -> S:
        """`data` stands for what is at these keys."""
        try:
            return section.model_validate(data)
        except ValidationError as errors:
            below, cause = explain(errors)
            raise ConfigError(f"{self.where(*keys, *below)}: {cause}") from None

    def where(self, *keys: Key) -> str:
        """``file:line: key`` for what a file says, and the path of keys for anything else."""
        walked, line = self._locate(keys)
        if line is None:
            return ".".join(map(shown, walked)) or "the top level"
        names = [shown(key) for key in walked if isinstance(key, str)]
        return ": ".join([f"{self.file}:{line}", *names[-1:]])

    @contextlib.contextmanager
    def at(self, *keys: Key) -> Iterator[None]:
        """Blames these keys for any `ConfigError` inside."""
        try:
            yield
        except ConfigError as error:
            below = [error.key] if isinstance(error, KeyedError) else []
            raise ConfigError(f"{self.where(*keys, *below)}: {error}") from None

    def path(self, written: StrPath, *keys: Key) -> Path:
        """The file named at these keys, relative to the document unless an override named it."""
        _, line = self._locate(keys)
        folder = self.file.parent if self.file and line else Path()
        if (texts := carried.get()) is not None:
            # Only the machine that has the files can say where ~ is.
            path = Path(written) if os.fspath(written).startswith("~") else folder / written
            if str(path) not in texts:
                raise NotCarriedError(str(path), self.where(*keys))
            return path
        # Path's own methods raise on an unknown user and on a name that is too long.
        with contextlib.suppress(ValueError):  # no file can have such a name
            path = on_disk(folder / os.path.expanduser(written))  # noqa: PTH111
            if os.path.exists(path):  # noqa: PTH110
                return path
        name = shown(str(written), 200)
        raise ConfigError(
            f"{self.where(*keys)}: there is no file {folder / name}{lacks_space(name)}"
        )

    def _locate(self, keys: tuple[Key, ...]) -> tuple[tuple[Key, ...], int | None]:
        """The keys as the user wrote them, and their line unless they did not come from a file."""
        data: Any = self.data
        walked: tuple[Key, ...] = ()
        line = 1
        for key in keys:
            if isinstance(key, int) and not isinstance(data, list | tuple):
                continue  # a single value that stands for a list of one
            if isinstance(data, str):
                break  # or for a mapping
            walked += (key,)
            found = key.lower() if isinstance(key, str) and isinstance(data, Pairs) else key
            line = getattr(data, "lines", {}).get(found, line)
            try:
                data = data[found]
            except (LookupError, TypeError):
                data = None
        overridden = any(walked[: len(each)] == each for each in self.overridden)
        return walked, None if overridden or self.file is None else line


def _with_value(data: Any, keys: tuple[Key, ...], value: Any) -> Any:
    if not keys:
        return value
    changed: Any
    if isinstance(data, list | tuple):
        changed = Items(data)
        inner = changed[keys[0]]
    elif isinstance(data, Mapping | None) and isinstance(keys[0], str):
        changed = Pairs(data or {})
        changed.spellings = getattr(data, "spellings", {})
        inner = changed.get(keys[0])
    else:
        raise TypeError
    changed.lines = getattr(data, "lines", {})
    changed[keys[0]] = _with_value(inner, keys[1:], value)
    return changed
