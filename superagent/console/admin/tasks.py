"""The list of Tasks, and one Task's page. There is no form for a Task: each button calls an action."""

import json
from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST
from unfold.decorators import display

from superagent import narration
from superagent.api import speaking
from superagent.api.downloads import attachment
from superagent.api.outputs import UsageSerializer
from superagent.console.admin.base import ReadOnly, actor, telling_refusals
from superagent.console.admin.cells import short
from tasks.actions import lifecycle, speculation
from tasks.models import Approval, Message, Task
from tasks.states import ENDED, Status

STEPS_A_PAGE = 200
COLOURS: dict[str, str] = {
    Status.RUNNING: "info",
    Status.WAITING_INPUT: "primary",
    Status.WAITING_APPROVAL: "primary",
    Status.NEEDS_HUMAN: "warning",
    Status.SUCCEEDED: "success",
    Status.FAILED: "danger",
}
_VERBS: dict[str, tuple[Callable[..., Task], str]] = {
    "pause": (lifecycle.pause, "Task {} is paused."),
    "resume": (lifecycle.resume, "Task {} goes on."),
    "cancel": (lifecycle.cancel, "Task {} is cancelled."),
    "retry": (lifecycle.retry, "Task {} tries again."),
    "promote": (speculation.promote, "Task {} is promoted."),
}


def _steer(request: HttpRequest, verb: str, task_id: str) -> str:
    """Act, tell the visitor how it went, and return the id of the Task to look at next."""
    act, done = _VERBS[verb]
    with telling_refusals(request):
        task_id = act(task_id, actor=actor(request)).id
        messages.success(request, done.format(task_id))
    return task_id


def _for_selected(verb: str) -> Callable[..., None]:
    def act(page: object, request: HttpRequest, selected: QuerySet[Task]) -> None:
        for task_id in selected.values_list("id", flat=True):
            _steer(request, verb, task_id)

    act.__name__ = verb
    return admin.action(description=f"{verb.capitalize()} the selected Tasks")(act)


@admin.register(Task)
class TaskAdmin(ReadOnly):
    list_display = ["id", "short_goal", "state", "verified", "project", "tokens", "price", "created_at"]
    list_display_links = ["id", "short_goal"]
    list_filter = ["status", "project", "role", "verified", "speculative"]
    list_select_related = ["project"]
    search_fields = ["=id", "goal"]
    ordering = ["-created_at"]
    actions = [_for_selected(verb) for verb in _VERBS]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    def get_queryset(self, request: HttpRequest) -> QuerySet[Task]:
        return Task.objects.visible_to(actor(request))

    @display(description="goal")
    def short_goal(self, task: Task) -> str:
        return short(task.goal)

    @display(description="status", ordering="status", label=COLOURS)
    def state(self, task: Task) -> str:
        return task.status

    @display(description="cost", ordering="cost")
    def price(self, task: Task) -> str:
        return "unknown" if task.cost is None else narration.price(float(task.cost))

    def get_urls(self) -> list[URLPattern]:
        guarded = self.admin_site.admin_view
        return [
            path("<id>/steer/", guarded(require_POST(self.steer)), name="tasks_task_steer"),
            path("<id>/artifacts/<int:artifact>/", guarded(self.download), name="tasks_task_download"),
            *super().get_urls(),
        ]

    def change_view(self, request: HttpRequest, object_id: str, *_: Any, **__: Any) -> HttpResponse:
        task = get_object_or_404(self.get_queryset(request).select_related("project", "role", "thread"), id=object_id)
        pages = Paginator(task.steps.order_by("number"), STEPS_A_PAGE)
        page = pages.get_page(request.GET.get("page", pages.num_pages))
        narrator = narration.Narrator()
        context = {
            **self.admin_site.each_context(request),
            "title": str(task),
            "opts": self.opts,
            "original": task,
            "task": task,
            "colour": COLOURS.get(task.status, ""),
            "verbs": _verbs_for(task),
            "price": narration.price(None if task.cost is None else float(task.cost)),
            "time": narration.duration(UsageSerializer().get_seconds(task)),
            "output": "" if task.output is None else json.dumps(task.output, indent=2, ensure_ascii=False),
            "checks": checks_of(task.evidence),
            "approvals": task.approvals.filter(status=Approval.Status.PENDING),
            "artifacts": task.artifacts.order_by("name"),
            "unheard": task.inbox.filter(kind=Message.Kind.PERSON).exclude(state=Message.State.DELIVERED),
            "page": page,
            "lines": [(step, line) for step in page for line in narrator.tell(step.kind, step.data)],
        }
        return TemplateResponse(request, "admin/tasks/task/page.html", context)

    def steer(self, request: HttpRequest, id: str) -> HttpResponse:
        task_id, verb = get_object_or_404(self.get_queryset(request), id=id).id, request.POST.get("verb", "")
        if verb in _VERBS:
            task_id = _steer(request, verb, task_id)
        elif verb == "say":
            with telling_refusals(request):
                speaking.say(task_id, request.POST.get("text", "").replace("\r\n", "\n"), actor=actor(request))
        else:
            raise Http404
        return redirect("admin:tasks_task_change", task_id)

    def download(self, request: HttpRequest, id: str, artifact: int) -> HttpResponseBase:
        task = get_object_or_404(self.get_queryset(request), id=id)
        return attachment(get_object_or_404(task.artifacts.all(), id=artifact))


def _verbs_for(task: Task) -> list[str]:
    if task.status in ENDED:
        return ["retry"]
    return ["resume" if task.status == Status.NEEDS_HUMAN else "pause", "cancel", *["promote"] * task.speculative]


def checks_of(evidence: dict[str, Any] | None) -> list[tuple[str, list[dict[str, Any]]]]:
    return [
        (check["command"], [_run(name, check[phase]) for phase, name in narration.RUNS.items() if check.get(phase)])
        for check in (evidence or {}).get("checks", [])
    ]


def _run(phase: str, ending: dict[str, Any]) -> dict[str, Any]:
    return {"phase": phase, "passed": narration.passed(ending), "verdict": narration.verdict(ending), **ending}
