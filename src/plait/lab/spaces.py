"""A lab's namespaces, and the running of programs in them.

They have no names, and nothing is mounted, so the host is never touched.
"""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import select
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from plait.children import give_orders, python_child
from plait.errors import ConfigError, SetupError

MARK = "PLAIT_LAB"
"""Is in the environment of every process of a lab."""

_PACKAGES = {"ip": "iproute2", "tc": "iproute2", "nft": "nftables", "nsenter": "util-linux"}
_PATIENCE = 60


def tool(name: str) -> str:
    """An ordinary user's path often lacks them."""
    search = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
    if not (path := shutil.which(name, path=search)):
        raise ConfigError(f"the lab needs {name}: on Debian, apt install {_PACKAGES[name]}")
    return path


@dataclass(frozen=True)
class Spaces:
    mark: str = field(repr=False)
    """It is the lab's token too."""
    keeper: int
    as_user: bool
    descriptors: Sequence[int]
    """The keeper's, for each namespace."""

    @property
    def is_alive(self) -> bool:
        try:
            return psutil.Process(self.keeper).environ().get(MARK) == self.mark
        except psutil.Error:
            return False

    def path(self, space: int) -> str:
        return f"/proc/{self.keeper}/fd/{self.descriptors[space]}"

    def entering(self, space: int) -> list[str]:
        """Goes before a command."""
        user = [f"--user=/proc/{self.keeper}/ns/user", "--preserve-credentials"] * self.as_user
        return [tool("nsenter"), *user, f"--net={self.path(space)}", "--"]

    def run(self, space: int, name: str, *arguments: str, script: str = "") -> str:
        try:
            done = subprocess.run(
                [*self.entering(space), tool(name), *arguments],
                input=script,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_PATIENCE,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise SetupError(f"{name} did not finish within {_PATIENCE} s") from None
        if done.returncode and name == "nft" and self.as_user and "not permitted" in done.stderr:
            raise ConfigError(
                "this kernel lets only root rewrite packets, as SRv6, ECN and trimming do: "
                "run as root, or set switches to {routing: ecmp, ecn: off, trimming: off}"
            )
        if done.returncode:
            said = " ".join(" ".join(done.stderr.splitlines()[:2]).split())
            raise SetupError(f"{name} failed in the lab: {said:.300}")
        return done.stdout

    def batch(self, space: int, name: str, lines: Sequence[str]) -> None:
        if lines:
            flag = "-f" if name == "nft" else "-batch"
            self.run(space, name, flag, "-", script="\n".join(lines) + "\n")

    def destroy(self) -> None:
        """Ends the keeper, and whatever else was started in the lab."""
        inodes = set()
        if self.is_alive:  # or the numbers might be another's by now
            with contextlib.suppress(OSError):
                inodes = {Path(self.path(n)).stat().st_ino for n in range(len(self.descriptors))}
        deadline = time.monotonic() + _PATIENCE
        # A program may have been forking, and on a busy machine it takes a while to die.
        while members := [each for each in psutil.process_iter() if self._holds(each, inodes)]:
            if time.monotonic() > deadline:
                raise SetupError(f"process {members[0].pid} of the lab would not end")
            for each in members:
                with contextlib.suppress(psutil.Error):
                    each.kill()
            psutil.wait_procs(members, timeout=0.1)
            inodes = set()

    def _holds(self, process: psutil.Process, inodes: set[int]) -> bool:
        try:
            return process.pid != os.getpid() and (
                process.environ().get(MARK) == self.mark
                or Path(f"/proc/{process.pid}/ns/net").stat().st_ino in inodes
            )
        except (psutil.Error, OSError):
            return False


@dataclass
class Lease:
    spaces: Spaces
    kept: bool = False
    """Set it to have the namespaces outlive this process."""


@contextlib.contextmanager
def making(sysctls: Sequence[Mapping[str, int]]) -> Iterator[Lease]:
    """A namespace for each entry. If this process is killed meanwhile, they go by themselves."""
    for name in _PACKAGES:
        tool(name)
    mark = secrets.token_hex(16)
    keeper = python_child("plait.lab.keeper", "the lab", {MARK: mark}, stderr=subprocess.DEVNULL)
    assert keeper.stdin
    assert keeper.stdout
    lease = None
    try:
        give_orders(keeper, sysctls)
        answered = select.select([keeper.stdout], [], [], _PATIENCE)[0] and keeper.stdout.readline()
        answer = json.loads(answered or '{"error": "no answer"}')
        if "error" in answer:
            raise ConfigError(
                f"cannot make network namespaces ({answer['error']}): run as root, outside an "
                "unprivileged container, or allow user namespaces, as by sysctl "
                "kernel.apparmor_restrict_unprivileged_userns=0 or user.max_user_namespaces=1000"
            )
        yield (lease := Lease(Spaces(mark, keeper.pid, **answer)))
    finally:
        if lease and lease.kept:
            give_orders(keeper, "stay")
            keeper.returncode = 0  # nobody is to wait for it
        else:
            keeper.kill()
            keeper.wait()
        keeper.stdin.close()
        keeper.stdout.close()
