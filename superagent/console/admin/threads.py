"""Threads, each with its Events and Tasks."""

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html_join
from unfold.decorators import display

from superagent.console.admin.base import ReadOnly, actor, telling_refusals
from superagent.console.admin.cells import link, short
from superagent.narration import count
from tasks.actions import threads
from tasks.models import Thread

EVENTS_SHOWN = 200


@admin.register(Thread)
class ThreadAdmin(ReadOnly):
    list_display = ["title", "project", "private", "merged", "created_at"]
    list_filter = ["project", "private", ("merged_into", admin.EmptyFieldListFilter)]
    list_select_related = ["project"]
    search_fields = ["=id", "title"]
    ordering = ["-created_at"]
    fields = ["id", "title", "project", "private", "merged", "created_at", "its_tasks", "its_events"]
    actions = ["merge"]

    @display(description="merged into")
    def merged(self, thread: Thread) -> str:
        return link("thread", thread.merged_into_id)

    @display(description="Tasks")
    def its_tasks(self, thread: Thread) -> str:
        tasks = thread.tasks.order_by("created_at").only("thread", "status", "goal")
        return format_html_join("", "<p>{} {}: {}</p>", ((link("task", t.id), t.status, short(t.goal)) for t in tasks))

    @display(description="Latest Events")
    def its_events(self, thread: Thread) -> str:
        events = list(thread.events.order_by("-id").defer("payload")[:EVENTS_SHOWN])[::-1]
        rows = ((link("event", e.id), e.author, short(e.text, 200), e.verdict or "undecided") for e in events)
        return format_html_join("", "<p>{} {}: {} <em>({})</em></p>", rows)

    @admin.action(description="Merge the selected Threads into the oldest")
    def merge(self, request: HttpRequest, selected: QuerySet[Thread]) -> None:
        ids = list(selected.order_by("created_at").values_list("id", flat=True))
        if len(ids) < 2:
            messages.error(request, "Select two or more Threads.")
            return
        with telling_refusals(request), transaction.atomic():
            for thread_id in ids[1:]:
                kept = threads.merge(thread_id, ids[0], actor=actor(request))
            messages.success(request, f"Merged {count(len(ids) - 1, 'Thread')} into “{kept}”.")
