"""Users and their API tokens."""

from typing import Any

from django.contrib import admin, messages
from django.contrib.auth.admin import UserAdmin as DjangoUserAdmin
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm

from superagent.console.admin.base import ForAdmins, actor
from superagent.narration import count
from tasks.actions import audit, people
from tasks.models import ApiToken

admin.site.unregister([Group, User])


@admin.register(User)
class UserAdmin(DjangoUserAdmin, ForAdmins):
    form = UserChangeForm
    add_form = UserCreationForm
    change_password_form = AdminPasswordChangeForm
    list_display = ["username", "email", "is_active", "is_staff", "is_superuser", "last_login"]
    list_filter = ["is_active", "is_superuser", "groups"]
    fieldsets = [
        (None, {"fields": ["username", "password", "first_name", "last_name", "email"]}),
        ("Access", {"fields": ["is_active", "is_staff", "is_superuser", "groups"]}),
    ]

    def log_addition(self, request: HttpRequest, obj: User, message: Any) -> Any:
        audit.record("user.created", actor=actor(request), user=obj.username)
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: User, message: Any) -> Any:
        logged = super().log_change(request, obj, message)
        groups = sorted(obj.groups.values_list("name", flat=True))
        access = {"active": obj.is_active, "staff": obj.is_staff, "admin": obj.is_superuser, "groups": groups}
        audit.record(
            "user.changed", actor=actor(request), user=obj.username, change=logged.get_change_message(), access=access
        )
        return logged


@admin.register(ApiToken)
class ApiTokenAdmin(ForAdmins):
    list_display = ["name", "user", "created_at"]
    list_select_related = ["user"]
    search_fields = ["name", "user__username"]
    ordering = ["-id"]
    fields = ["user", "name"]
    actions = ["revoke"]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.secret = people.issue_token(obj.user, obj.name, actor=actor(request))

    def log_addition(self, request: HttpRequest, obj: ApiToken, message: Any) -> None:
        """The action wrote the audit entry, and `obj` is only the form's draft."""

    def response_add(self, request: HttpRequest, obj: ApiToken, post_url_continue: str | None = None) -> HttpResponse:
        # In this answer alone: a message after a redirect would pass through a cookie.
        context = {**self.admin_site.each_context(request), "title": "New API token", "opts": self.opts, "token": obj}
        return TemplateResponse(request, "admin/tasks/apitoken/issued.html", context)

    @admin.action(description="Revoke the selected tokens")
    def revoke(self, request: HttpRequest, selected: QuerySet[ApiToken]) -> None:
        for token in selected:
            people.revoke_token(token, actor=actor(request))
        messages.success(request, f"Revoked {count(len(selected), 'token')}.")
