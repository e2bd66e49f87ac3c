"""Held tool calls, each on a page with all that its approver needs."""

import json
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST

from superagent.api import visibility
from superagent.console.admin.base import ReadOnly, actor, telling_refusals
from superagent.console.admin.cells import OfATask
from superagent.console.admin.tasks import checks_of
from tasks.actions import approvals
from tasks.actions.approvals import Decision
from tasks.models import Approval


@admin.register(Approval)
class ApprovalAdmin(OfATask, ReadOnly):
    list_display = ["id", "status", "escalated", "tool", "cause", "its_task", "decided_by", "created_at"]
    list_filter = ["status", "escalated"]
    search_fields = ["=id", "=tool", "task__id__exact"]
    ordering = ["-created_at"]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return visibility.approvals(actor(request))

    def get_urls(self) -> list[URLPattern]:
        decide = self.admin_site.admin_view(require_POST(self.decide))
        return [path("<id>/decide/", decide, name="tasks_approval_decide"), *super().get_urls()]

    def change_view(self, request: HttpRequest, object_id: str, *_: Any, **__: Any) -> HttpResponse:
        approval = get_object_or_404(self.get_queryset(request).select_related("task__project"), id=object_id)
        context = {
            **self.admin_site.each_context(request),
            "title": str(approval),
            "opts": self.opts,
            "original": approval,
            "approval": approval,
            "arguments": [
                (name, value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False))
                for name, value in approval.arguments.items()
            ],
            "checks": checks_of(approval.evidence),
        }
        return TemplateResponse(request, "admin/tasks/approval/page.html", context)

    def decide(self, request: HttpRequest, id: str) -> HttpResponse:
        approval, decision = get_object_or_404(self.get_queryset(request), id=id), request.POST.get("decision", "")
        if decision not in list(Decision):
            raise Http404
        reason = request.POST.get("reason", "").replace("\r\n", "\n")
        with telling_refusals(request):
            approvals.decide(approval.id, Decision(decision), actor=actor(request), reason=reason)
            messages.success(request, "Your decision is recorded.")
        return redirect("admin:tasks_approval_change", approval.id)
