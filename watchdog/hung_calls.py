"""Find model calls and tool calls that never return. This is the backstop for when a call's own timeout fails."""

from datetime import timedelta

from django.db.models import Exists, OuterRef
from django.db.models.functions import Now
from django.utils import timezone

from tasks.actions.execution import steps
from tasks.models import Step, Task
from tasks.policy import Policy
from tasks.states import Status
from tasks.text.templates import render_macro
from watchdog import interventions
from watchdog.escalation import HUNG, Cause, Trouble
from workers import llm
from workers.llm import model_calls
from workers.run_state import RunState

GRACE = timedelta(minutes=2)
TOOL_LIMIT = timedelta(minutes=15)
# These may fetch a repository, run its setup and wait for a check.
SLOW_LIMIT = timedelta(hours=2)
SLOW_TOOLS = ("finish", "open_pull_request", "check_out_pull_request")


def check(policy: Policy) -> None:
    lately = Step.objects.filter(task=OuterRef("id"), number=OuterRef("last_step"), created_at__gt=Now() - GRACE)
    quiet = Task.objects.filter(~Exists(lately), status=Status.RUNNING, updated_at__lt=Now() - GRACE)
    for task in quiet.select_related("role"):
        last = task.steps.filter(number=task.last_step).values_list("created_at", flat=True).first()
        silence = timezone.now() - max(task.updated_at, last or task.updated_at)
        if silence < min(TOOL_LIMIT, _model_time_limit(task, policy)):
            continue
        what, cause, limit = _pending_call(task, policy)
        if silence > limit:
            seen = render_macro(interventions.TEXTS, "hung", what=what, minutes=silence // timedelta(minutes=1))
            earlier = interventions.latest([task.id])[task.id]
            interventions.intervene(task, Trouble(HUNG, cause, seen, task.last_step), earlier, policy)


def _pending_call(task: Task, policy: Policy) -> tuple[str, Cause, timedelta]:
    """Return what the Task waits for, the likely cause of a hang, and the time limit."""
    state = RunState(steps.history(task.id))
    if not state.last_step:
        return "Its repository", Cause.ENVIRONMENT, SLOW_LIMIT
    if not state.turn.is_open:
        return "Its model", Cause.TOOL, _model_time_limit(task, policy)
    name = state.turn.unanswered[0].name if state.turn.unanswered else "finish"
    is_first = not task.steps.filter(kind=Step.Kind.RESULT, data__data__has_any_keys=["path", "exit_code"]).exists()
    is_slow = name in SLOW_TOOLS or (is_first and task.executor_id)
    return f"The tool {name}", Cause.TOOL, SLOW_LIMIT if is_slow else TOOL_LIMIT


def _model_time_limit(task: Task, policy: Policy) -> timedelta:
    try:
        model = model_calls.model_for(policy, "worker", task.model or task.role.model)
    except llm.ModelError:
        return SLOW_LIMIT
    tries = 1 + len(policy.models[model.name].fallback if model.name in policy.models else ())
    return timedelta(seconds=(model.total_seconds + model.idle_seconds) * tries) + GRACE
