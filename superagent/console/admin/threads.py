"""Threads, each with all that was said of it on any channel, and its Tasks."""

from typing import Any

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST
from unfold.decorators import display

from superagent.api import visibility
from superagent.console import board
from superagent.console.admin.base import ByProject, ForMembers, actor, number, sheet, telling_refusals
from superagent.console.admin.cells import link
from superagent.console.templatetags import shown
from tasks.access import Level
from tasks.actions.routing import threads
from tasks.models import SAY, Effect, Event, Task, Thread
from tasks.text.cleaning import clean

SHOWN = 50


@admin.register(Thread)
class ThreadAdmin(ForMembers):
    list_display = ["its_title", "its_project", "merged", "started"]
    list_filter = [ByProject, "private"]
    list_select_related = ["project"]
    search_fields = ["id__exact", "title__mentions"]
    search_help_text = _("Words of its title, or its id")
    ordering = ["-created_at"]
    sortable_by = ["started"]
    actions = ["merge"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Thread]:
        return visibility.threads(actor(request))

    @display(description=_("Title"))
    def its_title(self, thread: Thread) -> str:
        return thread.title

    @display(description=_("Project"))
    def its_project(self, thread: Thread) -> str:
        return thread.project.name

    @display(description=_("Merged into"))
    def merged(self, thread: Thread) -> str:
        return link("thread", thread.merged_into_id)

    @display(description=_("Started"), ordering="created_at")
    def started(self, thread: Thread) -> str:
        return shown.ago(thread.created_at)

    @admin.action(description=_("Merge the selected Threads into the oldest"))
    def merge(self, request: HttpRequest, selected: QuerySet[Thread]) -> None:
        ids = list(selected.order_by("created_at").values_list("id", flat=True))
        if len(ids) < 2:
            messages.error(request, _("Select two or more Threads."))
            return
        with telling_refusals(request), transaction.atomic():
            for thread_id in ids[1:]:
                kept = threads.merge(thread_id, ids[0], actor=actor(request))
            messages.success(request, _("They are merged into “%(title)s”.") % {"title": kept})

    def get_urls(self) -> list[URLPattern]:
        regroup = self.admin_site.admin_view(require_POST(self.regroup))
        return [path("<id>/regroup/", regroup, name="tasks_thread_regroup"), *super().get_urls()]

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        who, visible = actor(request), self.get_queryset(request)
        thread = get_object_or_404(visible.select_related("project"), id=object_id)
        heard = Event.objects.visible_to(who).filter(thread=thread).defer("payload")
        said = Effect.objects.visible_to(who).filter(thread=thread, kind=SAY)
        if before := number(request.GET.get("before")):
            edge = get_object_or_404(heard, id=before)
            heard, said = heard.filter(id__lt=edge.id), said.filter(created_at__lt=edge.created_at)
        events = list(heard.order_by("-id")[: SHOWN + 1])
        oldest = events[SHOWN - 1] if len(events) > SHOWN else None
        said = said.filter(created_at__gte=oldest.created_at) if oldest else said
        turns: list[Event | Effect] = [*events[:SHOWN], *said.order_by("-id")[:SHOWN]]
        alike = visible.filter(
            project=thread.project, private=thread.private, public=thread.public, merged_into=None
        ).exclude(id=thread.id)
        return sheet(
            request,
            "admin/tasks/thread/page.html",
            title=thread.title,
            opts=self.opts,
            original=thread,
            thread=thread,
            turns=sorted(turns, key=lambda turn: turn.created_at),
            oldest=oldest,
            tasks=board.cards(Task.objects.visible_to(who).filter(thread=thread)).order_by("-created_at")[:SHOWN],
            may_regroup=who.level(thread.project.name) >= Level.OPERATOR and not thread.merged_into_id,
            others=alike.order_by("-created_at")[:SHOWN],
        )

    def regroup(self, request: HttpRequest, id: str) -> HttpResponse:
        who, visible = actor(request), self.get_queryset(request)
        thread = get_object_or_404(visible, id=id)
        with telling_refusals(request):
            if request.POST.get("verb") == "merge":
                into = get_object_or_404(visible, id=clean(request.POST.get("into", "")))
                thread = threads.merge(thread.id, into.id, actor=who)
                messages.success(request, _("They are merged into “%(title)s”.") % {"title": thread})
            elif request.POST.get("verb") == "split":
                # The new Thread takes its title from what is moved, so that must be the visitor's to read.
                event_ids = [number(each) or 0 for each in request.POST.getlist("events")]
                events = Event.objects.visible_to(who).filter(id__in=event_ids).values_list("id", flat=True)
                task_ids = clean(request.POST.getlist("tasks"))
                tasks = Task.objects.visible_to(who).filter(id__in=task_ids).values_list("id", flat=True)
                thread = threads.split(thread.id, list(events), list(tasks), actor=who)
                messages.success(request, _("They have this Thread of their own now."))
            else:
                raise Http404
        return redirect("admin:tasks_thread_change", thread.id)
