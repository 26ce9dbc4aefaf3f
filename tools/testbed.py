"""Two hosts joined by rate-limited planes, for tests and benchmarks. It needs root."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Self

_SCRIPT = Path(__file__).with_name("planes")
_NETWORKS = {"a": 77, "b": 78}


def unavailable() -> str | None:
    """Why the testbed cannot be built here, or None if it can."""
    if os.geteuid() != 0:
        return "network namespaces need root"
    missing = [tool for tool in ("ip", "tc", "nft", "ethtool") if not shutil.which(tool)]
    if missing:
        return f"no {missing[0]}: install iproute2, nftables and ethtool"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "root here may not make network namespaces, as in an unprivileged container"
    return None


class Testbed:
    """Hosts "a" and "b" and the router "mid". Planes count from 1, as their interfaces do."""

    __test__ = False

    def __init__(self, planes: int = 4, mbit: int = 500, mtu: int = 4400) -> None:
        self.planes = planes
        self._shape = (planes, mbit, mtu)
        self._prefix = f"plait{os.getpid()}"

    def __enter__(self) -> Self:
        self.control("up", *self._shape)
        return self

    def __exit__(self, *_: object) -> None:
        self.control("down")

    def control(self, *arguments: object) -> None:
        """Runs ``tools/planes``: ``loss 1``, ``cut 2``, ``mend 2``."""
        environment = os.environ | {"PLANES_PREFIX": self._prefix}
        subprocess.run([_SCRIPT, *map(str, arguments)], env=environment, check=True, timeout=60)

    def on(self, host: str, *command: object) -> list[str]:
        """The command line that runs `command` on a host."""
        return ["ip", "netns", "exec", f"{self._prefix}-{host}", *map(str, command)]

    def run(self, host: str, command: str) -> None:
        subprocess.run(self.on(host, *command.split()), check=True, timeout=60)

    def addresses(self, host: str) -> list[str]:
        return [f"10.{_NETWORKS[host]}.{plane}.2" for plane in range(1, self.planes + 1)]
