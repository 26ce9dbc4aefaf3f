"""Mappings with known keys, and the wording of what is wrong with one."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from plait import units
from plait.config.parser import Key, lacks_space, shown
from plait.config.values import NO_VALUE, word
from plait.errors import ConfigError
from plait.text import suggest

_WANTED = {
    "model_type": "must be a mapping of keys to values",
    "dict_type": "must be a mapping of keys to values",
    "float_parsing": "must be a number",
    "bool_parsing": "must be true or false",
    "tuple_type": "must be a list",
}


class KeyedError(ConfigError):
    """Lets a section's validator blame one of its keys."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


class Section(BaseModel):
    """A mapping with known keys. One with no value counts as absent."""

    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True)
    FORMAT: ClassVar[str] = "file"
    """What a whole file of this kind is called."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        is_required = _keys(cls)
        for key, value in data.items():
            if key not in is_required:
                advice = lacks_space(str(key)) or hint(str(key), is_required)
                raise KeyedError(key, f"unknown key{advice}")
            if value is None and is_required[key]:
                raise KeyedError(key, f"this key is required, and {NO_VALUE}")
        return {key: value for key, value in data.items() if value is not None}

    def given(self, *leave_out: str) -> dict[str, Any]:
        """The fields that the user set."""
        names = self.model_fields_set.difference(leave_out)
        return {name: value for name, value in self if name in names}


@functools.cache
def _keys(section: type[Section]) -> dict[str, bool]:
    return {f.alias or name: f.is_required() for name, f in section.model_fields.items()}


def hint(word: str, choices: Collection[str]) -> str:
    """To end a message with: the nearest choice, or else all of them."""
    return suggest(word, choices) or f"; choose from {', '.join(map(shown, choices))}"


def chosen_by(key: str, sections: Mapping[str, type[Section]]) -> Callable[[Any], Section]:
    """Validates a mapping as the section that its `key` names."""

    def validate(data: Any) -> Section:
        if not isinstance(data, Mapping) or data.get(key) is None:
            for written in data if isinstance(data, Mapping) else ():
                if written != key and (near := suggest(str(written), [key])):
                    raise KeyedError(written, f"unknown key{near}")
            raise ConfigError(f"needs the key {key!r}, one of {', '.join(sections)}")
        name = word(str(data[key]))
        if name not in sections:
            raise KeyedError(key, f"{data[key]!r:.60} is unknown{hint(name, sections)}")
        return sections[name].model_validate({**data, key: name})

    return validate


def explain(errors: ValidationError) -> tuple[tuple[Key, ...], str]:
    """The keys and the cause of the first."""
    error = errors.errors()[0]
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    keys = tuple(key for key in error["loc"] if key != "[key]")
    if kind == "value_error":
        cause = context["error"]
        return (*keys, cause.key) if isinstance(cause, KeyedError) else keys, str(cause)
    if kind == "missing":
        return keys, "this key is required" if isinstance(keys[-1], str) else "has too few values"
    if kind == "too_short":
        return keys, f"must have at least {context['min_length']}, not {context['actual_length']}"
    if kind == "too_long":
        return keys, f"must have at most {context['max_length']}, not {context['actual_length']}"
    if value is None:
        return keys, NO_VALUE
    if kind == "float_parsing" and "," in value:
        return keys, str(units.ambiguous_separator(value))
    wanted = _WANTED.get(kind, error["msg"].replace("Input should", "must"))
    found = "a mapping" if isinstance(value, Mapping) else f"{value!r:.60}"
    return keys, f"{wanted}, not {'a list' if isinstance(value, list) else found}"
