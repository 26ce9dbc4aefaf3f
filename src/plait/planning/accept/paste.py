"""From a file as it was saved or pasted, to what each host printed."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from plait.planning.accept.documents import Document, find_documents
from plait.planning.accept.runs import Data
from plait.text import PROMPT


def pattern(source: str) -> re.Pattern[str]:
    """For any letter case. Lines may be long, so its time must not grow faster than they do."""
    return re.compile(source, re.IGNORECASE | re.ASCII)


# Quoting, and the time as kubectl, CI logs and iperf3 --timestamps put it.
_MARGIN = pattern(
    r"(?:> ?)*+(?:\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.]*(?:Z|[+-][\d:]+)?\]?(?: |$)"
    r"|\w{3} \w{3} [ \d]?\d \d\d:\d\d:\d\d \d{4}(?: |$))?"
)
RANK_TAG = pattern(r"\[[\w@.-]+,(\d+)\] ?<std(?:out|err)>:")  # Open MPI's
_RANK = pattern(rf"{RANK_TAG.pattern}|\[(\d+)\] | *(\d+):(?: |$)")  # and MPICH's, and srun's
_NAME = r"[a-z0-9][a-z0-9.-]*"
_TITLES = "iperf3|rccl-tests|gid|interface|sysname|chassisid|portid|portdescr"
# As pdsh and clush put it. Unlike most titles of fields, a host has a digit or is in lower case.
_HOST = pattern(
    rf"(?!(?:{_TITLES}):)(?=[\w.-]*\d|(?-i:[a-z.-]+):)({_NAME}):(?: |$)"
    r"(?!\s*\d+$|Test +\w+ +failure)"
)
_SSH = pattern(rf"\bssh (?:-(?-i:[ilopFJ]) ?\S+ |-\w+ ){{0,20}}+(?:[\w.-]+@)?({_NAME}) ")
_UNREACHED = pattern(rf"(?:pdsh@\S+|clush): +({_NAME}): +(.+)")
_CURLY_QUOTES = pattern("[\u201c\u201d]")
_RULE = pattern(r"-{15,16}")  # around the name of a host, from dshbak and clush -b

# Every rank's output is given its command, whose middle may list every host.
_ENDS_OF_A_COMMAND = 1000


class Line(NamedTuple):
    number: int
    text: str
    """With one space between words, and none at either end."""
    spaced: str = ""
    """With the spaces and tabs between words as they were."""
    is_command: bool = False


@dataclass
class Stream:
    """The lines of one host or rank, in order."""

    host: str | None
    lines: list[Line] = field(default_factory=list)

    @cached_property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    @cached_property
    def documents(self) -> list[Document]:
        numbers = (line.number for line in self.lines)
        return list(find_documents(self.text, list(zip(numbers, self._starts, strict=False))))

    def objects(self, *keys: str) -> Iterator[tuple[int, Data]]:
        """The JSON objects that have all these keys, each with its line."""
        for line, value, _ in self.documents:
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, dict) and all(key in each for key in keys):
                    yield line, each

    def line_at(self, place: int) -> Line:
        """The line that has this place in `text`."""
        return self.lines[bisect_right(self._starts, place) - 1]

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((len(line.text) + 1 for line in self.lines), initial=0))


class Paste:
    def __init__(self, numbered: Iterable[tuple[int, str]]) -> None:
        self.unreached: dict[str, str] = {}
        """The hosts on which pdsh or clush could not run its command, and why."""
        self._streams: dict[tuple[str | None, str | None], Stream] = {}
        self._host: str | None = None
        self._command: Line | None = None
        lines = [(number, text) for number, line in numbered if (text := line.rstrip())]
        indent = min((len(text) - len(text.lstrip()) for _, text in lines), default=0)
        rules = [bool(_RULE.fullmatch(text, indent)) for _, text in lines]
        for index, (number, text) in enumerate(lines):
            if 0 < index < len(lines) - 1 and rules[index - 1] and rules[index + 1]:
                self._host = text.split()[0]
            else:
                self._add(number, text[indent:])

    @property
    def streams(self) -> list[Stream]:
        return list(self._streams.values())

    def _add(self, number: int, written: str) -> None:
        written = _CURLY_QUOTES.sub('"', written)
        text = written.replace("\t", " ")
        if margin := _MARGIN.match(text):
            text = text[margin.end() :]
        if unreached := _UNREACHED.match(text):
            self.unreached.setdefault(unreached[1], unreached[2])
            return
        host = rank = None
        if tag := _RANK.match(text):
            rank, text = tag[tag.lastindex or 0], text[tag.end() :]
        elif tag := _HOST.match(text):
            host, text = tag[1], text[tag.end() :]
        if prompt := PROMPT.match(text):
            text = text[prompt.end() :]
        spaced = written[len(written) - len(text) :].strip()
        line = Line(number, " ".join(text.split()), spaced, bool(prompt))
        if prompt and not tag:
            remote = _SSH.search(line.text)
            self._host = remote[1] if remote else prompt[1] or self._host
            self._command = Line(number, _shortened(line.text), is_command=True)
        elif line.text:
            key = (host, rank) if tag else (self._host, None)
            if not (stream := self._streams.get(key)):
                stream = self._streams[key] = Stream(key[0])
            last = stream.lines[-1].number if stream.lines else 0
            if self._command and self._command.number > last:  # all hosts' output follows from it
                stream.lines.append(self._command)
            stream.lines.append(line)


def _shortened(command: str) -> str:
    if len(command) <= 2 * _ENDS_OF_A_COMMAND:
        return command
    return command[:_ENDS_OF_A_COMMAND] + command[-_ENDS_OF_A_COMMAND:]
