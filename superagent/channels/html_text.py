"""Convert HTML to the text that a person would see, so that hidden text cannot reach a model.

inscriptis, html-text and trafilatura all keep text that is hidden by attributes or styles.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from html.parser import HTMLParser

UNRENDERED = {"script", "style", "title", "template", "xml", "svg", "iframe", "object", "noscript"}
VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "pre", "table", "ul", "ol"}
BLOCKS = PARAGRAPHS | {"div", "blockquote", "li", "tr", "hr", "dt", "dd", "section", "article", "header", "footer"}
# Zero-width spaces, overrides of direction, and tag characters, which spell ASCII invisibly.
INVISIBLE = re.compile("[\u00ad\u034f\u200b\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]")
ZERO = re.compile(r"(?:0*\.)?0+[a-z%]*|0?\.0\d*[a-z%]*")
TINY = re.compile(r"(?:[01](?:\.\d+)?|\.\d+)p[xt]")
COLOURS = {"white": "#ffffff", "#fff": "#ffffff", "rgb(255,255,255)": "#ffffff", "black": "#000000", "#000": "#000000"}
PROPERTIES = re.compile(
    "display|visibility|opacity|overflow|(?:max-)?(?:height|width)|(?:margin-)?left|top|text-indent|font-size|color"
    "|background(?:-color)?"
)
MAX_QUOTE_DEPTH = 10


@dataclass(frozen=True)
class _Element:
    tag: str = ""
    hidden: bool = False
    # A child element can override these three, but not `hidden`.
    tiny: bool = False
    colour: str = "#000000"
    background: str = "#ffffff"
    quoted: int = 0
    verbatim: bool = False
    link: str = ""

    @property
    def visible(self) -> bool:
        return not (self.hidden or self.tiny or self.colour in (self.background, "transparent"))


def text_of(html: str) -> str:
    """Return the visible text. Quotations are marked with `>`, and a link's URL follows its text."""
    parser = _TextParser(_style_sheet(html))
    # The parser raises on a marked section that it does not know, which a browser takes for a comment.
    # A last tag flushes the text, as `close()` takes quadratic time over tags that never end.
    parser.feed(html.replace("<![", "<!_[") + "<br>")
    text = "\n".join(line.rstrip() for line in "".join(parser.written).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", INVISIBLE.sub("", text)).strip()


def _declarations(css: str) -> dict[str, str]:
    plain = re.sub(r"\s|!important", "", _without_comments(css).lower())
    pairs = (each.partition(":") for each in plain.split(";"))
    return {name: value[:100] for name, _, value in pairs if PROPERTIES.fullmatch(name)}


def _without_comments(css: str) -> str:
    return re.sub(r"/\*.*?(?:\*/|\Z)", "", css, flags=re.DOTALL)


def _style_sheet(html: str) -> dict[str, dict[str, str]]:
    """Return the CSS rules for a single class or id. Rules in `@media` apply only to some screens, and are skipped."""
    rules: dict[str, dict[str, str]] = {}
    for sheet in re.findall(r"<style\b[^<>]*>(.*?)(?:</style|\Z)", html, re.DOTALL | re.IGNORECASE):
        depth, selectors = 0, ""
        pieces = re.split(r"([{}])", _without_comments(sheet).replace("<!--", ""))
        for text, brace in zip(pieces[::2], pieces[1::2], strict=False):
            if brace == "{" and depth == 0:
                selectors = text
            elif brace == "}" and depth == 1:
                declared = _declarations(text)
                for selector in selectors.split(","):
                    if named := re.fullmatch(r"\w*([.#][-\w]+)", selector.strip()):
                        rules.setdefault(named[1], {}).update(declared)
            depth = max(0, depth + (1 if brace == "{" else -1))
    return rules


def _is_hidden(style: dict[str, str]) -> bool:
    flat = any(ZERO.fullmatch(style.get(name, "")) for name in ("height", "max-height", "width", "max-width"))
    return bool(
        style.get("display") == "none"
        or style.get("visibility") in ("hidden", "collapse")
        or ZERO.fullmatch(style.get("opacity", ""))
        or (flat and style.get("overflow") == "hidden")
        or any(re.match(r"-\d{3}", style.get(name, "")) for name in ("left", "top", "text-indent", "margin-left"))
    )


class _TextParser(HTMLParser):
    def __init__(self, sheet: dict[str, dict[str, str]]) -> None:
        super().__init__()
        self.sheet = sheet
        self.open = [_Element()]
        self.open_tags: Counter[str] = Counter()
        self.written: list[str] = []
        self.breaks = 2  # The number of newlines at the end of `written`.

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("p", "li", "td") and self.open[-1].tag == tag:
            self.handle_endtag(tag)
        element = self._element(tag, {name: value or "" for name, value in reversed(attrs)})
        if tag not in VOID:
            self.open.append(element)
            self.open_tags[tag] += 1
        if element.hidden:
            return
        if tag == "br":
            self._end_line(self.breaks + 1)
        elif tag in BLOCKS:
            self._end_line(1)
        if tag == "li":
            self.handle_data("- ")
        elif tag in ("td", "th"):
            self.handle_data(" ")

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        if tag not in BLOCKS | {"span"}:  # To a browser, `<div hidden/>` stays open.
            self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        while self.open_tags[tag]:
            element = self.open[-1]
            if element.link and self.written and element.link.rstrip("/") not in self.written[-1]:
                self.handle_data(f" ({element.link})")
            self.open.pop()
            self.open_tags[element.tag] -= 1
            if element.tag in BLOCKS and not element.hidden:
                self._end_line(2 if element.tag in PARAGRAPHS else 1)
            if element.tag == tag:
                return

    def handle_data(self, data: str) -> None:
        element = self.open[-1]
        if not element.visible:
            return
        if not element.verbatim:
            data = re.sub(r"[ \t\r\n\f]+", " ", data)
            data = data.lstrip(" ") if self.breaks or self.written[-1].endswith(" ") else data
        if data:
            mark = "> " * element.quoted
            self.written.append((mark if self.breaks else "") + data.replace("\xa0", " ").replace("\n", f"\n{mark}"))
            self.breaks = 0

    def _end_line(self, breaks: int) -> None:
        if breaks > self.breaks:
            self.written.append("\n" * (breaks - self.breaks))
            self.breaks = breaks

    def _element(self, tag: str, attributes: dict[str, str]) -> _Element:
        parent = self.open[-1]
        style = _declarations(f"color:{attributes.get('color', '')};background:{attributes.get('bgcolor', '')}")
        for name in (*(f".{name}" for name in attributes.get("class", "").split()), f"#{attributes.get('id')}"):
            style |= self.sheet.get(name, {})
        style |= _declarations(attributes.get("style", ""))
        colour = style["color"] or parent.colour
        background = style.get("background-color") or style["background"] or parent.background
        size, address = style.get("font-size"), attributes.get("href", "")
        return replace(
            parent,
            tag=tag,
            hidden=parent.hidden or tag in UNRENDERED or "hidden" in attributes or _is_hidden(style),
            tiny=bool(ZERO.fullmatch(size) or TINY.fullmatch(size)) if size else parent.tiny,
            colour=COLOURS.get(colour, colour),
            background=COLOURS.get(background, background),
            quoted=min(parent.quoted + (tag == "blockquote"), MAX_QUOTE_DEPTH),
            verbatim=parent.verbatim or tag == "pre",
            link=address if tag == "a" and re.fullmatch(r"https?://\S{1,500}", address) else "",
        )
