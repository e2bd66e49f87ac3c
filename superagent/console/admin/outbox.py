"""News, with whether it was told, and the changes that were made to the outside world."""

from django.contrib import admin
from unfold.decorators import display

from superagent.console.admin.base import ReadOnly
from superagent.console.admin.cells import OfATask, as_json, short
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


@admin.register(Effect)
class EffectAdmin(OfATask, ReadOnly):
    list_display = ["marker", "created_at", "kind", "short_text", "channel", "conversation", "state", "its_task"]
    list_filter = ["state", "project"]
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
