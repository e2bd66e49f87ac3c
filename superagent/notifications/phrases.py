"""The agent's fixed sentences, in the language of the person who reads them."""

import re
from functools import partial

from tasks.actions.routing.threads import title_of
from tasks.text.redaction import redact
from tasks.text.templates import render_macro

_HAN = re.compile("[\u4e00-\u9fff]")
_KANA_OR_HANGUL = re.compile("[\u3040-\u30ff\uac00-\ud7af]")
_THANKS = re.compile(
    r"(?:@\S+|many thanks|thanks?(?: you)?(?: a lot| so much| very much)?|thx|ty|cheers|great|nice|perfect|lgtm"
    r"|谢谢你?|多谢|感谢|辛苦了?|太好了|👍|🙏|🎉|❤|:\+1:|[\s,.!~，。！\ufe0f])++",
    re.IGNORECASE,
)


def language_of(text: str) -> str:
    return "zh" if _HAN.search(text) and not _KANA_OR_HANGUL.search(text) else "en"


def say(phrase: str, sample: str, /, language: str = "", **arguments: object) -> str:
    """Render a phrase. Unless `language` is given, it is guessed from `sample`, a text that the reader wrote."""
    title = partial(_title, getattr(arguments.get("task"), "project_id", None))
    return render_macro(f"messages/phrases.{language or language_of(sample)}.j2", phrase, title=title, **arguments)


def _title(project_id: int | None, text: str, width: int) -> str:
    # Redact before shortening, as half a secret no longer matches its pattern.
    return title_of(redact(text, project_id), width)


def is_thanks(text: str) -> bool:
    return len(text) < 100 and bool(_THANKS.fullmatch(text))
