"""Small pieces of HTML that several pages show. Each escapes what it is given."""

import json
from typing import Any

from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator
from unfold.decorators import display


def link(model: str, id: object) -> str:
    if id is None:
        return "-"
    return format_html('<a class="text-link" href="{}">{}</a>', reverse(f"admin:tasks_{model}_change", args=[id]), id)


def short(text: str, most: int = 80) -> str:
    return Truncator(text[: most * 3]).chars(most)


def as_json(data: object) -> str:
    return format_html("<pre>{}</pre>", json.dumps(data, indent=2, ensure_ascii=False))


class OfATask:
    """A link to a row's Task, which costs no query."""

    @display(description="Task")
    def its_task(self, row: Any) -> str:
        return link("task", row.task_id)
