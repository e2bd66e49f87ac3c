"""The console's sidebar. A list's line shows only to those whom its admin lets in."""

from typing import Any

from django.apps import apps
from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse
from django.utils.translation import gettext as _

Line = dict[str, Any] | None


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    def page(title: str, icon: str, link: str, *, for_admins: bool = False) -> Line:
        if for_admins and not request.user.is_superuser:
            return None
        # The theme would also light a line whose address merely begins this page's.
        active = request.path == link or (link != reverse("admin:index") and request.path.startswith(link))
        return {"title": title, "icon": icon, "link": link, "active": active}

    def rows(title: str, icon: str, model: str) -> Line:
        if not admin.site.get_model_admin(apps.get_model(model)).has_view_permission(request):
            return None
        return page(title, icon, reverse(f"admin:{model.replace('.', '_').lower()}_changelist"))

    groups = {
        "": [
            page(_("Home"), "home", reverse("admin:index")),
            page(_("Chat"), "chat", reverse("chat")),
            page(_("Board"), "view_kanban", reverse("board")),
            rows(_("Tasks"), "task_alt", "tasks.Task"),
            rows(_("Approvals"), "approval", "tasks.Approval"),
            rows(_("Threads"), "forum", "tasks.Thread"),
            rows(_("Events"), "hearing", "tasks.Event"),
            page(_("Recall"), "search", reverse("recall")),
            rows(_("Memory"), "psychology", "tasks.Memory"),
            page(_("Metrics"), "bar_chart", reverse("metrics")),
            rows(_("Audit log"), "history", "tasks.AuditEntry"),
        ],
        _("Configuration"): [
            rows(_("Projects"), "folder", "tasks.Project"),
            rows(_("Documents"), "description", "tasks.SharedDocument"),
            rows(_("Roles"), "badge", "tasks.Role"),
            rows(_("Rules"), "rule", "tasks.Rule"),
            rows(_("Workflows"), "account_tree", "tasks.Workflow"),
            rows(_("Quotas"), "speed", "tasks.Quota"),
            rows(_("Models"), "neurology", "tasks.LanguageModel"),
            rows(_("Tool servers"), "handyman", "tasks.ToolServer"),
            rows(_("Channels"), "cable", "tasks.Channel"),
            rows(_("Schedules"), "schedule", "tasks.Schedule"),
        ],
        _("People"): [
            rows(_("People"), "person", "auth.User"),
            rows(_("Accounts"), "link", "tasks.Account"),
            rows(_("API tokens"), "key", "tasks.ApiToken"),
        ],
        _("Platform"): [
            rows(_("Subscriptions"), "rss_feed", "tasks.Subscription"),
            rows(_("Notices"), "notifications", "tasks.Notice"),
            rows(_("Effects"), "outbox", "tasks.Effect"),
            rows(_("Commands"), "terminal", "tasks.Command"),
            rows(_("Executors"), "dns", "tasks.Executor"),
            rows(_("Machines"), "laptop", "tasks.Machine"),
            page(_("Queues"), "monitoring", "/flower/", for_admins=True),
        ],
    }
    shown = {title: [line for line in lines if line] for title, lines in groups.items()}
    return [{"title": title, "items": lines, "collapsible": bool(title)} for title, lines in shown.items() if lines]
