"""Chooses requirements, puts their checks in a safe order, and gives each a verdict."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from plait.conform import metaroce, mrc
from plait.conform.description import FEATURES
from plait.conform.device import CONTROLS, Device
from plait.conform.requirements import (
    MissError,
    Requirement,
    TooSlowError,
    UntestedError,
    ViolationError,
)
from plait.conform.tester import Tester
from plait.errors import ConfigError, PeerLostError
from plait.text import suggest

PASS, FAIL, NOT_TESTED = "pass", "fail", "not tested"
CHECKLISTS = {"mrc": mrc.REQUIREMENTS, "metaroce": metaroce.REQUIREMENTS}
_ATTEMPTS = 3


class Result(NamedTuple):
    protocol: str
    requirement: Requirement
    verdict: str
    reason: str | None = None
    expected: str | None = None
    came: str | None = None


def choose(protocols: Iterable[str], patterns: Sequence[str]) -> dict[str, list[Requirement]]:
    """A pattern is a name, with wildcards or without, or the number of a section."""
    chosen = {protocol: CHECKLISTS[protocol] for protocol in protocols}
    known = [requirement for checklist in chosen.values() for requirement in checklist]
    for pattern in patterns:
        if not any(_matches(requirement, pattern) for requirement in known):
            near = suggest(pattern, [requirement.name for requirement in known])
            raise ConfigError(f"no requirement matches {pattern!r}{near or '; see --list'}")
    return {
        protocol: [r for r in checklist if any(_matches(r, each) for each in patterns or "*")]
        for protocol, checklist in chosen.items()
    }


def _matches(requirement: Requirement, pattern: str) -> bool:
    pattern = pattern.lower().replace("_", "-").removeprefix("§")
    in_section = f"{requirement.section}.".startswith(f"{pattern}.")
    return in_section or fnmatchcase(requirement.name, pattern)


def skip(protocol: str, requirements: Iterable[Requirement]) -> list[Result]:
    return [Result(protocol, each, NOT_TESTED, each.obstacle or None) for each in requirements]


class Run:
    def __init__(self, device: Device) -> None:
        self._device, self._protocol = device, device.description.protocol
        self._resets = "reset" in device.controls
        self._spent = ""  # why the queue pair is of no further use
        self._start()

    @property
    def packets(self) -> int:
        return self._device.link.packets

    def judge(self, requirements: Sequence[Requirement]) -> list[Result]:
        """The results are in the order given."""
        self._greet()
        order = sorted(requirements, key=lambda requirement: requirement.breaks)
        results = {requirement.name: self._judge(requirement) for requirement in order}
        return [results[requirement.name] for requirement in requirements]

    def _start(self) -> None:
        if self._resets:
            self._device.reset()
        kind = mrc.MrcTester if self._protocol == "mrc" else metaroce.MetaRoceTester
        self._tester: Tester[Any] = kind(self._device)
        self._tester.begin()

    def _greet(self) -> None:
        """A wrong address or number would fail every check, each after a long wait."""
        try:
            self._tester.greet()
        except ViolationError as error:
            description = self._device.description
            address, port = description.socket_of(description.device)
            raise PeerLostError(
                f"the device at {address} port {port} did not take a first write ({error}): "
                "check the addresses, queue pairs, region and first sequence numbers"
            ) from None

    def _judge(self, requirement: Requirement) -> Result:
        lacking = filter(None, map(self._lack, requirement.needs))
        try:
            if reason := requirement.obstacle or next(lacking, self._spent):
                raise UntestedError(reason)
            self._persist(requirement)
        except UntestedError as reason:
            return Result(self._protocol, requirement, NOT_TESTED, str(reason))
        except ViolationError as error:
            return Result(self._protocol, requirement, FAIL, None, error.expected, error.came)
        return Result(self._protocol, requirement, PASS)

    def _lack(self, need: str) -> str | None:
        description = self._device.description
        if need in CONTROLS:
            return None if need in self._device.controls else f"needs the {need} command"
        if need in FEATURES[self._protocol]:
            return f"the device lacks {need}" if need in description.lacks else None
        if need == "tags":
            return None if len(description.tags) > 1 else "needs two tags"
        given = dict(description) | dict(description.region)
        return f"needs {need} in the device file" if given[need] is None else None

    def _persist(self, requirement: Requirement) -> None:
        """Tries again after what a loss or a busy host could explain."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return self._attempt(requirement)
            except (MissError, TooSlowError):
                if self._spent:
                    raise
        return self._attempt(requirement)

    def _attempt(self, requirement: Requirement) -> None:
        assert requirement.check
        if self._resets:
            self._start()
            return requirement.check(self._tester)
        self._tester.begin()
        try:
            return requirement.check(self._tester)
        finally:
            if requirement.breaks or not self._recover():
                self._spent = f"needs the reset command, after {requirement.name}"

    def _recover(self) -> bool:
        try:
            self._tester.settle()
        except ViolationError:
            return False
        return True
