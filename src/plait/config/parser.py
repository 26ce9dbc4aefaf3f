"""From YAML to lists, mappings and text that know their lines.

Scalars stay text until a model says what they are, so YAML's own guesses (``no`` is false, ``2:1``
is 121, ``010`` is 8) are never made. Keys come in lower case.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from plait.errors import ConfigError
from plait.text import limits, unframed

Key = str | int

# libyaml's is some forty times as fast, and is in PyYAML's wheels.
_Events = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
NULLS = ("", "~", "null")
_CHARACTERS_PER_VALUE = 64  # a longer text counts as several
_TAB_WIDTHS = (2, 4, 8)
_TABBED_MARGIN = re.compile(r"^[ -]*\t[ \t-]*", re.MULTILINE)
_NO_SPACE = "a key needs a space after its colon, and a value with ': ' in it needs quotes"
_BACKSLASH = "text with a backslash needs single quotes"
_FIXES = {
    "mapping values are not allowed": _NO_SPACE,
    "could not find expected ':'": _NO_SPACE,
    "did not find expected key": "check its indentation",
    "hexdecimal number": _BACKSLASH,
    "unknown escape character": _BACKSLASH,
    "maximum nesting depth": f"it is nested more than {limits.DEEPEST} deep",
}


class Items(list[Any]):
    __slots__ = ("lines",)
    lines: dict[Key, int]


class Pairs(dict[str, Any]):
    __slots__ = ("lines", "spellings")
    lines: dict[Key, int]
    spellings: dict[str, str]
    """Of the keys that were not written in lower case."""


class _ExcessError(ConfigError):
    """The text is beyond a limit, however it is read."""


class _Anchor(NamedTuple):
    value: Any
    values: int
    height: int


def parse(text: str, name: str) -> Any:
    """Errors start with `name` and a line."""
    text = unframed(text)
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        raise ConfigError(f"{name}:{_line(text, control)}: YAML allows no control characters")
    if not (tab := _TABBED_MARGIN.search(text)):
        return _Builder(text, name).build()

    # YAML forbids tabs there, as their width is unknown. Mostly it makes no difference.
    readings, errors = [], []
    for width in _TAB_WIDTHS:
        try:
            readings.append(_Builder(_expanded(text, width), name).build())
        except _ExcessError:
            raise
        except ConfigError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    if any(reading != readings[0] for reading in readings[1:]):
        raise ConfigError(
            f"{name}:{_line(text, tab)}: is ambiguous, as what belongs to what depends on the "
            "width of a tab: indent with spaces"
        )
    return readings[0]


def shown(key: Key, longest: int = 60) -> str:
    """For a message of one line."""
    return (str(key) if str(key).isprintable() else repr(key))[:longest]


def lacks_space(text: str) -> str:
    """To end a message with, if this looks like a key and its value that have run together."""
    return "; a key needs a space after its colon" if re.match(r"\w\w+:[^\s/]", text) else ""


def _line(text: str, found: re.Match[str]) -> int:
    return text.count("\n", 0, found.start()) + 1


def _expanded(text: str, tab_width: int) -> str:
    return _TABBED_MARGIN.sub(lambda margin: margin[0].expandtabs(tab_width), text)


class _Builder:
    """Works from the parser's events, so that no tag is run and no alias grows unbounded."""

    def __init__(self, text: str, name: str) -> None:
        self._name, self._last_line = name, text.rstrip().count("\n") + 1
        self._next = _Events(text).get_event
        self._anchors: dict[str, _Anchor] = {}
        self._values = self._deepest = 0
        self._scalar: Any = None  # the latest

    def build(self) -> Any:
        document = None
        try:
            while event := self._next():
                if isinstance(event, yaml.NodeEvent) and (value := self._node(event, 0)):
                    if document:
                        raise self._error(event, "a second document starts here: keep to one")
                    document = value
        except yaml.MarkedYAMLError as error:
            raise self._explained(error) from None
        return document

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise self._error(event, f"{shown(event.tag)} is a YAML tag: put text in quotes")
        if not event.anchor:
            return self._value(event, depth)
        values, deepest, self._deepest = self._values, self._deepest, depth
        value = self._value(event, depth)
        self._anchors[event.anchor] = _Anchor(value, self._values - values, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            self._count(event, 1 + len(event.value) // _CHARACTERS_PER_VALUE, depth)
            if event.style or event.tag:
                return event.value
            if event.value.startswith("0") and re.match(r"0\d\d(?!\d)", event.value):
                self._refuse_grouped(self._scalar, event)
            self._scalar = event
            return None if event.value.lower() in NULLS else event.value
        self._count(event, 1, depth + 1)
        is_list = isinstance(event, yaml.SequenceStartEvent)
        return self._list(depth + 1) if is_list else self._mapping(depth + 1)

    def _alias(self, event: Any, depth: int) -> Any:
        if not (anchor := self._anchors.get(event.anchor)):
            raise self._error(event, f"*{shown(event.anchor)} names no anchor that ends before it")
        self._count(event, anchor.values, depth + anchor.height)
        return anchor.value

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        if self._values > limits.MOST_VALUES:
            what = "aliases expand to" if isinstance(event, yaml.AliasEvent) else "the file has"
            cause = f"{what} more than the limit of {limits.MOST_VALUES:,} values"
            cause += ": many flows or links go in a traffic or topology file"
            raise self._error(event, cause, _ExcessError)
        if depth > self._deepest:
            self._deepest = depth
            if depth > limits.DEEPEST:
                raise self._error(event, f"nested more than {limits.DEEPEST} deep", _ExcessError)

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := self._next(), yaml.CollectionEndEvent):
            yield event

    def _list(self, depth: int) -> Items:
        items = Items()
        items.lines = {}
        for event in self._children():
            items.lines[len(items)] = event.start_mark.line + 1
            items.append(self._node(event, depth))
        return items

    def _mapping(self, depth: int) -> Pairs:
        pairs = Pairs()
        pairs.lines, pairs.spellings = {}, {}
        for event in self._children():
            before = self._scalar
            written = self._node(event, depth)
            if isinstance(event, yaml.ScalarEvent):
                written = event.value  # null is a word like any other here
            if not (written and isinstance(written, str)):
                raise self._error(event, "a key must be a word")
            if (key := written.lower()) in pairs:
                cause = f"{shown(written)}: already given on line {pairs.lines[key]}"
                differs = written != pairs.spellings.get(key, key)
                raise self._error(event, cause + differs * ", and letter case makes no difference")
            pairs[key] = self._node(self._next(), depth)
            pairs.lines[key] = event.start_mark.line + 1
            if key != written:
                pairs.spellings[key] = written
            if pairs[key] is None and key[0].isdecimal() and isinstance(event, yaml.ScalarEvent):
                self._refuse_grouped(before, event)
        if "<<" in pairs:
            self._merge(pairs)
        return pairs

    def _merge(self, pairs: Pairs) -> None:
        others = pairs.pop("<<")
        for other in others if isinstance(others, list) else [others]:
            if not isinstance(other, Pairs):
                raise ConfigError(f"{self._name}:{pairs.lines['<<']}: << can merge only mappings")
            for key in other:
                if key not in pairs:
                    pairs[key], pairs.lines[key] = other[key], other.lines[key]
            pairs.spellings = other.spellings | pairs.spellings

    def _refuse_grouped(self, before: Any, event: Any) -> None:
        """To YAML, ``{size: 1,500}`` has a key 500, and ``[1,024]`` has two items."""
        touch = before and before.end_mark.index + 1 == event.start_mark.index
        if touch and before.value[-1:].isdecimal() and before.end_mark.line == event.end_mark.line:
            raise self._error(
                event,
                f"{before.value + ',' + event.value!r:.60} is ambiguous, as a comma inside "
                "brackets ends a value: write a number without it, or a list as [1, 2]",
            )

    def _error(self, event: Any, cause: str, kind: type[ConfigError] = ConfigError) -> ConfigError:
        return kind(f"{self._name}:{event.start_mark.line + 1}: {cause}")

    def _explained(self, error: Any) -> ConfigError:
        line = min(error.problem_mark.line + 1, self._last_line)
        cause = error.problem
        if error.context_mark and error.context_mark.line + 1 < line:
            cause += f" ({error.context} from line {error.context_mark.line + 1})"
        cause += "".join(f": {fix}" for sign, fix in _FIXES.items() if sign in cause)
        return ConfigError(f"{self._name}:{line}: not valid YAML: {cause}")
