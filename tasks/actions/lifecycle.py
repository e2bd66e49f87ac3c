"""What people do to a Task: start, cancel, pause, resume, retry and follow up."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from tasks import contracts, limits, references, wakeups
from tasks.access import Level, Scope
from tasks.actions import audit, claims, locks, machines, notices, subscriptions, threads
from tasks.actions.transitions import lock_as, transition
from tasks.actors import GRAPH, Actor
from tasks.cleaning import clean
from tasks.errors import Conflict, Forbidden, Invalid, Refused, TooLarge
from tasks.models import (
    DEFAULT_PROJECT,
    DEFAULT_ROLE,
    Checkpoint,
    Event,
    Message,
    Notice,
    Project,
    Role,
    Task,
    Thread,
    Workflow,
)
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
    model: str = ""
    workflow: str = ""
    input: Any = None
    output_schema: dict[str, Any] | None = None
    timeout: int | None = None
    retries: int = 0
    claims: list[str] = field(default_factory=list)
    review: bool = False
    approve: bool = False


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
        "name a model; name a Role instead": new.model,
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
    workflow = named(Workflow.objects.all(), new.workflow) if new.workflow else None
    role = (workflow and workflow.role) or named(Role.objects.all(), new.role)
    actor.require(Level.OPERATOR, project.name)
    contracts.require_fit("input", new.input, role.input, workflow and workflow.input)
    ends = [new.deadline, timezone.now() + timedelta(seconds=new.timeout) if new.timeout else None]
    fields = dict(  # noqa: C408 (these read as the model's fields)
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
        deadline=min(filter(None, ends), default=None),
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
        model=clean(new.model),
        workflow=workflow,
        input=clean(new.input),
        output_schema=clean(new.output_schema),
        timeout=new.timeout,
        retries_left=new.retries,
        claims=claims.read(new.claims),
        review=new.review,
        approve=new.approve,
    )
    task = Task.objects.create(**fields | links)
    subscriptions.add(task, [references.task_subject(task.id), *new.subscribe])
    audit.record("task.created", actor=actor, task_id=task.id, project=project.name, role=role.name)
    wakeups.wake_worker(role.capability)
    return task


def start_child(parent: Task, new: NewTask, background: str, builds_on: list[str]) -> Task:
    """It works where its parent does, for the same person. Its questions go where its parent's would."""
    if Task.objects.filter(root=parent.root_id or parent.id).count() >= limits.FAMILY:
        raise TooLarge(f"There are {limits.FAMILY:,} Tasks below one, which is the limit.")
    shared = ("repo", "base_commit", "setup", "toolchain", "no_sandbox", "machine", "created_by", "person", "scope")
    return _create(
        replace(
            new, project=parent.project.name, priority=parent.priority, max_steps=min(parent.max_steps, limits.STEPS)
        ),
        GRAPH,
        Cause(parent.thread, None, background, asked=parent.asked),
        **{name: getattr(parent, name) for name in shared},
        parent=parent,
        root_id=parent.root_id or parent.id,
        last_heard_id=parent.last_heard_id or parent.origin_id,
        bounds=[parent.role_id, *parent.bounds],
        builds_on=builds_on,
    )


def _fingerprint(goal: str, new: NewTask, cause: Cause) -> str:
    inputs: list[object] = [goal.split(), new.role.lower(), new.repo, new.setup, new.checks, cause.background]
    inputs += [new.workflow.lower(), new.input, new.output_schema]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def _thread_for(project: Project, goal: str, subjects: list[str]) -> Thread:
    known = threads.named(clean(subjects), Q(project=project, private=False))
    return Thread.objects.get(id=known) if known else threads.begin(project, goal)


def named(rows: QuerySet[Project] | QuerySet[Role] | QuerySet[Workflow], name: str) -> Any:
    for row in rows.filter(name__iexact=clean(name)).order_by():
        return row
    known = ", ".join(rows.values_list("name", flat=True)[:20]) or "none; ask an admin for access"
    raise Invalid(f"There is no {rows.model.__name__} named {name[:64]!r}; the choices are: {known}.")


@transaction.atomic
def cancel(task_id: str, *, actor: Actor, reason: str = "") -> Task:
    """End a Task and all that it started. Cancelling it again changes nothing."""
    task = lock_as(task_id, actor)
    if task.status != Status.CANCELLED:
        transition(task, Status.CANCELLED, actor=actor, reason=reason or f"{actor.name} cancelled it.")
        cancel_unfinished(task.children.all(), actor=actor, reason="Its parent was cancelled.")
    return task


def cancel_unfinished(tasks: QuerySet[Task], *, actor: Actor, reason: str) -> None:
    """One that ends by itself while this waits for its row is left as it is."""
    for id in tasks.filter(ended_at=None).select_for_update(of=["self"], no_key=True).values_list("id", flat=True):
        cancel(id, actor=actor, reason=reason)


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
    return _try_again(old, actor)


def _try_again(old: Task, actor: Actor, deadline: datetime | None = None, **links: object) -> Task:
    workflow = old.workflow.name if old.workflow else ""
    new = replace(_like(old, old.goal), workflow=workflow, model=old.model, deadline=deadline)
    asked = old.asked or not actor.is_platform
    task = _create(new, actor, Cause(old.thread, old.origin, old.background, asked), retry_of=old, **links)
    Task.objects.filter(id=old.id).update(retries_left=0)
    audit.record("task.retried", actor=actor, task_id=old.id, retry=task.id)
    return task


@transaction.atomic
def retry_failed() -> None:
    """By each Task's own policy."""
    due = Task.objects.filter(status=Status.FAILED, retries_left__gt=0)
    for old in locks.free(due, 100):
        actor = Actor("retry policy", old.created_by, is_platform=True, scope=Scope.read(old.scope))
        try:
            deadline = None if old.timeout else old.deadline
            _try_again(old, actor, deadline, retries_left=old.retries_left - 1, person=old.person)
        except Refused as refusal:
            due.filter(id=old.id).update(retries_left=0)
            notices.about(old, Notice.Kind.FAILURE, f"{old.reason} It cannot be tried again: {refusal}")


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
    if old.parent_id:  # Alone, it would be free of its ancestors' limits, and would push a part as if it were a whole.
        raise Conflict(f"Task {old.id} is a part of Task {old.parent_id}; tell, retry or send back that one.")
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
        input=old.input,
        output_schema=old.output_schema,
        timeout=old.timeout,
        claims=old.claims,
        review=old.review,
        approve=old.approve,
        subscribe=list(subjects[: limits.SUBSCRIPTIONS]),
        max_steps=limits.STEPS if old.speculative else old.max_steps,
        max_tokens=None if old.speculative else old.max_tokens,
    )
