"""The audit log: one page that searches and exports it. The log is too large to count."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.utils.translation import gettext_lazy as _

from superagent.api.audit import AuditFilter, download
from superagent.console.admin.base import MemberAdmin, actor, render_page, visible_projects
from superagent.console.admin.columns import TaskLinkMixin, as_json, column, shorten
from tasks import audit_log
from tasks.models import AuditEntry, Task

PAGE = 50


@admin.register(AuditEntry)
class AuditAdmin(TaskLinkMixin, MemberAdmin):
    fields = ["created_at", "actor", "action", "project", "task_link", "whole_detail"]
    whole_detail = column(_("detail"), lambda entry: as_json(entry.detail))

    def get_queryset(self, request: HttpRequest) -> QuerySet[AuditEntry]:
        return audit_log.visible_to(actor(request))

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
        return render_page(
            request,
            "admin/tasks/auditentry/search.html",
            title=_("Audit log"),
            form=search.form,
            projects=visible_projects(request).values_list("name", flat=True),
            rows=[(entry, _summary(entry)) for entry in rows[:PAGE]],
            after=rows[PAGE - 1].id if len(rows) > PAGE else None,
        )


def _summary(entry: AuditEntry) -> str:
    details = {name: value for name, value in entry.detail.items() if name != "project" and value not in ("", None)}
    return shorten(", ".join(f"{name}: {value}" for name, value in details.items()), 140)
