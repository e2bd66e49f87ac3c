"""Lists that are only read: Commands and Executors."""

from django.contrib import admin
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display
from unfold.paginator import InfinitePaginator

from superagent.console.admin.base import ReadOnly
from superagent.console.admin.cells import OfATask, short
from tasks.actions.execution import placement
from tasks.models import Command, Executor


@admin.register(Command)
class CommandAdmin(OfATask, ReadOnly):
    intro = _("A Command is a shell command that ran for long, and so went on in the background.")
    list_before_template = "admin/intro.html"
    list_display = ["short_command", "its_task", "started_at", "ended_at", "exit_code", "stopped"]
    list_filter = [("ended_at", admin.EmptyFieldListFilter), "executor"]
    search_fields = ["task__id__exact", "command__mentions"]
    ordering = ["-id"]
    paginator = InfinitePaginator
    fields = ["command", "its_task", "executor", "started_at", "ended_at", "exit_code", "stopped"]

    def title_of(self, row: Command) -> str:
        return short(row.command, 60)

    @display(description=_("Command"))
    def short_command(self, command: Command) -> str:
        return short(command.command)


@admin.register(Executor)
class ExecutorAdmin(ReadOnly):
    intro = _("An executor holds the Tasks' workspaces and runs their commands. Each adds itself when it starts.")
    list_before_template = "admin/intro.html"
    show_full_result_count = True
    list_display = ["name", "present", "isolation", "labels", "serves", "problem", "seen_at"]
    ordering = ["-seen_at"]
    fields = ["name", "present", "url", "isolation", "labels", "serves", "version", "problem", "seen_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Executor]:
        return Executor.objects.annotate(is_present=Exists(placement.present().filter(name=OuterRef("name"))))

    @display(description=_("Present"), boolean=True)
    def present(self, executor: Executor) -> bool:
        return executor.is_present  # type: ignore[attr-defined]
