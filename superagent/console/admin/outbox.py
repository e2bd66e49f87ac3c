"""News, with whether it was told, and the changes that were made to the outside world."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.decorators import display

from superagent.api.effects import UNDELIVERED
from superagent.console.admin.base import ReadOnly, actor, telling_refusals
from superagent.console.admin.cells import OfATask, as_json, short
from tasks.actions import settling
from tasks.models import Effect, Notice


@admin.register(Notice)
class NoticeAdmin(OfATask, ReadOnly):
    list_display = ["id", "created_at", "kind", "short_text", "conversation", "state", "reason", "its_task"]
    list_filter = ["state", "kind", "project"]
    search_fields = ["text", "=conversation", "task__id__exact"]
    ordering = ["-id"]
    fields = [
        *("kind", "text", "state", "reason", "effect", "its_task", "event", "approval"),
        *("project", "channel", "conversation", "created_at", "due_at"),
    ]

    @display(description="text")
    def short_text(self, notice: Notice) -> str:
        return short(notice.text)


class Undelivered(admin.SimpleListFilter):
    title = "delivery"
    parameter_name = "undelivered"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("yes", "Undelivered")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Effect]) -> QuerySet[Effect]:
        return queryset.filter(state__in=UNDELIVERED) if self.value() else queryset


@admin.register(Effect)
class EffectAdmin(OfATask, ReadOnly):
    list_display = ["marker", "created_at", "kind", "short_text", "conversation", "state", "short_error", "its_task"]
    list_filter = [Undelivered, "state", "channel", "project"]
    actions = ["send_again"]
    search_fields = ["=marker", "=conversation", "task__id__exact"]
    ordering = ["-id"]
    fields = [
        *("marker", "kind", "whole_payload", "state", "error", "tries", "external_id", "its_task"),
        *("project", "channel", "conversation", "private", "created_at", "due_at", "done_at"),
    ]

    @display(description="text")
    def short_text(self, effect: Effect) -> str:
        return short(effect.payload.get("text", ""))

    @display(description="payload")
    def whole_payload(self, effect: Effect) -> str:
        return as_json(effect.payload)

    @display(description="error")
    def short_error(self, effect: Effect) -> str:
        return short(effect.error)

    @admin.action(description="Send the selected Effects again")
    def send_again(self, request: HttpRequest, selected: QuerySet[Effect]) -> None:
        for effect_id in selected.order_by("id").values_list("id", flat=True):
            with telling_refusals(request):
                messages.success(request, f"{settling.send_again(effect_id, actor=actor(request))} will be sent again.")
