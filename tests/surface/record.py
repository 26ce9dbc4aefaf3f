"""The record of the public surface, and what it means to break it.

A surface has sections, a section has entries, and an entry has a name and some traits. The words of
a name run from the whole to the part: ``plait.Endpoint.connect timeout``. Every trait is a promise
to the user, but for `REQUIRED`, which is a demand on them.
"""

from pathlib import Path

FILE = Path(__file__).with_name("surface.txt")
COMMAND = "./run python -m tests.surface"
REQUIRED = "required"

_PREFACE = f"""\
# The public surface of plait. All that is listed stays working in every later version.
# All else may change, and so may plait.experimental.
# `{COMMAND}` adds what is new. Nothing is ever taken out.
"""


def traits(*always, **maybe):
    """Each keyword that is true is a trait too."""
    return [*always, *(name.replace("_", " ") for name, holds in maybe.items() if holds)]


def read(file=FILE):
    surface = {}
    for line in file.read_text("utf-8").splitlines():
        if line.startswith("["):
            section = surface[line.strip("[]")] = {}
        elif line and not line.startswith("#"):
            name, _, listed = line.partition(": ")
            section[name] = listed.split("; ") if listed else []
    return surface


def write(surface, file=FILE):
    lines = []
    for title, section in surface.items():
        lines += ["", f"[{title}]"]
        lines += [_line(name, section[name]) for name in sorted(section, key=str.split)]
    file.write_text(_PREFACE + "\n".join(lines) + "\n", "utf-8")


def breaks(recorded, found):
    """What a user of the recorded section could no longer do."""
    broken = [f"{name} has gone" for name in recorded if name not in found]
    for name, now in found.items():
        before = recorded.get(name, [])
        broken += [f"{name} has lost: {t}" for t in before if t not in now and t != REQUIRED]
        is_in_use = name.rpartition(" ")[0] in recorded
        if REQUIRED in now and REQUIRED not in before and is_in_use:
            broken.append(f"{name} is now required")
    return broken


def additions(recorded, found):
    return [
        _line(name, now)
        for name, now in found.items()
        if name not in recorded or set(now) != set(recorded[name])
    ]


def extend(found, file=FILE):
    """Records these sections, and gives the lines that are new. Any break leaves the file alone."""
    surface = read(file)
    pairs = [(surface.get(title, {}), section) for title, section in found.items()]
    if broken := [each for pair in pairs for each in breaks(*pair)]:
        raise SystemExit("\n".join(["Nothing is recorded, since this would break users:", *broken]))
    write(surface | found, file)
    return [line for pair in pairs for line in additions(*pair)]


def _line(name, listed):
    return f"{name}: {'; '.join(listed)}" if listed else name
