"""Let a person accept a Task's result, send it back, or take the Task over."""

from typing import Literal

from django.db import transaction

from tasks import limits
from tasks.actions import audit
from tasks.actions.execution.task_leases import Lease, lock_leased
from tasks.actions.tasks import cancel_retry, creation, pausing
from tasks.actions.tasks.transitions import interrupt, lock_as, transition
from tasks.actors import WORKER, Actor
from tasks.errors import Conflict
from tasks.models import Task
from tasks.states import Status
from tasks.text.templates import render


@transaction.atomic
def accept(task_id: str, *, actor: Actor) -> Task:
    return _record_decision(task_id, actor, "task.accepted")


@transaction.atomic
def send_back(task_id: str, text: str, *, actor: Actor) -> Task:
    """Reject a result, and return a follow-up Task that starts from its files with `text` as the goal."""
    text = limits.accept(text, "reason", limits.GOAL_CHARACTERS)
    old = _record_decision(task_id, actor, "task.sent_back")
    background = render("prompts/background.j2", said=[], goal=text, earlier=[], follows=old)
    provenance = creation.Provenance(old.thread, old.origin, background)
    return cancel_retry.follow_up(old, text, actor=actor, provenance=provenance)


def _record_decision(task_id: str, actor: Actor, action: Literal["task.accepted", "task.sent_back"]) -> Task:
    task = lock_as(task_id, actor)
    if task.status != Status.SUCCEEDED:
        raise Conflict(f"Task {task.id} is {task.status}, so it has no result to accept or send back.")
    if task.accepted is not None:
        raise Conflict(f"The result of Task {task.id} has already been {'accepted' if task.accepted else 'sent back'}.")
    task.accepted, task.tallied = action == "task.accepted", False
    task.save(update_fields=["accepted", "tallied"])
    audit.record(action, actor=actor, task_id=task.id)
    return task


@transaction.atomic
def take_over(task_id: str, *, actor: Actor) -> Task:
    """Queue the Task so that a Worker hands over its files and stops it. Only a Worker can reach the files."""
    task = lock_as(task_id, actor)
    pausing.lift(task)
    interrupt(task, actor=actor, reason=f"{actor.name} is taking it over.", taken_over_by=actor.name)
    audit.record("task.taken_over", actor=actor, task_id=task.id)
    return task


@transaction.atomic
def handed_over(lease: Lease, reason: str) -> None:
    transition(lock_leased(lease), Status.NEEDS_HUMAN, actor=WORKER, reason=reason, taken_over_by="")
