"""Requirements, and the ways in which the check of one can end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

MUST, SHOULD = "MUST", "SHOULD"

Check = TypeVar("Check", bound=Callable[[Any], None])


class ViolationError(Exception):
    def __init__(self, expected: str, came: str) -> None:
        super().__init__(f"expected {expected}; came {came}")
        self.expected, self.came = expected, came


class MissError(ViolationError):
    """A packet is absent or untimely. A loss or a busy host could explain it, once."""


class UntestedError(Exception):
    """The message says why there is no verdict."""


class TooSlowError(UntestedError):
    """The device's timer may have fired before the tester had acted."""


@dataclass(frozen=True)
class Requirement:
    name: str
    section: str
    level: str
    text: str
    check: Callable[[Any], None] | None = None
    needs: tuple[str, ...] = ()  # controls, features and optional keys of the device file
    breaks: bool = False  # whether the check leaves the queue pair unusable
    obstacle: str = ""  # why there is no check


class Checklist(list[Requirement]):
    def __call__(
        self, section: str, level: str, needs: str = "", *, breaks: bool = False
    ) -> Callable[[Check], Check]:
        """Adds a check. Its name and its docstring are those of the requirement."""

        def add(check: Check) -> Check:
            name, text = check.__name__.replace("_", "-"), (check.__doc__ or "").rstrip(".")
            self.append(Requirement(name, section, level, text, check, (*needs.split(),), breaks))
            return check

        return add

    def out_of_reach(self, obstacle: str, rows: str) -> None:
        """A requirement on each line: its name, its section, its level, and what it asks."""
        for row in rows.strip().splitlines():
            name, section, level, text = row.split(maxsplit=3)
            self.append(Requirement(name, section, level, text, obstacle=obstacle))


def expect_equal(what: str, came: object, expected: object) -> None:
    if came != expected:
        raise ViolationError(f"{what} {expected}", f"{what} {came}")
