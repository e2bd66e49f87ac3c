"""Held tool calls, each on a page with all that its approver needs."""

import json
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST
from unfold.decorators import display

from superagent.api import visibility
from superagent.console import labels
from superagent.console.admin.base import ForMembers, actor, keeping_words, sheet
from superagent.console.admin.cells import OfATask, by_label, short
from superagent.console.admin.tasks import checks_of
from superagent.console.templatetags import shown
from tasks.actions.governance import approvals
from tasks.actions.governance.approvals import Decision
from tasks.models import Approval

FOR_TASK = "approve_for_task"


@admin.register(Approval)
class ApprovalAdmin(OfATask, ForMembers):
    list_display = ["short_cause", "state", "its_tool", "its_task", "decider", "asked"]
    list_filter = [by_label("status", _("State"), labels.DECISIONS), "escalated"]
    search_fields = ["id__exact", "=tool", "task__id__exact"]
    search_help_text = _("A tool, or the id of an Approval or a Task")
    ordering = ["-created_at"]
    sortable_by = ["asked"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return visibility.approvals(actor(request)).defer("diff", "evidence", "arguments")

    @display(description=_("Why it is held"))
    def short_cause(self, approval: Approval) -> str:
        return short(approval.cause)

    @display(description=_("State"))
    def state(self, approval: Approval) -> str:
        return shown.label(approval)

    @display(description=_("Tool"))
    def its_tool(self, approval: Approval) -> str:
        return approval.tool

    @display(description=_("Decided by"))
    def decider(self, approval: Approval) -> str:
        return approval.decided_by

    @display(description=_("Asked"), ordering="created_at")
    def asked(self, approval: Approval) -> str:
        return shown.ago(approval.created_at)

    def get_urls(self) -> list[URLPattern]:
        decide = self.admin_site.admin_view(require_POST(self.decide))
        return [path("<id>/decide/", decide, name="tasks_approval_decide"), *super().get_urls()]

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        approval = get_object_or_404(visibility.approvals(actor(request)).select_related("task__project"), id=object_id)
        needed = approvals.level_to_decide(approval)
        return sheet(
            request,
            "admin/tasks/approval/page.html",
            title=self.title_of(approval),
            opts=self.opts,
            original=approval,
            approval=approval,
            arguments=[
                (name, value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False))
                for name, value in approval.arguments.items()
            ],
            checks=checks_of(approval.evidence),
            may_decide=actor(request).level(approval.task.project.name) >= needed,
            needs_another=approvals.needs_someone_else(approval, actor(request)),
            deciders=f"{approval.task.project.name}:{needed}",
        )

    def decide(self, request: HttpRequest, id: str) -> HttpResponse:
        approval, chosen = get_object_or_404(self.get_queryset(request), id=id), request.POST.get("decision", "")
        if chosen not in (*Decision, FOR_TASK):
            raise Http404
        decision = Decision.APPROVE if chosen == FOR_TASK else Decision(chosen)
        with keeping_words(request, "reason") as reason:
            approvals.decide(approval.id, decision, actor=actor(request), reason=reason, for_task=chosen == FOR_TASK)
            messages.success(request, _("Your decision is recorded."))
            return redirect("admin:tasks_task_change", approval.task_id)
        return redirect("admin:tasks_approval_change", approval.id)
