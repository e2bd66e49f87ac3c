"""The audit log: one page that searches and exports it, and never counts it."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from superagent.api.audit import AuditFilter, download
from superagent.console.admin.base import ForMembers, actor, projects, sheet
from superagent.console.admin.cells import OfATask, as_json, short
from tasks import audit_log
from tasks.models import AuditEntry, Task

PAGE = 50


@admin.register(AuditEntry)
class AuditAdmin(OfATask, ForMembers):
    fields = ["created_at", "actor", "action", "project", "its_task", "whole_detail"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[AuditEntry]:
        return audit_log.visible_to(actor(request))

    @display(description=_("detail"))
    def whole_detail(self, entry: AuditEntry) -> str:
        return as_json(entry.detail)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponseBase:
        entries, task_id = self.get_queryset(request), request.GET.get("task", "").strip()
        if task_id and not Task.objects.visible_to(actor(request)).filter(id=task_id).exists():
            raise Http404
        search = AuditFilter(request.GET, entries)
        found = search.qs if search.is_valid() else entries.none()
        if search.is_valid() and request.GET.get("format") in audit_log.FORMATS:
            return download(found, request.GET["format"], actor=actor(request))
        if last := self.get_object(request, request.GET.get("after", "0")):
            found = found.filter(audit_log.before(last))
        rows = list(found.order_by("-created_at", "-id")[: PAGE + 1])
        return sheet(
            request,
            "admin/tasks/auditentry/search.html",
            title=_("Audit log"),
            form=search.form,
            projects=projects(request).values_list("name", flat=True),
            rows=[(entry, _summary(entry)) for entry in rows[:PAGE]],
            after=rows[PAGE - 1].id if len(rows) > PAGE else None,
        )


def _summary(entry: AuditEntry) -> str:
    told = {name: value for name, value in entry.detail.items() if name != "project" and value not in ("", None)}
    return short(", ".join(f"{name}: {value}" for name, value in told.items()), 140)
