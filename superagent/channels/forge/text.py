"""Text on its way to and from a forge, whose Markdown can hide words, ping people and close issues."""

import re
from collections.abc import Collection

from tasks.text.references import defuse_closing

_MARKER = re.compile(r"<!-- superagent:\w+ -->\s*\Z")
_INVISIBLE = re.compile("[\u200b\u2060\ufeff\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")
# Code is shown as it is. Of a link's definition, only the address is.
_HIDDEN = re.compile(
    r"""(?P<code> ^(?P<fence>`{3,}+|~{3,}+) [^`\n]* \n .*? (?: ^\ {0,3}(?P=fence) | \Z ) | (?<![\\`]) `[^`\n]+` (?!`) )
      | <!--.*?--> | <\?.*?\?> | ^\ {0,3}<\u200b?(?:!--|\?).*
      | ^\ {0,3} \[[^\]\n]{1,999}\]: \ * (?: (?P<address>https?://\S+) | \#|<> ) [^\n]*""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
# A team, or the names that stand for everyone. One person may be named.
_CROWD = re.compile(r"(?<![a-z0-9/])@(?=(?:everyone|all|here|channel)(?![a-z0-9])|[\w.-]+/\w)", re.IGNORECASE)
# An image, or a character reference, which could spell any of the rest.
_MARKUP = re.compile(r"!(?=\[)|<(?=img\b|source\b)|&(?=#|commat;|num;)", re.IGNORECASE)


def marker(name: str) -> str:
    return f"<!-- superagent:{name} -->"


def is_ours(text: str | None) -> bool:
    """With a person's own token, the marker is all that tells the agent's words from theirs."""
    return bool(_MARKER.search(text or ""))


def visible(text: str | None) -> str:
    """What a person who reads the page would see."""
    text = as_code(text)
    # From each opening that is never closed, the search would read to the end. So those are marked while it runs.
    for opening, closing in (("<!--", "-->"), ("<?", "?>")):
        head, last, rest = text.rpartition(closing)
        text = head + last + rest.replace(opening, f"<\u200b{opening[1:]}")
    return _HIDDEN.sub(lambda found: found["code"] or found["address"] or "", text).replace("\u200b", "").strip()


def as_code(text: str | None) -> str:
    """What a person sees of text that is shown as it is, such as a diff."""
    return _INVISIBLE.sub("", text or "")


def defuse(text: str, earned: Collection[int] = ()) -> str:
    """Keep our text from pinging a crowd, closing an issue, loading an image or forging a marker."""
    text = _CROWD.sub("@\u200b", defuse_closing(text, earned))
    return _MARKUP.sub("\\g<0>\u200b", text).replace("<!--", "<\u200b!--")
