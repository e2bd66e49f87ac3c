"""What the agent heard, what it made of each, and which Tasks listen for more."""

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.decorators import display

from superagent.console.admin.base import ReadOnly, actor, telling_refusals
from superagent.console.admin.cells import OfATask, as_json, link, short
from superagent.router import intake
from tasks.models import Event, Subscription


@admin.register(Event)
class EventAdmin(OfATask, ReadOnly):
    list_display = ["id", "created_at", "author", "short_text", "verdict", "short_reason", "its_task"]
    list_display_links = ["id", "short_text"]
    list_filter = ["verdict", "project", "addressed", "bot"]
    search_fields = ["text", "=author", "=conversation", "=subject", "key__exact"]
    search_help_text = "Words of its text; or an author, a conversation, a subject or a key"
    ordering = ["-id"]
    actions = ["run_again"]
    fieldsets = [
        ("What was made of it", {"fields": ["verdict", "reason", "its_task", "its_thread", "rule", "handed_back"]}),
        (
            "What was said",
            {"fields": ["text", "author", "account", "user", "addressed", "bot", "private", "whole_payload"]},
        ),
        ("Where", {"fields": ["source", "kind", "key", "project", "subject", "conversation", "reply_to"]}),
        ("When", {"fields": ["time", "created_at", "decided_at", "priority", "tries"]}),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Event]:
        return Event.objects.defer("payload")

    @display(description="text")
    def short_text(self, event: Event) -> str:
        return short(event.text or event.kind)

    @display(description="reason")
    def short_reason(self, event: Event) -> str:
        return short(event.reason)

    @display(description="Thread")
    def its_thread(self, event: Event) -> str:
        return link("thread", event.thread_id)

    @display(description="payload")
    def whole_payload(self, event: Event) -> str:
        return as_json(event.payload)

    @admin.action(description="Run the selected Events again")
    def run_again(self, request: HttpRequest, selected: QuerySet[Event]) -> None:
        for event_id in selected.order_by("id").values_list("id", flat=True):
            with telling_refusals(request):
                event = intake.run_again(event_id, actor=actor(request))
                messages.success(request, f"{event}: {event.verdict or 'it waits for the Router'}.")


@admin.register(Subscription)
class SubscriptionAdmin(OfATask, ReadOnly):
    list_display = fields = ["subject", "its_task", "created_at"]
    search_fields = ["subject", "task__id__exact"]
    ordering = ["-id"]
