"""What the agent heard, what it made of each, and which Tasks listen for more."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import Max, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext
from unfold.decorators import display

from superagent.console import labels
from superagent.console.admin.base import ByProject, ForMembers, actor, number, sheet, telling_refusals
from superagent.console.admin.cells import OfATask, as_json, by_label, short
from superagent.console.templatetags import shown
from superagent.ingest import intake
from tasks.access import Level
from tasks.models import Event
from tasks.text.redaction import redact

SEARCHED = 25_000


@admin.register(Event)
class EventAdmin(OfATask, ForMembers):
    list_display = ["short_text", "its_author", "its_verdict", "short_reason", "its_task", "heard"]
    list_filter = [by_label("verdict", _("Verdict"), labels.VERDICTS), ByProject, "addressed", "bot"]
    search_fields = ["text__mentions", "author__exact", "conversation__exact", "subject__exact", "key__exact"]
    search_help_text = _("Among the latest 25,000: words of its text, an author, a conversation, a subject or a key")
    ordering = ["-id"]
    actions = ["run_again"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Event]:
        return Event.objects.visible_to(actor(request)).defer("payload")

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Event], search_term: str) -> Any:
        # An index of words would slow down hearing, so a search reads the text, and must end somewhere.
        if search_term:
            queryset = queryset.filter(id__gt=Event.objects.aggregate(last=Max("id", default=0))["last"] - SEARCHED)
        return super().get_search_results(request, queryset, search_term)

    @display(description=_("Text"))
    def short_text(self, event: Event) -> str:
        return short(redact(event.text, event.project_id) or event.kind)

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

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        event = get_object_or_404(self.get_queryset(request).select_related("project", "rule"), id=number(object_id))
        facts = {
            _("Project"): event.project.name,
            _("Rule"): event.rule,
            _("Channel"): event.source,
            _("Kind"): event.kind,
            _("Account"): event.account,
            _("Subject"): event.subject,
            _("Conversation"): event.conversation,
            pgettext("of an Event", "Key"): event.key,
            _("In reply to"): event.reply_to,
            _("Priority"): event.priority,
            _("Handed back"): event.handed_back and as_json(event.handed_back),
            _("Payload"): event.payload and as_json(redact(event.payload, event.project_id)),
        }
        about = {"title": self.title_of(event), "opts": self.opts, "original": event, "event": event}
        may_rerun = event.verdict and not event.task_id and actor(request).level(event.project.name) >= Level.OPERATOR
        return sheet(request, "admin/tasks/event/page.html", facts=facts, may_rerun=may_rerun, **about)

    @admin.action(description=_("Run the selected Events again"))
    def run_again(self, request: HttpRequest, selected: QuerySet[Event]) -> None:
        for event_id in selected.order_by("id").values_list("id", flat=True):
            with telling_refusals(request):
                event = intake.run_again(event_id, actor=actor(request))
                messages.success(request, f"{event}: {labels.of(event).text}.")
