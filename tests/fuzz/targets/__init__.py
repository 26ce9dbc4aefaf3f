"""What the fuzzer feeds. Each module is one target.

`seeds()` yields valid inputs. `run(data)` gives bytes to one reader, and raises only for a bug.
`WORDS`, if there, is a dictionary for the fuzzer.
"""

import pkgutil
from importlib import import_module
from pathlib import Path

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]


def load(name):
    return import_module(f"{__name__}.{name}")


def cases(name):
    """The folder for inputs that once failed."""
    return Path(__file__).parents[1] / "cases" / name
