"""What the targets for YAML files share."""

from pathlib import Path
from unittest import mock

from plait import ConfigError
from plait.fabric import limits
from plait.text import NotCarriedError, carrying, read_text
from tests.fuzz.files import saved

ROOT = Path(__file__).parents[2]
VALUES = """0 -1 1e3 1e99 4096 2147483648 18446744073709551616 0.5 1,024 nan null true [] {} 1ps
100h 1% 100% 1b 8T 1TiB 2:1 1/8 0-3 0-7/2 &a *a <<: !!str --- " ' \\ ~ $ ```""".split()  # noqa: SIM905

# So that whatever is accepted is quick to build.
_SMALL = {
    "MOST_HOSTS": 2048,
    "MOST_LINKS": 20_000,
    "MOST_FLOWS": 20_000,
    "MOST_FAULTS": 200,
    "MOST_RANK_STEPS": 20_000,
    "MOST_LAYER_PASSES": 200,
}


def words(*sections):
    keys = {field.alias or name for each in sections for name, field in each.model_fields.items()}
    return [word.encode() for word in [*VALUES, *(f"{key}: " for key in sorted(keys))]]


def attempt(read, **contents):
    """`read` can name only these files, with ``.yaml``. A refusal of one line is no failure."""
    try:
        texts = {}
        for name, data in contents.items():
            with saved(data) as path:
                texts[f"{name}.yaml"] = read_text(path)
        with carrying(texts), mock.patch.multiple(limits, **_SMALL):
            read()
    except NotCarriedError:
        pass
    except ConfigError as error:
        if "\n" in str(error):
            raise
