"""Small pieces of HTML that several pages show. Each escapes what it is given."""

import json
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from superagent.console.labels import Label


def link(model: str, id: object) -> str:
    if id is None:
        return "-"
    return format_html('<a class="text-link" href="{}">{}</a>', reverse(f"admin:tasks_{model}_change", args=[id]), id)


def short(text: str, most: int = 80) -> str:
    return Truncator(text[: most * 3]).chars(most)


def as_json(data: object) -> str:
    return format_html('<pre class="json">{}</pre>', json.dumps(data, indent=2, ensure_ascii=False))


def by_label(field: str, heading: Any, choices: dict[str, Label]) -> type[admin.SimpleListFilter]:
    """A list's filter whose choices have the same words as its rows."""

    class ByLabel(admin.SimpleListFilter):
        title = heading
        parameter_name = field

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            return [(value, str(label.text)) for value, label in choices.items()]

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            return queryset.filter(**{field: self.value()}) if self.value() else queryset

    return ByLabel


class OfATask:
    """A link to a row's Task, which costs no query."""

    @display(description=_("Task"))
    def its_task(self, row: Any) -> str:
        return link("task", row.task_id)
