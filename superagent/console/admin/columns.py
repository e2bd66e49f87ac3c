"""The columns and filters of the admin's lists, and the small pieces of HTML in them. All text is escaped."""

import json
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from superagent.console.labels import Label
from superagent.console.templatetags import formatting


def column(heading: Any, value: str | Callable[[Any], Any], **options: Any) -> Any:
    """Declare a column of a list. `value` is a dotted attribute of the row, or a function of the row."""
    read = attrgetter(value) if isinstance(value, str) else value
    return staticmethod(admin.display(description=heading, **options)(lambda row: read(row)))


def ago_column(heading: Any, **options: Any) -> Any:
    return column(heading, lambda row: formatting.ago(row.created_at), **options)


def link(model: str, id: object) -> str:
    if id is None:
        return "-"
    return format_html('<a class="text-link" href="{}">{}</a>', reverse(f"admin:tasks_{model}_change", args=[id]), id)


def shorten(text: str, most: int = 80) -> str:
    return Truncator(text[: most * 3]).chars(most)


def as_json(data: object) -> str:
    return format_html('<pre class="json">{}</pre>', json.dumps(data, indent=2, ensure_ascii=False))


def label_filter(field: str, heading: Any, choices: dict[str, Label]) -> type[admin.SimpleListFilter]:
    """Make a filter whose choices have the same labels as the list's rows."""

    class ByLabel(admin.SimpleListFilter):
        title = heading
        parameter_name = field

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            return [(value, str(label.text)) for value, label in choices.items()]

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            return queryset.filter(**{field: self.value()}) if self.value() else queryset

    return ByLabel


def flag_filter(parameter: str, heading: Any, label: Any, condition: Q) -> type[admin.SimpleListFilter]:
    """Make a filter with one choice, `?parameter=yes`."""

    class Flag(admin.SimpleListFilter):
        title = heading
        parameter_name = parameter

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            return [("yes", str(label))]

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            return queryset.filter(condition) if self.value() else queryset

    return Flag


class TaskLinkMixin:
    task_link = column(_("Task"), lambda row: link("task", row.task_id))
