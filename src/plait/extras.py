"""The optional parts of an installation, and the command that adds each."""

import shlex
import sys
from dataclasses import dataclass
from importlib.util import find_spec

from plait.errors import ConfigError


class MissingExtraError(ConfigError, ModuleNotFoundError):
    """Bad input to a command, and an ordinary failure to whoever guards an import."""


@dataclass(frozen=True, slots=True)
class Extra:
    name: str
    title: str
    modules: tuple[str, ...]

    def installed(self) -> bool:
        return all(map(find_spec, self.modules))

    def require(self, user: str) -> None:
        """Call before any long work. `user` is what needs the extra, such as ``--report``."""
        if not self.installed():
            raise MissingExtraError(
                f"{user} needs {self.title}, of the extra plait[{self.name}]: {self.command()}"
            )

    def command(self) -> str:
        """It names the extra's packages and this very Python.

        Naming plait would compile it again or, as it is on no index, fetch a stranger's package.
        """
        from importlib import metadata

        try:
            plait = metadata.distribution("plait")
        except metadata.PackageNotFoundError:  # run from a folder of sources
            return shlex.join([*_installer(""), *self.modules])
        marked = (requirement.partition(";") for requirement in plait.requires or ())
        packages = [package.strip() for package, _, marker in marked if self.name in marker]
        return shlex.join([*_installer(plait.read_text("INSTALLER") or ""), *packages])


def _installer(used: str) -> list[str]:
    if used.strip() == "uv":
        return ["uv", "pip", "install", "--python", sys.executable]
    if find_spec("pip"):
        return [sys.executable, "-m", "pip", "install"]
    return ["pip", "--python", sys.executable, "install"]


CLUSTER = Extra("cluster", "Dask", ("dask", "distributed"))
REPORT = Extra("report", "Plotly and Jinja2", ("jinja2", "plotly"))
TORCH = Extra("torch", "PyTorch", ("torch",))
EXTRAS = (CLUSTER, REPORT, TORCH)
