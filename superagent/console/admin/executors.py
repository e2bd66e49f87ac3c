"""The read-only pages of Executors and their background Commands."""

from django.contrib import admin
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from unfold.paginator import InfinitePaginator

from superagent.console.admin.base import ReadOnlyAdmin
from superagent.console.admin.columns import TaskLinkMixin, column, shorten
from tasks.actions.execution import placement
from tasks.models import Command, Executor


@admin.register(Command)
class CommandAdmin(TaskLinkMixin, ReadOnlyAdmin):
    intro = _("A Command is a shell command that ran for long, and so went on in the background.")
    list_before_template = "admin/intro.html"
    list_display = ["short_command", "task_link", "started_at", "ended_at", "exit_code", "stopped"]
    list_filter = [("ended_at", admin.EmptyFieldListFilter), "executor"]
    search_fields = ["task__id__exact", "command__mentions"]
    ordering = ["-id"]
    paginator = InfinitePaginator
    fields = ["command", "task_link", "executor", "started_at", "ended_at", "exit_code", "stopped"]
    short_command = column(_("Command"), lambda row: shorten(row.command))

    def title_of(self, row: Command) -> str:
        return shorten(row.command, 60)


@admin.register(Executor)
class ExecutorAdmin(ReadOnlyAdmin):
    intro = _("An executor stores the Tasks' workspaces and runs their commands. Each adds itself when it starts.")
    list_before_template = "admin/intro.html"
    show_full_result_count = True
    list_display = ["name", "present", "isolation", "labels", "serves", "problem", "seen_at"]
    ordering = ["-seen_at"]
    fields = ["name", "present", "url", "isolation", "labels", "serves", "version", "problem", "seen_at"]
    present = column(_("Present"), "is_present", boolean=True)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Executor]:
        return Executor.objects.annotate(is_present=Exists(placement.online().filter(name=OuterRef("name"))))
