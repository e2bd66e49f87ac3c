"""Apply the next intervention to a Task in trouble."""

from collections.abc import Collection

from tasks.actions.governance import watches
from tasks.models import Intervention, Task
from tasks.policy import Policy
from tasks.text.templates import render_macro
from watchdog import escalation
from watchdog.escalation import Trouble
from workers import llm
from workers.llm import model_calls

TEXTS = "prompts/watchdog.j2"
Kind = Intervention.Kind


def latest(task_ids: Collection[str]) -> dict[str, list[Intervention]]:
    """Return each Task's interventions, newest first."""
    found: dict[str, list[Intervention]] = {id: [] for id in task_ids}
    for intervention in Intervention.objects.filter(task__in=task_ids).order_by("-id"):
        found[intervention.task_id].append(intervention)
    return found


def intervene(task: Task, trouble: Trouble, earlier: list[Intervention], policy: Policy) -> None:
    """Apply the next intervention. The order restarts after one that helped, or after an escalation to a person."""
    unsuccessful: list[Intervention] = []
    for intervention in earlier:
        if intervention.helped or intervention.kind == Kind.ESCALATE:
            break
        unsuccessful.insert(0, intervention)
    tried = [intervention.kind for intervention in unsuccessful]
    stronger = _stronger_model(task, policy) if trouble.cause in (escalation.Cause.PLAN, escalation.Cause.INPUT) else ""
    kind = escalation.next_intervention(trouble, tried, has_stronger=bool(stronger))
    since = unsuccessful[0].since if unsuccessful else trouble.since
    new = Intervention(
        task=task, kind=kind, finding=trouble.finding, cause=trouble.cause, text=trouble.seen, since=since
    )
    text = render_macro(TEXTS, kind, trouble=trouble, **({"tried": tried} if kind == Kind.ESCALATE else {}))
    watches.intervene(new, text, after=earlier[0] if earlier else None, model=stronger if kind == Kind.RESTART else "")


def _stronger_model(task: Task, policy: Policy) -> str:
    try:
        row = policy.models.get(model_calls.model_for(policy, "worker", task.model or task.role.model).name)
    except llm.ModelError:
        return ""
    return row.stronger if row else ""
