"""What people do to a Task: start, cancel, pause, resume and retry it."""

from dataclasses import dataclass, field
from datetime import datetime
from textwrap import shorten
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone

from tasks import limits, wakeups
from tasks.actions import audit
from tasks.actions.transitions import lock, transition
from tasks.actors import Actor
from tasks.cleaning import clean
from tasks.errors import Conflict, Forbidden, Invalid, TooLarge
from tasks.models import DEFAULT_PROJECT, DEFAULT_ROLE, Message, Project, Role, Task, Thread
from tasks.states import ENDED, Status


@dataclass(frozen=True, kw_only=True)
class NewTask:
    goal: str
    project: str = DEFAULT_PROJECT
    role: str = DEFAULT_ROLE
    repo: str = ""
    base_commit: str = ""
    setup: str = ""
    checks: list[str] = field(default_factory=list)
    toolchain: dict[str, Any] = field(default_factory=dict)
    no_sandbox: bool = False
    priority: int = 0
    deadline: datetime | None = None
    max_steps: int = limits.STEPS
    max_tokens: int = limits.TOKENS
    idempotency_key: str = ""


def check_rights(new: NewTask, actor: Actor) -> None:
    """Refuse what reaches past the sandbox or the default caps, unless an admin asks."""
    asked = {
        "name a repository; name its Project instead": new.repo,
        "give a setup command, as it has the network": new.setup,
        "lend a toolchain": new.toolchain,
        "run a Task with no sandbox": new.no_sandbox,
        "raise a Task's caps": new.max_steps > limits.STEPS or new.max_tokens > limits.TOKENS,
    }
    for what, value in asked.items():
        if value and not actor.is_admin:
            raise Forbidden(f"Only an admin may {what}.")


def with_key(key: str, actor: Actor) -> Task | None:
    """The Task that this person made before with the same idempotency key."""
    return Task.objects.filter(created_by=actor.user, idempotency_key=clean(key)).first() if key else None


def start(new: NewTask, *, actor: Actor, retry_of: Task | None = None) -> tuple[Task, bool]:
    """Return the Task, and whether this call made it."""
    check_rights(new, actor)
    if earlier := with_key(new.idempotency_key, actor):
        return earlier, False
    try:
        return _create(new, actor, retry_of), True
    except IntegrityError:
        # Another request with the same key committed between the look and the insert.
        if earlier := with_key(new.idempotency_key, actor):
            return earlier, False
        raise


@transaction.atomic
def _create(new: NewTask, actor: Actor, retry_of: Task | None) -> Task:
    goal = limits.accept(new.goal, "goal", limits.GOAL_CHARACTERS)
    if len(new.checks) > limits.CHECKS:
        raise TooLarge(f"There are {len(new.checks)} checks, and the limit is {limits.CHECKS}.")
    if new.deadline and new.deadline <= timezone.now():
        raise Invalid("The deadline has already passed.")
    project, role = _named(Project, new.project), _named(Role, new.role)
    title = shorten(goal[:1000], 200, placeholder="…")
    task = Task.objects.create(
        project=project,
        role=role,
        thread=retry_of.thread if retry_of else Thread.objects.create(project=project, title=title),
        retry_of=retry_of,
        created_by=actor.user,
        idempotency_key=clean(new.idempotency_key),
        goal=goal,
        priority=new.priority,
        deadline=new.deadline,
        repo=clean(new.repo) or project.repo,
        base_commit=new.base_commit,
        setup=new.setup and limits.accept(new.setup, "setup command", limits.COMMAND_CHARACTERS),
        checks=[limits.accept(check, "check", limits.COMMAND_CHARACTERS) for check in new.checks],
        toolchain=clean(new.toolchain),
        no_sandbox=new.no_sandbox,
        max_steps=new.max_steps,
        max_tokens=new.max_tokens,
    )
    audit.record("task.created", actor=actor, task_id=task.id, project=project.name, role=role.name)
    wakeups.wake_worker(role.capability)
    return task


def _named(model: type[Project] | type[Role], name: str) -> Any:
    if row := model.objects.filter(name__iexact=clean(name)).first():
        return row
    known = ", ".join(model.objects.values_list("name", flat=True)[:20])
    raise Invalid(f"There is no {model.__name__} named {name[:64]!r}; the choices are: {known}.")


@transaction.atomic
def cancel(task_id: str, *, actor: Actor, reason: str = "") -> Task:
    """End a Task and all that it started. Cancelling it again changes nothing."""
    task = lock(task_id)
    if task.status != Status.CANCELLED:
        transition(task, Status.CANCELLED, actor=actor, reason=reason or f"{actor.name} cancelled it.")
        for child_id in task.children.unfinished().values_list("id", flat=True):
            cancel(child_id, actor=actor, reason="Its parent was cancelled.")
    return task


@transaction.atomic
def pause(task_id: str, *, actor: Actor) -> Task:
    task = lock(task_id)
    if task.status != Status.NEEDS_HUMAN:
        transition(task, Status.NEEDS_HUMAN, actor=actor, reason=f"{actor.name} paused it.")
    return task


@transaction.atomic
def resume(task_id: str, *, actor: Actor) -> Task:
    """Let a stopped Task go on, with fresh tries, and with a fresh allowance if it had used up a cap."""
    task = lock(task_id)
    if task.status != Status.NEEDS_HUMAN:
        raise Conflict(f"Task {task.id} is {task.status}, and only a Task that needs a human can be resumed.")
    Message.objects.create(task=task, kind=Message.Kind.RESUMED, sender=actor.name)
    transition(
        task,
        Status.PENDING,
        actor=actor,
        reason=f"{actor.name} resumed it.",
        tries=0,
        spoken_to=True,
        max_steps=task.max_steps if task.model_calls < task.max_steps else task.model_calls + limits.STEPS,
        max_tokens=task.max_tokens if task.tokens < task.max_tokens else task.tokens + limits.TOKENS,
    )
    return task


@transaction.atomic
def retry(task_id: str, *, actor: Actor) -> Task:
    """Start the same work anew in the same Thread, from the repository's present head."""
    old = lock(task_id)
    if old.status not in ENDED:
        raise Conflict(f"Task {old.id} is {old.status}; cancel it before a retry, or let it end.")
    new = NewTask(
        goal=old.goal,
        project=old.project.name,
        role=old.role.name,
        repo="" if old.repo == old.project.repo else old.repo,
        setup=old.setup,
        checks=old.checks,
        toolchain=old.toolchain,
        no_sandbox=old.no_sandbox,
        priority=old.priority,
    )
    task, _ = start(new, actor=actor, retry_of=old)
    audit.record("task.retried", actor=actor, task_id=old.id, retry=task.id)
    return task
