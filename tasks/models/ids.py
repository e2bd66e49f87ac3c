import secrets

# No vowels, so that an id spells no word, and no characters that look alike.
_ALPHABET = "23456789bcdfghjkmnpqrstvwxz"


def new_id() -> str:
    """An id that is short enough to type and to name a branch, and that says nothing of how many rows there are."""
    return "".join(secrets.choice(_ALPHABET) for _ in range(12))
