"""Text on its way to and from a forge, whose Markdown can hide words, ping people and close issues."""

import re
from collections.abc import Collection

from tasks.references import defuse_closing

_MARKER = re.compile(r"<!-- superagent:\w+ -->\s*\Z")
_HIDDEN = re.compile(
    r"<!--.*?(?:-->|\Z)|^ {0,3}\[[^\]\n]{1,200}\]: *(?:#|<>)[^\n]*"
    r"|[\u200b\u2060\ufeff\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]",
    re.DOTALL | re.MULTILINE,
)
# A team, or the names that stand for everyone. One person may be named.
_CROWD = re.compile(r"(?<![\w/])@(?=(?:everyone|all|here|channel)\b|[\w.-]+/\w)", re.IGNORECASE)
_IMAGE = re.compile(r"!(?=\[)|<(?=img\b)", re.IGNORECASE)


def marker(name: str) -> str:
    return f"<!-- superagent:{name} -->"


def is_ours(text: str | None) -> bool:
    """With a person's own token, the marker is all that tells the agent's words from theirs."""
    return bool(_MARKER.search(text or ""))


def visible(text: str | None) -> str:
    """What a person who reads the page would see."""
    return _HIDDEN.sub("", text or "").strip()


def defuse(text: str, earned: Collection[int] = ()) -> str:
    """Keep our text from pinging a crowd, closing an issue, loading an image or forging a marker."""
    text = _CROWD.sub("@\u200b", defuse_closing(text, earned))
    return _IMAGE.sub("\\g<0>\u200b", text).replace("<!--", "<\u200b!--")
