"""Channels, and people's accounts on them. A channel's settings hold its secrets, so no page shows them."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.decorators import display

from superagent.channels import checking
from superagent.console.admin.base import ForAdmins, ReadOnly, actor
from superagent.narration import count
from tasks.actions import accounts
from tasks.models import Account, Channel


@admin.register(Channel)
class ChannelAdmin(ReadOnly):
    list_display = ["name", "kind", "project", "enabled", "hook_url", "last_error"]
    list_select_related = ["project"]
    search_fields = ["name", "kind"]
    fields = [*list_display, "updated_at"]
    actions = ["test"]

    @display(description="hook URL")
    def hook_url(self, row: Channel) -> str:
        return checking.hook_url(row) or "-"

    @display(description="last error")
    def last_error(self, row: Channel) -> str:
        return checking.without_secrets(row.error, row) or "-"

    @admin.action(description="Test the selected channels")
    def test(self, request: HttpRequest, selected: QuerySet[Channel]) -> None:
        for found in map(checking.check, selected):
            level = messages.SUCCESS if found.ok else messages.ERROR
            messages.add_message(request, level, f"{found.name}: {found.detail} {found.advice}".strip())


@admin.register(Account)
class AccountAdmin(ForAdmins):
    list_display = ["name", "channel", "user", "created_at"]
    list_select_related = ["channel", "user"]
    list_filter = ["channel"]
    search_fields = ["name", "user__username"]
    ordering = ["-id"]
    fields = ["user", "channel", "name"]
    actions = ["unlink"]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.pk = accounts.link(obj.user, obj.channel, obj.name, actor=actor(request)).pk

    @admin.action(description="Unlink the selected accounts")
    def unlink(self, request: HttpRequest, selected: QuerySet[Account]) -> None:
        for account in selected:
            accounts.unlink(account, actor=actor(request))
        messages.success(request, f"Unlinked {count(len(selected), 'account')}.")
