"""Which Task hears the Events about each subject."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet, Value
from django.db.models.functions import Concat
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display
from unfold.paginator import InfinitePaginator

from superagent.api import visibility
from superagent.console.admin.base import actor
from superagent.console.admin.cells import link, short
from superagent.console.admin.explained import Explained
from superagent.console.templatetags.shown import clock
from tasks.access import Level
from tasks.actions.routing import subscriptions
from tasks.actors import Actor
from tasks.models import Subscription
from tasks.text.redaction import redact
from tasks.text.references import task_subject


@admin.register(Subscription)
class SubscriptionAdmin(Explained):
    heading = _("Subscriptions")
    intro = _(
        "A Subscription sends all that happens to one subject, such as a pull request, straight to the Task that "
        "cares about it. Tasks make their own."
    )
    empty = _("No Task follows a subject yet. One appears when a Task opens a pull request or works on an issue.")
    for_members = True
    buttons = ("remove",)
    list_display = ["short_subject", "its_task", "since"]
    list_select_related = ["task"]
    search_fields = ["subject__exact", "task__id__exact"]
    search_help_text = _("A whole subject, or a Task's id")
    ordering = ["-id"]
    paginator = InfinitePaginator

    def visible(self, who: Actor) -> QuerySet[Subscription]:
        return visibility.subscriptions(who)

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Subscription], search_term: str) -> Any:
        # Each Task has one to itself, which cannot be removed and would drown the rest of the list.
        others = queryset.exclude(subject=Concat(Value(task_subject("")), "task_id"))
        return super().get_search_results(request, others, search_term)

    def facts(self, request: HttpRequest, row: Subscription) -> dict[Any, Any]:
        return {_("Subject"): row.subject, _("Task"): self.its_task(row), _("Since"): clock(row.created_at)}

    def page_context(self, request: HttpRequest, row: Subscription) -> dict[str, Any]:
        if actor(request).level(row.task.project.name) < Level.OPERATOR:
            return {}
        return {"removal": _("The Task will no longer hear of this subject. Its Events will be judged like any other.")}

    def remove(self, request: HttpRequest, row: Subscription) -> str:
        subscriptions.remove(row, actor=actor(request))
        messages.success(request, _("%(name)s is removed.") % {"name": row.subject})
        return self.url("changelist")

    @display(description=_("Subject"))
    def short_subject(self, row: Subscription) -> str:
        return short(row.subject)

    @display(description=_("Task"))
    def its_task(self, row: Subscription) -> str:
        return format_html("{} {}", link("task", row.task_id), short(redact(row.task.goal, row.task.project_id), 60))

    @display(description=_("Since"))
    def since(self, row: Subscription) -> Any:
        return clock(row.created_at)
