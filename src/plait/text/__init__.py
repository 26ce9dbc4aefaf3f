"""Text as people save it. Every file that plait reads as text is decoded here."""

from plait.text.pasting import PROMPT, unframed
from plait.text.reading import (
    NotCarriedError,
    StrPath,
    as_typed,
    carried,
    carrying,
    numbered_lines,
    on_disk,
    read_text,
)
from plait.text.spelling import suggest
from plait.text.stored import check_version, read_json

__all__ = [
    "PROMPT",
    "NotCarriedError",
    "StrPath",
    "as_typed",
    "carried",
    "carrying",
    "check_version",
    "numbered_lines",
    "on_disk",
    "read_json",
    "read_text",
    "suggest",
    "unframed",
]
