"""Projects and Roles. A form is one more way to write a document for `apply`, with the same checks and audit."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from superagent.console.admin.base import ForAdmins, actor
from tasks.actions import configuration
from tasks.cleaning import clean
from tasks.configuration import Document
from tasks.errors import Invalid
from tasks.models import Project, Role
from workers.tools import registry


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
        # A browser ends a text area's lines with CRLF, which a shell would take for part of each command.
        typed = {
            setting: value.replace("\r\n", "\n") if isinstance(value, str) else value
            for setting, value in self.cleaned_data.items()
        }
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
            field.widget.attrs["rows"] = {"repo": 1, "purpose": 1, "instructions": 8}.get(db_field.name, 3)
        return field

    def save_model(self, request: HttpRequest, obj: Any, form: SpecForm, change: bool) -> None:
        configuration.apply(form.document(), tools=registry.names(), actor=actor(request))
        obj.pk = type(obj).objects.get(name=obj.name).pk


@admin.register(Project)
class ProjectAdmin(SpecAdmin):
    list_display = ["name", "repo", "isolation", "updated_at"]
    fields = ["name", "repo", "setup", "checks", "env", "services", "isolation", "memory_mb", "processes"]


@admin.register(Role)
class RoleAdmin(SpecAdmin):
    list_display = ["name", "purpose", "capability", "model", "network", "updated_at"]
    fields = ["name", "purpose", "instructions", "capability", "model", "tools", "network"]
