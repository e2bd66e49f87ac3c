"""Read a Feishu message into text and files, and write text as a card."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from superagent.channels import chat


@dataclass
class Content:
    # Mentions appear as keys, such as @_user_1.
    text: str = ""
    files: list[dict[str, str]] = field(default_factory=list)

    def add_file(self, kind: str, key: str, name: str) -> str:
        self.files.append({"type": kind, "key": key, "name": name})
        return f"[{kind}: {name}]"


def read(kind: str, raw: str) -> Content:
    """Read a message's content. Stickers, shared contacts and the like give no text."""
    content = Content()
    if kind == "text":
        content.text = json.loads(raw)["text"]
    elif kind == "post":
        post = json.loads(raw)
        if "content" not in post:
            post = next(iter(post.values()))  # The post is nested under its language.
        lines = ["".join(_element(each, content) for each in line) for line in post["content"]]
        content.text = "\n".join([post.get("title") or "", *lines]).strip()
    elif kind in ("image", "file", "audio", "media"):
        content.text = _element(json.loads(raw) | {"tag": kind}, content)
    elif kind == "merge_forward":
        content.text = "[forwarded messages, which cannot be read]"
    return content


def _element(element: dict[str, Any], content: Content) -> str:
    text = element.get("text", "")
    match element["tag"]:
        case "a":
            return element["href"] if text in ("", element["href"]) else f"[{text}]({element['href']})"
        case "at":
            key = element["user_id"]
            return key if key.startswith("@_") else f"@{element.get('user_name') or key}"
        case "code_block":
            return f"```{element.get('language', '').lower()}\n{text.rstrip()}\n```"
        case "img" | "image":
            return content.add_file("image", element["image_key"], f"image-{len(content.files) + 1}.png")
        case "file" | "audio" | "media":
            return content.add_file("file", element["file_key"], element.get("file_name") or element["tag"])
        case "emotion":
            return f":{element.get('emoji_type', '')}:"
        case "hr":
            return "---"
    return text


def with_names(text: str, names: dict[str, str]) -> str:
    return re.sub(r"@_(?:user_\d+|all)", lambda key: (names | {"@_all": "@all"}).get(key[0], key[0]), text)


def defused(text: str) -> str:
    """Break mention tags with a zero-width space, so that they ping nobody."""
    return re.sub(r"<(?=\s*(?:at|person)\b)", "<\u200b", text, flags=re.IGNORECASE)


def size(text: str) -> int:
    """Return the text's size in bytes in a request, where it is JSON inside JSON."""
    return len(json.dumps(json.dumps(defused(text), ensure_ascii=False), ensure_ascii=False).encode())


def card(text: str, approvals: list[str], context: dict[str, Any]) -> dict[str, Any]:
    """Build a card with approval buttons. A press sends `context` back."""
    buttons = [
        {
            "tag": "button",
            "type": button.style,
            "text": {"tag": "plain_text", "content": button.label},
            "behaviors": [{"type": "callback", "value": {"command": button.command, **context}}],
        }
        for row in chat.button_rows(approvals)
        for button in row
    ]
    return {"schema": "2.0", "body": {"elements": [{"tag": "markdown", "content": defused(text)}, *buttons]}}
