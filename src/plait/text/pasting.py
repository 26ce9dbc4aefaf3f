"""What text picks up when it is copied from a terminal or a web page."""

import re

PROMPT = re.compile(
    r"\s*(?:\([\w.-]+\) )?(?:"
    r"(?:\[?[\w.-]+@([A-Za-z0-9][A-Za-z0-9.-]*)(?::[^\s$#]*| [^\]$#%\n]*\]?)? ?[$#%]"
    r"|(?:[~/][^\s$#]*|\w*sh-[\d.]+) ?[$#]|[$\u276f\u279c]|\++(?= ))(?: +|$)"
    r"|(?:PS /|(?:PS )?[A-Z]:\\)[^>\n]*> *)",
    re.MULTILINE,
)
"""A shell's, with the name of the host as its group if it shows one."""

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
_LOOKALIKES = {
    **dict.fromkeys("\xa0\u2007\u202f", " "),
    **dict.fromkeys("\ufeff\u200b\x1a", ""),  # DOS ends a file with the last
    "\N{MINUS SIGN}": "-",
}
_FRAME = re.compile(rf"(?:{PROMPT.pattern}|\s*```).*", re.MULTILINE)
_LINES_BELOW = 3


def plain(text: str) -> str:
    """Without colour codes, and without characters that only look like ASCII or like nothing."""
    text = _ESCAPE.sub("", text)
    for lookalike, meant in _LOOKALIKES.items():
        text = text.replace(lookalike, meant)
    return text


def unframed(text: str) -> str:
    """Without the prompts and Markdown fences above and below it. Lines keep their numbers."""
    start = 0
    while frame := _FRAME.match(text, start):
        start = frame.end()
    text = "\n" * text.count("\n", 0, start) + text[start:]
    for _ in range(_LINES_BELOW):
        above, _, last = text.rstrip().rpartition("\n")
        if last[:1].isspace() or not _FRAME.match(last):
            break
        text = above
    return text
