"""The types of values that every kind of file has."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from plait import units
from plait.config.parser import Pairs
from plait.errors import ConfigError

T = TypeVar("T")

NO_VALUE = "has no value (the word null needs quotes)"


def quantity(parse: Callable[[str], Any]) -> BeforeValidator:
    def validate(value: Any) -> Any:
        if value is None:
            raise ConfigError(NO_VALUE)
        if isinstance(value, Mapping | list | tuple):
            raise ConfigError("must be a single value")
        return parse(str(value))

    return BeforeValidator(validate)


def word(value: Any) -> Any:
    return value.lower().replace("-", "_").replace(" ", "_") if isinstance(value, str) else value


def _as_written(value: Any) -> Any:
    if not isinstance(value, Pairs):
        return value
    return {value.spellings.get(key, key): inner for key, inner in value.items()}


AnyCase = BeforeValidator(word)
AsWritten = BeforeValidator(_as_written)
"""For a mapping whose keys are the user's own, and so keep their letter case."""
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
# Only one error is shown, and wording one for each item of a long list would take minutes.
Several = Annotated[tuple[T, ...], Field(fail_fast=True), OneOrMore]

Bytes = Annotated[int, quantity(units.parse_size)]
File = Annotated[Path, quantity(Path)]  # pydantic alone refuses a name that is not UTF-8
Number = Annotated[float, quantity(units.parse_number)]
Picoseconds = Annotated[int, quantity(units.parse_picoseconds)]
Rate = Annotated[int, quantity(units.parse_rate)]
Ratio = Annotated[float, quantity(units.parse_ratio)]
Share = Annotated[float, quantity(units.parse_share)]
Whole = Annotated[int, quantity(units.parse_whole)]
