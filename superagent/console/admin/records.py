"""Lists that are only read: Threads, Commands, Executors and the audit log."""

import json

from django.contrib import admin
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator
from unfold.decorators import display

from superagent.console.admin.base import ReadOnly
from tasks.actions import executors
from tasks.models import AuditEntry, Command, Executor, Thread


def _task_link(task_id: str | None) -> str:
    if task_id is None:
        return "-"
    return format_html(
        '<a class="text-link" href="{}">{}</a>', reverse("admin:tasks_task_change", args=[task_id]), task_id
    )


@admin.register(Thread)
class ThreadAdmin(ReadOnly):
    list_display = ["title", "project", "created_at"]
    list_filter = ["project"]
    list_select_related = ["project"]
    search_fields = ["=id", "title"]
    ordering = ["-created_at"]
    fields = ["id", "title", "project", "created_at", "its_tasks"]

    @display(description="Tasks")
    def its_tasks(self, thread: Thread) -> str:
        rows = thread.tasks.order_by("created_at").values_list("id", "status")
        return format_html_join("", "<p>{} {}</p>", ((_task_link(task_id), status) for task_id, status in rows))


@admin.register(Command)
class CommandAdmin(ReadOnly):
    list_display = ["short_command", "its_task", "started_at", "ended_at", "exit_code", "stopped"]
    list_filter = [("ended_at", admin.EmptyFieldListFilter), "executor"]
    search_fields = ["=task__id", "command"]
    ordering = ["-id"]
    fields = ["command", "its_task", "executor", "started_at", "ended_at", "exit_code", "stopped"]

    @display(description="command")
    def short_command(self, command: Command) -> str:
        return Truncator(command.command[:200]).chars(80)

    @display(description="Task")
    def its_task(self, command: Command) -> str:
        return _task_link(command.task_id)


@admin.register(Executor)
class ExecutorAdmin(ReadOnly):
    list_display = ["name", "present", "isolation", "problem", "seen_at"]
    ordering = ["-seen_at"]
    fields = ["name", "present", "url", "isolation", "problem", "seen_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Executor]:
        return Executor.objects.annotate(is_present=Exists(executors.present().filter(name=OuterRef("name"))))

    @display(boolean=True)
    def present(self, executor: Executor) -> bool:
        return executor.is_present  # type: ignore[attr-defined]


@admin.register(AuditEntry)
class AuditAdmin(ReadOnly):
    list_display = ["when", "actor", "action", "its_task", "short_detail"]
    search_fields = ["=actor", "action", "task__id__exact"]
    search_help_text = "An actor, an action or a Task's id"
    ordering = ["-id"]
    fields = ["when", "actor", "action", "its_task", "whole_detail"]

    @display(description="when (UTC)")
    def when(self, entry: AuditEntry) -> str:
        return f"{entry.created_at:%Y-%m-%d %H:%M:%S}"

    @display(description="Task")
    def its_task(self, entry: AuditEntry) -> str:
        return _task_link(entry.task_id)

    @display(description="detail")
    def short_detail(self, entry: AuditEntry) -> str:
        told = (f"{name}: {value}" for name, value in entry.detail.items() if value not in ("", None))
        return Truncator(", ".join(told)[:300]).chars(100)

    @display(description="detail")
    def whole_detail(self, entry: AuditEntry) -> str:
        return format_html("<pre>{}</pre>", json.dumps(entry.detail, indent=2, ensure_ascii=False))
