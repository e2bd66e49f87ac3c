"""Parse a webhook's JSON in bounded memory. Without a limit, 20 MB of small values would take over 500 MB."""

import json
import math
import re
from typing import Any

from superagent.channels.errors import Unreadable
from tasks.errors import TooLarge
from tasks.text.cleaning import clean

MAX_VALUES = 500_000

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def read(body: bytes) -> dict[str, Any]:
    try:
        text = body.decode(json.detect_encoding(body), "surrogatepass")
        if _has_too_many_values(text):
            raise TooLarge(f"The body has more than the limit of {MAX_VALUES:,} JSON values.")
        data = clean(json.loads(text, parse_float=_finite, parse_constant=_finite))
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"The body is not JSON ({error}).") from None
    if not isinstance(data, dict):
        raise Unreadable("The body is not a JSON object.")
    return data


def _has_too_many_values(text: str) -> bool:
    def count(part: str) -> int:
        return sum(map(part.count, ",[{"))

    if count(text) <= MAX_VALUES:
        return False
    # Punctuation in strings does not count. Each value has at most two strings: itself and its key.
    outside, strings = _STRING.subn("", text, count=2 * MAX_VALUES + 1)
    return strings > 2 * MAX_VALUES or count(outside) > MAX_VALUES


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"PostgreSQL cannot store the number {number[:20]}")
    return value
