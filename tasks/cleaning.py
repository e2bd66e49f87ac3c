"""The one boundary at which outside text becomes text that PostgreSQL and the providers accept."""

import re
from typing import Any, TypeVar

T = TypeVar("T")

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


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
