"""The "did you mean" part of error messages."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggest(wrong: str, names: Iterable[str]) -> str:
    """Return the end of an error about a wrong name: the closest valid name, or else all of them."""
    choices = list(names)
    if nearest := get_close_matches(wrong[:100].lower(), choices, n=1):
        return f"did you mean {nearest[0]!r}?"
    return f"the choices are: {', '.join(choices)}."
