"""The audit log."""

from django.contrib import admin
from unfold.decorators import display

from superagent.console.admin.base import ReadOnly
from superagent.console.admin.cells import OfATask, as_json, short
from tasks.models import AuditEntry


@admin.register(AuditEntry)
class AuditAdmin(OfATask, ReadOnly):
    list_display = ["when", "actor", "action", "its_task", "short_detail"]
    search_fields = ["=actor", "action", "task__id__exact"]
    search_help_text = "An actor, an action or a Task's id"
    ordering = ["-id"]
    fields = ["when", "actor", "action", "its_task", "whole_detail"]

    @display(description="when (UTC)")
    def when(self, entry: AuditEntry) -> str:
        return f"{entry.created_at:%Y-%m-%d %H:%M:%S}"

    @display(description="detail")
    def short_detail(self, entry: AuditEntry) -> str:
        told = (f"{name}: {value}" for name, value in entry.detail.items() if value not in ("", None))
        return short(", ".join(told), 100)

    @display(description="detail")
    def whole_detail(self, entry: AuditEntry) -> str:
        return as_json(entry.detail)
