"""Make outside text safe for PostgreSQL and model providers. All incoming text passes through `clean`."""

import re
import unicodedata
from typing import Any, TypeVar

T = TypeVar("T")

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# Unicode classes these as letters or marks, but they are invisible.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def clean(value: T) -> T:
    """Replace NUL and halves of surrogate pairs with U+FFFD, in a string or anywhere in JSON data."""
    cleaned: Any = value
    if isinstance(value, str):
        cleaned = _UNSTORABLE.sub("\ufffd", value)
    elif isinstance(value, dict):
        cleaned = {clean(key): clean(item) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        cleaned = [clean(item) for item in value]
    return cleaned


def is_invisible(letter: str) -> bool:
    """Check whether a character is invisible or reorders text. An approver is shown its code instead."""
    return unicodedata.category(letter)[0] in "CZ" or bool(_BLANK.match(letter))
