"""The pages of workflows. Admins edit them, and a Project's operators start them."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils.translation import gettext_lazy as _

from superagent.console import fields, graph_layout
from superagent.console.admin.base import actor
from superagent.console.admin.columns import column, shorten
from superagent.console.admin.configuration import SpecAdmin, SpecForm, name_field
from tasks.access import Level
from tasks.actions.tasks import creation
from tasks.actors import Actor
from tasks.errors import Refused
from tasks.models import DEFAULT_PROJECT, Project, Role, Workflow

_FIELDS: dict[str, Any] = {"string": forms.CharField, "integer": forms.IntegerField, "number": forms.FloatField}


class _Json(forms.JSONField):
    widget = forms.Textarea({"rows": 3})

    def prepare_value(self, value: Any) -> Any:
        return "" if value is None else super().prepare_value(value)


class WorkflowForm(SpecForm):
    table = Workflow
    groups = {_("What it is"): ["name", "purpose", "role", "input", "nodes"]}

    name = name_field()
    purpose = fields.Prose(
        label=_("Purpose"), help_text=_("One sentence. The agent uses it to choose a workflow."), rows=2
    )
    role = fields.Named(
        Role, label=_("Role"), help_text=_("No node may have more permissions than this Role."), empty=_("The default")
    )
    input = fields.Yaml(label=_("Input"), help_text=_("A JSON Schema, in YAML."), rows=6)
    nodes = fields.Yaml(
        label=_("Nodes"),
        help_text=_("A list in YAML, as in a configuration file."),
        rows=16,
        required=True,
        example="- {id: make, goal: Make the change.}\n- {id: look, after: make, role: reviewer, goal: Review it.}",
    )


class StartForm(forms.Form):
    """The form that starts a workflow. It has a field for each property of the workflow's input."""

    goal = fields.Prose(label=_("Goal"), required=True)
    project = forms.ChoiceField(label=_("Project"), initial=DEFAULT_PROJECT)

    def __init__(self, data: Any, workflow: Workflow, who: Actor) -> None:
        super().__init__(data, initial={"goal": workflow.purpose}, label_suffix="")
        names = Project.objects.filter(who.within(project="name")).order_by("name").values_list("name", flat=True)
        choices = [(name, name) for name in names if who.level(name) >= Level.OPERATOR]
        self.fields["project"].choices = choices  # type: ignore[attr-defined]
        schema = workflow.input or {}
        required, known = schema.get("required", []), schema.get("properties", {})
        self.properties = {f"input_{n}": name for n, name in enumerate(dict.fromkeys([*required, *sorted(known)]))}
        for key, name in self.properties.items():
            self.fields[key] = _field(name, known.get(name, {"type": "string"}), name in required)

    def sections(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [("", list(self))]

    def input(self) -> dict[str, Any] | None:
        given = {name: self.cleaned_data[key] for key, name in self.properties.items()}
        return {name: value for name, value in given.items() if value not in (None, "")} or None


def _field(name: str, schema: Any, required: bool) -> forms.Field:
    schema = schema if isinstance(schema, dict) else {}
    kind, about = str(schema.get("type")), {"label": name, "initial": schema.get("default")}
    about["help_text"] = schema.get("description", "" if kind in (*_FIELDS, "boolean") else "JSON")
    if kind == "boolean":
        return forms.BooleanField(required=False, **about)
    if kind == "string" and "enum" in schema:
        return forms.ChoiceField(choices=[(each, each) for each in ["", *schema["enum"]]], required=required, **about)
    return _FIELDS.get(kind, _Json)(required=required, **about)


@admin.register(Workflow)
class WorkflowAdmin(SpecAdmin):
    heading = _("Workflows")
    intro = _("A workflow is a graph of Tasks that your team runs again and again, such as plan, change and review.")
    empty = _("There is no workflow yet.")
    add_label = _("Add a workflow")
    removal = _("Only a workflow that no Task, Rule or schedule uses can be removed.")
    spec_form = WorkflowForm
    page_template = "admin/configuration/workflow.html"
    for_members = True
    public = ("purpose", "role")
    list_display = ["name", "short_purpose", "size"]

    short_purpose = column(_("Purpose"), lambda workflow: shorten(workflow.purpose))
    size = column(_("Nodes"), lambda workflow: len(workflow.nodes))

    def page_context(self, request: HttpRequest, row: Workflow) -> dict[str, Any]:
        return {"graph": graph_layout.of_workflow(row.nodes), "start_url": self.url("start", row.pk)}

    def get_urls(self) -> list[URLPattern]:
        start = path("<id>/start/", self.admin_site.admin_view(self.start), name="tasks_workflow_start")
        return [start, *super().get_urls()]

    def start(self, request: HttpRequest, id: str) -> HttpResponse:
        workflow, who = self.find(request, id), actor(request)
        form = StartForm(request.POST if request.method == "POST" else None, workflow, who)
        if form.is_valid():
            given = {name: form.cleaned_data[name] for name in ("goal", "project")}
            try:
                task, _made = creation.start(
                    creation.NewTask(**given, workflow=workflow.name, input=form.input()), actor=who
                )
                return redirect("admin:tasks_task_change", task.id)
            except Refused as refusal:
                form.add_error(None, str(refusal))
        return self.page(request, workflow, form=form, start_url="", submit=_("Start it"))
