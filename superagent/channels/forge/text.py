"""Sanitise Markdown from and to a forge, where it can hide text, ping people and close issues."""

import re
from collections.abc import Collection

from superagent.channels.base import Json
from tasks.text.references import defuse_closing

_MARKER = re.compile(r"<!-- superagent:\w+ -->\s*\Z")
_INVISIBLE = re.compile("[\u200b\u2060\ufeff\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")
# Comments and processing instructions are hidden, except in code. A link definition shows only its URL.
_HIDDEN = re.compile(
    r"""(?P<code> ^(?P<fence>`{3,}+|~{3,}+) [^`\n]* \n .*? (?: ^\ {0,3}(?P=fence) | \Z ) | (?<![\\`]) `[^`\n]+` (?!`) )
      | <!--.*?--> | <\?.*?\?> | ^\ {0,3}<\u200b?(?:!--|\?).*
      | ^\ {0,3} \[[^\]\n]{1,999}\]: \ * (?: (?P<address>https?://\S+) | \#|<> ) [^\n]*""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
# A mention of a team or of everyone. A mention of one person is allowed.
_GROUP_MENTION = re.compile(r"(?<![a-z0-9/])@(?=(?:everyone|all|here|channel)(?![a-z0-9])|[\w.-]+/\w)", re.IGNORECASE)
# An image, or a character reference, which could spell a mention or an issue number.
_MARKUP = re.compile(r"!(?=\[)|<(?=img\b|source\b)|&(?=#|commat;|num;)", re.IGNORECASE)


def marker(name: str) -> str:
    return f"<!-- superagent:{name} -->"


def is_ours(text: str | None) -> bool:
    """Say whether the agent wrote a text. With a personal token, only the marker tells its text from the person's."""
    return bool(_MARKER.search(text or ""))


def visible(text: str | None) -> str:
    """Return the text that a person would see on the page."""
    text = without_invisible(text)
    # The search would read to the end from each unclosed opening, so those are masked while it runs.
    for opening, closing in (("<!--", "-->"), ("<?", "?>")):
        head, last, rest = text.rpartition(closing)
        text = head + last + rest.replace(opening, f"<\u200b{opening[1:]}")
    return _HIDDEN.sub(lambda found: found["code"] or found["address"] or "", text).replace("\u200b", "").strip()


def title_and_body(issue: Json) -> str:
    return f"{visible(issue['title'])}\n\n{visible(issue.get('body'))}".strip()


def without_invisible(text: str | None) -> str:
    """Remove invisible characters from text that is not rendered, such as a diff."""
    return _INVISIBLE.sub("", text or "")


def defuse(text: str, earned: Collection[int] = ()) -> str:
    """Keep our text from pinging a group, closing an issue not in `earned`, loading an image or forging a marker."""
    text = _GROUP_MENTION.sub("@\u200b", defuse_closing(text, earned))
    return _MARKUP.sub("\\g<0>\u200b", text).replace("<!--", "<\u200b!--")
