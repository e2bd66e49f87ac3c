"""How pages show what models and people wrote. Nothing here lets such text become markup."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from django import template
from django.contrib import admin
from django.utils import timezone
from django.utils.functional import Promise
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import mark_safe
from django.utils.text import capfirst
from django.utils.timesince import timesince
from django.utils.translation import gettext as _
from markdown_it import MarkdownIt

from superagent import step_display
from superagent.console import labels
from tasks.text.cleaning import is_invisible
from tasks.text.redaction import redact

register = template.Library()

# Past these sizes, text is shown whole but plain, so that a page stays quick.
MARKDOWN_CHARACTERS = 50_000
COLOURED_LINES = 3000

_MARKS = re.compile(r"`|\*\*|^#+ ", re.MULTILINE)
_UNUSUAL = re.compile(r"[^\n\t -~]")


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


def _link_open(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    tokens[index].attrs.update(rel="noopener noreferrer nofollow", target="_blank", title=tokens[index].attrs["href"])
    return renderer.renderToken(tokens, index, options, env)


# An image would tell its host who reads the page, and could carry data out in its address.
_markdown = _Markdown("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"]).disable("image")
_markdown.add_render_rule("link_open", _link_open)


@register.filter
def redacted(text: str, row: Any) -> str:
    """For what a person or a model wrote in the Project of `row`, which may hold a pasted token."""
    return redact(text, row.project_id)


@register.filter
def markdown(text: str) -> str:
    if len(text) > MARKDOWN_CHARACTERS:
        return format_html('<div class="words">{}</div>', text)
    return format_html('<div class="written">{}</div>', mark_safe(_markdown.render(text)))


@register.filter
def gist(text: str, most: int = 160) -> str:
    """The start of a text on one line, without Markdown's commonest marks."""
    line = " ".join(_MARKS.sub("", text[: 2 * most]).split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


@register.filter
def exact(text: str) -> str:
    """Text in which each character that is invisible, or that reorders others, shows as its number."""

    def reveal(found: re.Match[str]) -> str:
        return f"<mark>U+{ord(found[0]):04X}</mark>" if is_invisible(found[0]) else found[0]

    return mark_safe(_UNUSUAL.sub(reveal, escape(text)))


@register.filter
def diff(text: str) -> str:
    in_heading = False

    def kind(line: str) -> str:
        nonlocal in_heading
        if line.startswith("diff --git "):
            in_heading = True
            return "file"
        # Within a hunk, a line that begins with --- or +++ is a real change.
        in_heading = in_heading and not line.startswith("@@")
        if in_heading:
            return "quiet"
        return {"+": "added", "-": "removed", "@": "hunk"}.get(line[:1], "")

    lines = text.removesuffix("\n").split("\n", COLOURED_LINES)
    rows = (("" if number == COLOURED_LINES else kind(line), exact(line)) for number, line in enumerate(lines))
    return format_html('<pre class="diff">{}</pre>', format_html_join("", '<span class="{}">{}\n</span>', rows))


@register.filter
def label(row: Any) -> str:
    text, colour = labels.of(row)
    return format_html('<span class="tag {}">{}</span>', colour, text)


@register.filter
def named(part: Any) -> Any:
    """A part of the trail at the top of a page, which may be a row. A name that someone gave keeps its case."""
    if isinstance(part, Promise):
        return capfirst(str(part))
    page: Any = admin.site.is_registered(type(part)) and admin.site.get_model_admin(type(part))
    return page.title_of(part) if page else part


@register.filter
def price(cost: Decimal | None) -> str:
    return _("unknown") if cost is None else step_display.price(float(cost))


@register.filter
def ago(moment: datetime) -> str:
    recent = timezone.now() - moment < timedelta(minutes=1)
    words = _("just now") if recent else _("%(time)s ago") % {"time": timesince(moment, depth=1)}
    return format_html('<time datetime="{}">{}</time>', moment.isoformat(), words)


@register.filter
def clock(moment: datetime, show: str = "date") -> str:
    """A moment in UTC, which console.js turns into the reader's own time."""
    words = f"{moment:%H:%M:%S}" if show == "time" else f"{moment:%Y-%m-%d %H:%M} UTC"
    return format_html('<time datetime="{}" data-show="{}">{}</time>', moment.isoformat(), show, words)
