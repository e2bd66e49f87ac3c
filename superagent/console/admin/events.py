"""What the agent heard, what it made of each, and which Tasks listen for more."""

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from superagent.console import labels
from superagent.console.admin.base import ByProject, ForMembers, actor, telling_refusals
from superagent.console.admin.cells import OfATask, as_json, by_label, link, short
from superagent.console.templatetags import shown
from superagent.router import intake
from tasks.models import Event


@admin.register(Event)
class EventAdmin(OfATask, ForMembers):
    list_display = ["short_text", "its_author", "its_verdict", "short_reason", "its_task", "heard"]
    list_filter = [by_label("verdict", _("Verdict"), labels.VERDICTS), ByProject, "addressed", "bot"]
    search_fields = ["text", "=author", "=conversation", "=subject", "key__exact"]
    search_help_text = _("Words of its text; or an author, a conversation, a subject or a key")
    ordering = ["-id"]
    actions = ["run_again"]
    fieldsets = [
        (
            _("What was made of it"),
            {"fields": ["its_verdict", "reason", "its_task", "its_thread", "its_rule", "handed_back"]},
        ),
        (_("What was said"), {"fields": ["text", "author", "account", "addressed", "bot", "private", "whole_payload"]}),
        (_("Where"), {"fields": ["source", "kind", "key", "its_project", "subject", "conversation", "reply_to"]}),
        (_("When"), {"fields": ["time", "created_at", "decided_at", "priority", "tries"]}),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Event]:
        return Event.objects.visible_to(actor(request)).defer("payload")

    @display(description=_("Text"))
    def short_text(self, event: Event) -> str:
        return short(event.text or event.kind)

    @display(description=_("Author"))
    def its_author(self, event: Event) -> str:
        return event.author

    @display(description=_("Verdict"))
    def its_verdict(self, event: Event) -> str:
        return shown.label(event)

    @display(description=_("Reason"))
    def short_reason(self, event: Event) -> str:
        return short(event.reason)

    @display(description=_("Heard"))
    def heard(self, event: Event) -> str:
        return shown.ago(event.created_at)

    @display(description=_("Thread"))
    def its_thread(self, event: Event) -> str:
        return link("thread", event.thread_id)

    @display(description=_("Rule"))
    def its_rule(self, event: Event) -> str:
        return event.rule.name if event.rule else "-"

    @display(description=_("Project"))
    def its_project(self, event: Event) -> str:
        return event.project.name

    @display(description=_("Payload"))
    def whole_payload(self, event: Event) -> str:
        return as_json(event.payload)

    @admin.action(description=_("Run the selected Events again"))
    def run_again(self, request: HttpRequest, selected: QuerySet[Event]) -> None:
        for event_id in selected.order_by("id").values_list("id", flat=True):
            with telling_refusals(request):
                event = intake.run_again(event_id, actor=actor(request))
                messages.success(request, f"{event}: {labels.of(event).text}.")
