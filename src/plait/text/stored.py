"""JSON files, and the version that each of plait's own formats carries."""

import json
import re
from typing import Any

from plait.errors import ConfigError
from plait.text import limits
from plait.text.pasting import unframed
from plait.text.reading import StrPath, read_text


def check_version(written: object, newest: int, format: str) -> None:
    """None is version 1. Call it before anything else is checked: a newer file has newer keys."""
    whole = re.fullmatch(r"0*([1-9]\d{0,8})(?:\.0)?", str(written))
    if written is not None and not (whole and int(whole[1]) <= newest):
        shown = " ".join(str(written)[:40].split())
        raise ConfigError(
            f"this plait reads up to version {newest}, not {shown}, of the {format} format"
        )


def read_json(path: StrPath, *, any_case: bool = False, largest: int | None = None) -> Any:
    """With `any_case`, keys come in lower case."""

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        items: dict[str, Any] = {}
        for written, value in pairs:
            if (key := written.lower() if any_case else written) in items:
                raise ConfigError(f"{path}: the key {written!r:.60} is given twice")
            items[key] = value
        return items

    text = unframed(read_text(path, largest=largest or limits.LARGEST_JSON))
    try:
        return json.loads(text, object_pairs_hook=mapping)
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}:{error.lineno}: not JSON: {error.msg}") from None
    except RecursionError:
        raise ConfigError(f"{path}: is nested more than {limits.DEEPEST} deep") from None
    except ConfigError:
        raise
    except ValueError:
        raise ConfigError(f"{path}: has a number of thousands of digits") from None
