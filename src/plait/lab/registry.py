"""The labs that are up, each in a folder of this user's."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import re
import shutil
import stat
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from plait.errors import ConfigError
from plait.lab.spaces import Spaces

if TYPE_CHECKING:
    from plait.lab.design import Design
    from plait.lab.lab import Lab

_NAME = re.compile(r"\w[\w.-]{0,63}")


def _home() -> Path:
    home = Path(
        os.environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir(), f"plait-labs-{os.geteuid()}"
    )
    with contextlib.suppress(FileNotFoundError):
        found = home.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
            raise ConfigError(f"{home} is not a private folder of yours: set XDG_RUNTIME_DIR")
    return home


def names() -> list[str]:
    return sorted(path.name for path in _home().glob("*"))


@dataclass(frozen=True)
class Entry:
    name: str

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise ConfigError(f"{self.name!r} cannot name a lab: use letters, digits, . and -")

    @classmethod
    def chosen(cls, name: str | None) -> Entry:
        """With no name, the only one."""
        known = names()
        if name in known or (name is None and len(known) == 1):
            return cls(name or known[0])
        if not known:
            raise ConfigError("no lab is up: start one with plait lab up SCENARIO.yaml")
        problem = "several labs are up" if name is None else f"no lab {name!r} is up"
        raise ConfigError(f"{problem}; choose a lab with --name: {', '.join(known)}")

    @property
    def folder(self) -> Path:
        return _home() / self.name

    def bring_up(self, design: Design) -> Lab:
        from plait.lab.lab import Lab

        self.folder.parent.mkdir(mode=0o700, exist_ok=True)
        try:
            self.folder.mkdir()
        except FileExistsError:
            raise ConfigError(
                f"there is a lab {self.name!r} already: give another --name, or run plait lab down"
            ) from None
        try:
            with Lab.building(design) as (lab, lease):
                (self.folder / "scenario.pickle").write_bytes(pickle.dumps(design.experiment))
                for host in range(design.fabric.hosts):
                    if routes := design.routes(host):
                        self.paths_file(host).write_text(routes.to_json(), "utf-8")
                (self.folder / "spaces.json").write_text(json.dumps(asdict(lab.spaces)), "utf-8")
                lease.kept = True
        except BaseException:
            self.take_down()
            raise
        return lab

    def paths_file(self, host: int) -> Path:
        return self.folder / f"host{host}.json"

    def open(self) -> Lab:
        from plait.lab.design import Design
        from plait.lab.lab import Lab

        spaces = self._spaces()
        if not spaces or not spaces.is_alive:
            raise ConfigError(f"lab {self.name!r} has been killed: clear it with plait lab down")
        # Only this user can have written it.
        return Lab(Design(pickle.loads((self.folder / "scenario.pickle").read_bytes())), spaces)

    @property
    def failed_ports(self) -> set[int]:
        """Those that routing has been told of."""
        path = self.folder / "failed.json"
        return set(json.loads(path.read_bytes())) if path.exists() else set()

    def note_failed(self, ports: set[int]) -> None:
        (self.folder / "failed.json").write_text(json.dumps(sorted(ports)), "utf-8")

    def take_down(self) -> None:
        if spaces := self._spaces():
            spaces.destroy()
        shutil.rmtree(self.folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            self.folder.parent.rmdir()

    def _spaces(self) -> Spaces | None:
        try:
            return Spaces(**json.loads((self.folder / "spaces.json").read_bytes()))
        except (OSError, ValueError):  # `up` was killed, and its keeper went with it
            return None
