"""Projects, Roles and Rules. A form is one more way to write a document for `apply`, with the same checks and audit."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Model
from django.http import HttpRequest

from superagent.console.admin.base import ForAdmins, actor
from tasks.actions import configuration
from tasks.cleaning import clean
from tasks.configuration import Document
from tasks.errors import Invalid
from tasks.models import Project, Role, Rule
from workers.tools import registry


def _as_typed(value: Any) -> Any:
    if isinstance(value, Model):
        return str(value)
    # A browser ends a text area's lines with CRLF, which a shell would take for part of each command.
    return value.replace("\r\n", "\n") if isinstance(value, str) else value


class SpecForm(forms.ModelForm):
    def clean_name(self) -> str:
        name = self.cleaned_data["name"]
        if type(self.instance).objects.filter(name__iexact=name).exists():
            raise forms.ValidationError("This name is taken.")
        return name

    def clean(self) -> None:
        if not self.errors:
            try:
                Document.read(self.document(), registry.names())
            except Invalid as error:
                raise forms.ValidationError(str(error)) from None

    def document(self) -> dict[str, Any]:
        section = next(name for name, spec in Document.sections().items() if isinstance(self.instance, spec.table))
        typed = {setting: _as_typed(value) for setting, value in self.cleaned_data.items()}
        return clean({section: [{"name": self.instance.name, **typed}]})


class SpecAdmin(ForAdmins):
    form = SpecForm
    search_fields = ["name"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        # Files, scripts and Tasks refer to a row by its name.
        return ["name"] if obj else []

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if field and isinstance(field.widget, forms.Textarea):
            field.widget.attrs["rows"] = {"repo": 1, "purpose": 1, "digest": 1, "instructions": 8}.get(db_field.name, 3)
        return field

    def save_model(self, request: HttpRequest, obj: Any, form: SpecForm, change: bool) -> None:
        configuration.apply(form.document(), tools=registry.names(), actor=actor(request))
        obj.pk = type(obj).objects.get(name=obj.name).pk


@admin.register(Project)
class ProjectAdmin(SpecAdmin):
    list_display = ["name", "repo", "autonomy", "isolation", "updated_at"]
    fieldsets = [
        (None, {"fields": ["name", "description", "repo", "setup", "checks"]}),
        ("Sandbox", {"fields": ["env", "services", "isolation", "memory_mb", "processes"]}),
        ("Acting and speaking", {"fields": ["autonomy", "confidence", "notify", "timezone", "quiet_hours", "digest"]}),
    ]


@admin.register(Role)
class RoleAdmin(SpecAdmin):
    list_display = ["name", "purpose", "capability", "model", "network", "updated_at"]
    fields = ["name", "purpose", "instructions", "capability", "model", "tools", "network"]


@admin.register(Rule)
class RuleAdmin(SpecAdmin):
    list_display = ["name", "order", "enabled", "when", "then", "project", "role", "debounce"]
    list_select_related = ["project", "role"]
    fieldsets = [
        (None, {"fields": ["name", "order", "enabled", "when", "then", "instructions"]}),
        ("Its work", {"fields": ["project", "role", "priority", "confidence", "debounce", "group_by"]}),
    ]
