"""Split text into words for PostgreSQL's English parser: identifiers whole and in parts, and Chinese in pairs."""

import re
import unicodedata
from collections.abc import Iterator

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|([^\W{_UNSPACED}]+)")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LONGEST = 80


def words_of(text: str) -> Iterator[str]:
    for unspaced, word in _TOKEN.findall(unicodedata.normalize("NFKC", text)):
        if unspaced:
            yield from (unspaced[n : n + 2] for n in range(max(len(unspaced) - 1, 1)))
        elif len(word) <= _LONGEST and (whole := word.replace("_", "").casefold()):
            yield whole
            # The runs of letters and digits in a hash mean nothing.
            if (word.isascii() and not word.islower() | word.isdigit()) or "_" in word:
                yield from (part.lower() for part in _PART.findall(word) if 1 < len(part) < len(whole))


def searchable(text: str) -> str:
    """Return the words to index. Non-ASCII words are in hex, since what PostgreSQL calls a letter varies by locale."""
    return " ".join(word if word.isascii() else f"u{word.encode().hex()}" for word in words_of(text))


def excerpt(text: str, query: str, characters: int) -> str:
    """Return the part of a text that contains the most of the query's words."""
    text = " ".join(text.split())
    if len(text) <= characters:
        return text
    stems, lowered = {word[:6] for word in words_of(query[:2000])}, text.lower()
    starts = range(0, len(text) - characters // 2, characters // 4)
    start = max(starts, key=lambda n: sum(len(stem) for stem in stems if stem in lowered[n : n + characters]))
    return f"{'…' * bool(start)}{text[start : start + characters]}{'…' * (start + characters < len(text))}"
