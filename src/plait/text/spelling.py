"""Help with misspelt words."""

from collections.abc import Iterable


def suggest(word: str, choices: Iterable[str]) -> str:
    """``; did you mean 'x'?`` to end a message with, or nothing if no choice is near."""
    from difflib import get_close_matches

    spellings = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(word[:100].casefold(), spellings, n=1)
    return f"; did you mean {spellings[nearest[0]]!r}?" if nearest else ""
