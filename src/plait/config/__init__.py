"""The YAML files that users write, checked by pydantic, with every error on its line."""

from plait.config.document import Document
from plait.config.parser import NULLS, Key, parse
from plait.config.sections import KeyedError, Section, chosen_by, hint
from plait.config.values import (
    AnyCase,
    AsWritten,
    Bytes,
    File,
    Number,
    OneOrMore,
    Picoseconds,
    Rate,
    Ratio,
    Several,
    Share,
    Whole,
    quantity,
)

__all__ = [
    "NULLS",
    "AnyCase",
    "AsWritten",
    "Bytes",
    "Document",
    "File",
    "Key",
    "KeyedError",
    "Number",
    "OneOrMore",
    "Picoseconds",
    "Rate",
    "Ratio",
    "Section",
    "Several",
    "Share",
    "Whole",
    "chosen_by",
    "hint",
    "parse",
    "quantity",
]
