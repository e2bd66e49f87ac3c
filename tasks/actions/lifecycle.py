"""What people do to a Task: start, cancel, pause, resume, retry and follow up."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from tasks import limits, references, wakeups
from tasks.access import Level
from tasks.actions import audit, machines, subscriptions, threads
from tasks.actions.transitions import lock_as, transition
from tasks.actors import Actor
from tasks.cleaning import clean
from tasks.errors import Conflict, Forbidden, Invalid, TooLarge
from tasks.models import DEFAULT_PROJECT, DEFAULT_ROLE, Checkpoint, Event, Message, Project, Role, Task, Thread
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
    machine: str = ""
    no_sandbox: bool = False
    pull_request: bool = False
    priority: int = 0
    deadline: datetime | None = None
    max_steps: int = limits.STEPS
    max_tokens: int | None = None
    subscribe: list[str] = field(default_factory=list)
    idempotency_key: str = ""


@dataclass(frozen=True)
class Cause:
    """Where a Task came from. The fields are explained on the model."""

    thread: Thread | None = None
    origin: Event | None = None
    background: str = ""
    asked: bool = True
    speculative: bool = False


DIRECT = Cause()


def check_rights(new: NewTask, actor: Actor) -> None:
    """Refuse what reaches past the sandbox or the default caps, unless an admin asks."""
    asked = {
        "name a repository; name its Project instead": new.repo,
        "give a setup command, as it has the network": new.setup,
        "lend a toolchain": new.toolchain,
        "run a Task with no sandbox": new.no_sandbox,
        "raise a Task's cap on steps": new.max_steps > limits.STEPS,
    }
    for what, value in asked.items():
        if value and not actor.is_admin:
            raise Forbidden(f"Only an admin may {what}.")


def with_key(key: str, actor: Actor) -> Task | None:
    """The Task that this person made before with the same idempotency key."""
    return Task.objects.filter(created_by=actor.user, idempotency_key=clean(key)).first() if key else None


def start(new: NewTask, *, actor: Actor, cause: Cause = DIRECT) -> tuple[Task, bool]:
    """Return the Task, and whether this call made it."""
    check_rights(new, actor)
    if earlier := with_key(new.idempotency_key, actor):
        return earlier, False
    try:
        return _create(new, actor, cause), True
    except IntegrityError:
        # Another request with the same key committed between the look and the insert.
        if earlier := with_key(new.idempotency_key, actor):
            return earlier, False
        raise


@transaction.atomic
def _create(new: NewTask, actor: Actor, cause: Cause, **links: object) -> Task:
    goal = limits.accept(new.goal, "goal", limits.GOAL_CHARACTERS)
    for what, given, limit in (
        ("checks", new.checks, limits.CHECKS),
        ("subjects", new.subscribe, limits.SUBSCRIPTIONS),
    ):
        if len(given) > limit:
            raise TooLarge(f"There are {len(given)} {what}, and the limit is {limit}.")
    if new.deadline and new.deadline <= timezone.now():
        raise Invalid("The deadline has already passed.")
    project = named(Project.objects.filter(actor.within(project="name")), new.project)
    role = named(Role.objects.all(), new.role)
    actor.require(Level.OPERATOR, project.name)
    task = Task.objects.create(
        **links,
        project=project,
        role=role,
        thread=cause.thread or _thread_for(project, goal, new.subscribe),
        origin=cause.origin,
        background=clean(cause.background),
        asked=cause.asked,
        speculative=cause.speculative,
        created_by=actor.user,
        person=actor.user.get_username() if actor.user else cause.origin.person if cause.origin else "",
        scope=actor.stored_scope,
        idempotency_key=clean(new.idempotency_key),
        goal=goal,
        fingerprint=_fingerprint(goal, new, cause),
        priority=new.priority,
        deadline=new.deadline,
        repo=clean(new.repo) or project.repo,
        base_commit=new.base_commit,
        setup=new.setup and limits.accept(new.setup, "setup command", limits.COMMAND_CHARACTERS),
        checks=[limits.accept(check, "check", limits.COMMAND_CHARACTERS) for check in new.checks],
        toolchain=clean(new.toolchain),
        machine=machines.for_new_task(clean(new.machine), project, actor) if new.machine else None,
        no_sandbox=new.no_sandbox,
        pull_request=new.pull_request,
        max_steps=new.max_steps,
        max_tokens=new.max_tokens,
    )
    subscriptions.add(task, [references.task_subject(task.id), *new.subscribe])
    audit.record("task.created", actor=actor, task_id=task.id, project=project.name, role=role.name)
    wakeups.wake_worker(role.capability)
    return task


def _fingerprint(goal: str, new: NewTask, cause: Cause) -> str:
    inputs = [goal.split(), new.role.lower(), new.repo, new.setup, new.checks, cause.background]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def _thread_for(project: Project, goal: str, subjects: list[str]) -> Thread:
    known = threads.named(clean(subjects), Q(project=project, private=False))
    return Thread.objects.get(id=known) if known else threads.begin(project, goal)


def named(rows: QuerySet[Project] | QuerySet[Role], name: str) -> Any:
    if row := rows.filter(name__iexact=clean(name)).first():
        return row
    known = ", ".join(rows.values_list("name", flat=True)[:20]) or "none; ask an admin for access"
    raise Invalid(f"There is no {rows.model.__name__} named {name[:64]!r}; the choices are: {known}.")


@transaction.atomic
def cancel(task_id: str, *, actor: Actor, reason: str = "") -> Task:
    """End a Task and all that it started. Cancelling it again changes nothing."""
    task = lock_as(task_id, actor)
    if task.status != Status.CANCELLED:
        transition(task, Status.CANCELLED, actor=actor, reason=reason or f"{actor.name} cancelled it.")
        for child_id in task.children.unfinished().values_list("id", flat=True):
            cancel(child_id, actor=actor, reason="Its parent was cancelled.")
    return task


@transaction.atomic
def pause(task_id: str, *, actor: Actor) -> Task:
    task = lock_as(task_id, actor)
    if task.status != Status.NEEDS_HUMAN:
        transition(task, Status.NEEDS_HUMAN, actor=actor, reason=f"{actor.name} paused it.")
    elif task.waiting_for:
        # It is out of quota, and would otherwise go on by itself.
        Task.objects.filter(id=task.id).update(waiting_for="", wake_at=None, reason=f"{actor.name} paused it.")
        audit.record("task.paused", actor=actor, task_id=task.id)
    return task


@transaction.atomic
def resume(task_id: str, *, actor: Actor) -> Task:
    """Let a stopped Task go on, with fresh tries, and with a fresh allowance if it had used up a cap."""
    task = lock_as(task_id, actor)
    machines.require_use(task, actor)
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
        max_tokens=task.max_tokens if task.max_tokens and task.tokens < task.max_tokens else None,
    )
    return task


@transaction.atomic
def retry(task_id: str, *, actor: Actor) -> Task:
    """Start the same work anew in the same Thread, from the repository's present head."""
    old = lock_as(task_id, actor)
    if old.status not in ENDED:
        raise Conflict(f"Task {old.id} is {old.status}; cancel it before a retry, or let it end.")
    task = _create(_like(old, old.goal), actor, Cause(old.thread, old.origin, old.background), retry_of=old)
    audit.record("task.retried", actor=actor, task_id=old.id, retry=task.id)
    return task


@transaction.atomic
def follow_up(old: Task, goal: str, *, actor: Actor, cause: Cause) -> Task:
    """Go on from where an ended Task left off: on its branch, or with none, from its last files."""
    checkpoints = [] if old.branch or old.merged else list(old.checkpoints.filter(base=old.base_commit).order_by("id"))
    new = replace(_like(old, goal), base_commit=old.base_commit if checkpoints else "")
    task = _create(new, actor, cause, follows=old, branch="" if old.merged else old.branch)
    Checkpoint.objects.bulk_create(
        Checkpoint(task=task, step=1, base=c.base, tree=c.tree, pack=c.pack, size=c.size) for c in checkpoints
    )
    return task


def latest_follow_up(task: Task) -> Task | None:
    later = task.follow_ups.order_by("-created_at").first()
    return later and (latest_follow_up(later) or later)


def _like(old: Task, goal: str) -> NewTask:
    """What an admin allowed the old Task stays allowed, as whoever may start this one could steer that one."""
    subjects = old.subscriptions.exclude(subject=references.task_subject(old.id)).values_list("subject", flat=True)
    return NewTask(
        goal=goal,
        project=old.project.name,
        role=old.role.name,
        repo=old.repo,
        setup=old.setup,
        checks=old.checks,
        toolchain=old.toolchain,
        machine=old.machine.name if old.machine else "",
        no_sandbox=old.no_sandbox,
        pull_request=old.pull_request,
        priority=old.priority,
        subscribe=list(subjects[: limits.SUBSCRIPTIONS]),
        max_steps=limits.STEPS if old.speculative else old.max_steps,
        max_tokens=None if old.speculative else old.max_tokens,
    )
