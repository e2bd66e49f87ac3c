"""The console's sidebar."""

from typing import Any

from django.http import HttpRequest
from django.urls import reverse


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    def page(title: str, icon: str, model: str) -> dict[str, str]:
        return {"title": title, "icon": icon, "link": reverse(f"admin:{model}_changelist")}

    for_all = [page("Tasks", "task_alt", "tasks_task"), page("Approvals", "approval", "tasks_approval")]
    if not request.user.is_superuser:
        return [{"items": for_all}]
    groups = {
        "Work": [
            *for_all,
            page("Events", "hearing", "tasks_event"),
            page("Threads", "forum", "tasks_thread"),
            page("Audit log", "history", "tasks_auditentry"),
        ],
        "Configuration": [
            page("Projects", "folder", "tasks_project"),
            page("Roles", "badge", "tasks_role"),
            page("Rules", "rule", "tasks_rule"),
            page("Channels", "cable", "tasks_channel"),
            page("Schedules", "schedule", "tasks_schedule"),
            page("Users", "person", "auth_user"),
            page("Accounts", "link", "tasks_account"),
            page("API tokens", "key", "tasks_apitoken"),
        ],
        "Platform": [
            page("Subscriptions", "rss_feed", "tasks_subscription"),
            page("Notices", "notifications", "tasks_notice"),
            page("Effects", "outbox", "tasks_effect"),
            page("Commands", "terminal", "tasks_command"),
            page("Executors", "dns", "tasks_executor"),
            {"title": "Queues", "icon": "monitoring", "link": "/flower/"},
        ],
    }
    return [{"title": title, "items": items} for title, items in groups.items()]
