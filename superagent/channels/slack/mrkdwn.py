"""Convert Markdown to Slack's mrkdwn format, and mrkdwn to plain text.

slackify-markdown and markdown-to-mrkdwn let pings such as `<!channel>` through.
"""

import html
import re
from collections.abc import Mapping
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_MARKS = {"strong": "*", "em": "_", "s": "~"}


def write(markdown: str) -> str:
    """Convert Markdown. Mentions need angle brackets, and only web and mailto links get those here."""
    text = _blocks(SyntaxTreeNode(_MARKDOWN.parse(markdown)), "\n\n")
    return text if text.strip() else _escape(markdown)


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _blocks(parent: SyntaxTreeNode, gap: str) -> str:
    return gap.join(map(_block, parent.children))


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "heading":
            return f"*{_inline(node, bold=True)}*"
        case "fence" | "code_block":
            return _code(node.content.rstrip("\n"))
        case "blockquote":
            return "\n".join(f"> {line}" for line in _blocks(node, "\n").split("\n"))
        case "bullet_list" | "ordered_list":
            items = enumerate(node.children, int(node.attrs.get("start", 1)))
            return "\n".join(_item(item, "•" if node.type == "bullet_list" else f"{number}.") for number, item in items)
        case "table":
            return _table([[_plain(cell) for cell in row.children] for part in node.children for row in part.children])
        case "hr":
            return "———"
    return _inline(node)


def _item(item: SyntaxTreeNode, mark: str) -> str:
    parts = (_block(each) if each.type == "fence" else _block(each).replace("\n", "\n    ") for each in item.children)
    lines = (f"    {part}" if number and not part.startswith("```") else part for number, part in enumerate(parts))
    return f"{mark} " + "\n".join(lines)


def _code(text: str) -> str:
    return "```\n" + _escape(text).replace("```", "`\u200b``") + "\n```"


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return _code("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def _inline(node: SyntaxTreeNode, *, bold: bool = False) -> str:
    match node.type:
        case "text":
            return re.sub(r"@(?=(?:channel|here|everyone)\b)", "@\u200b", _escape(node.content))
        case "code_inline":
            return f"`{_escape(node.content)}`"
        case "softbreak" | "hardbreak":
            return "\n"
        case "link" | "image":
            url, label = str(node.attrs.get("href") or node.attrs.get("src", "")), _escape(_plain(node))
            if not re.match(r"https?://|mailto:", url, re.IGNORECASE):
                return f"{label} ({_escape(url)})"
            url = _escape(quote(url, safe="%/:?#[]@!$&'()*+,;="))
            return f"<{url}>" if label in ("", url) else f"<{url}|{label}>"
    mark = "" if bold and node.type == "strong" else _MARKS.get(node.type, "")
    return mark + "".join(_inline(child, bold=bold) for child in node.children) + mark


def _plain(node: SyntaxTreeNode) -> str:
    if node.children:
        return "".join(map(_plain, node.children))
    return " " if node.type.endswith("break") else node.content if node.token else ""


def mentioned(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"<@(\w+)[|>]", text)))


def read(text: str, names: Mapping[str, str]) -> str:
    """Convert mrkdwn to plain text. `names` maps user ids to the text that replaces them."""

    def plain(found: re.Match[str]) -> str:
        target, _, label = found[1].partition("|")
        match target[:1]:
            case "@":
                return names.get(target[1:]) or f"@{label or target[1:]}"
            case "#":
                return f"#{label or target[1:]}"
            case "!":
                return label or f"@{target[1:]}"
        if label and label in (target.partition("://")[2], target.removeprefix("mailto:")):
            return label  # Slack made a link of what was typed, such as a file's name.
        return target if label in ("", target) else f"[{label}]({target})"

    return re.sub(r"<([^<>]+)>", plain, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
