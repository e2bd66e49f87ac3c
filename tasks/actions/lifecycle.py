"""What people do to a Task: cancel, pause, resume, retry and follow up."""

from dataclasses import replace
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet

from tasks import limits, references
from tasks.access import Scope
from tasks.actions import audit, locks, machines, notices
from tasks.actions.creation import Cause, NewTask, create
from tasks.actions.transitions import lock_as, transition
from tasks.actors import Actor
from tasks.errors import Conflict, Refused
from tasks.models import (
    Checkpoint,
    Message,
    Notice,
    Task,
)
from tasks.postgres.prepared import Prepared
from tasks.states import ENDED, Status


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
    task = create(new, actor, Cause(old.thread, old.origin, old.background, asked), retry_of=old, **links)
    Task.objects.filter(id=old.id).update(retries_left=0)
    audit.record("task.retried", actor=actor, task_id=old.id, retry=task.id)
    return task


_to_retry = Prepared(lambda: Task.objects.filter(status=Status.FAILED, retries_left__gt=0))


def retry_failed() -> None:
    """By each Task's own policy."""
    if not _to_retry.exists():
        return
    with transaction.atomic():
        for old in locks.unheld(_to_retry.queryset())[:100]:
            actor = Actor("retry policy", old.created_by, is_platform=True, scope=Scope.read(old.scope))
            try:
                deadline = None if old.timeout else old.deadline
                _try_again(old, actor, deadline, retries_left=old.retries_left - 1, person=old.person)
            except Refused as refusal:
                _to_retry.queryset().filter(id=old.id).update(retries_left=0)
                notices.about(old, Notice.Kind.FAILURE, f"{old.reason} It cannot be tried again: {refusal}")


@transaction.atomic
def follow_up(old: Task, goal: str, *, actor: Actor, cause: Cause) -> Task:
    """Go on from where an ended Task left off: on its branch, or with none, from its last files."""
    checkpoints = [] if old.branch or old.merged else list(old.checkpoints.filter(base=old.base_commit).order_by("id"))
    new = replace(_like(old, goal), base_commit=old.base_commit if checkpoints else "")
    task = create(new, actor, cause, follows=old, branch="" if old.merged else old.branch)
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
