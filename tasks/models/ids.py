"""Random ids for rows that people refer to."""

import secrets

# No vowels, so that an id spells no word, and no characters that look alike.
_ALPHABET = "23456789bcdfghjkmnpqrstvwxz"


def new_id() -> str:
    """Return an id that is short enough to type and to name a branch, and that does not reveal the number of rows."""
    return "".join(secrets.choice(_ALPHABET) for _ in range(12))
