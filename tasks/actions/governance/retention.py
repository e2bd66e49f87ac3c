"""Prune old, bulky data. Results, Memory, people's messages and the audit log are kept."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

import pgtrigger
from django.conf import settings
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet, TextField
from django.db.models.functions import Cast, Coalesce, Length
from django.utils import timezone

from tasks.actions import audit
from tasks.actions.execution import base_runs
from tasks.actions.memory import indexing
from tasks.actions.outbox import notices
from tasks.actors import SWEEP
from tasks.models import Artifact, Attachment, AuditEntry, Checkpoint, Effect, Event, Message, Meter, Quota, Step, Task

# This audit entry is also the only mark that a Task was pruned.
PRUNED = "task.pruned"
KEPT_CHARACTERS = 300
_MARK = " [… pruned]"
# These keep a run short, because it shares its thread pool with the sweep.
_TASKS, _EVENTS, _BATCH = 1000, 20_000, 50


def cutoff() -> datetime | None:
    """Return the time before which ended work is pruned, or None if everything is kept."""
    return timezone.now() - timedelta(days=settings.RETENTION_DAYS) if settings.RETENTION_DAYS else None


def was_pruned() -> Exists:
    """Return a condition for a filter on Tasks."""
    return Exists(AuditEntry.objects.filter(task=OuterRef("id"), action=PRUNED))


def prune() -> None:
    """Prune old Tasks and Events. It is safe to run twice at once, and to stop at any point."""
    base_runs.delete_expired()
    if (before := cutoff()) is None:
        return
    due = list(_old_tasks(before).order_by("ended_at").values_list("id", flat=True)[:_TASKS])
    for start in range(0, len(due), _BATCH):
        _prune_tasks(due[start : start + _BATCH], before)
    _prune_events(before)


def _kept_tasks(before: datetime) -> QuerySet[Task]:
    """Select every Task of each family that has an unfinished or recently ended member."""
    heads = Task.objects.exclude(ended_at__lt=before).values(head=Coalesce("root", "id"))
    return Task.objects.alias(head=Coalesce("root", "id")).filter(head__in=heads)


def _old_tasks(before: datetime) -> QuerySet[Task]:
    # A Notice or an Effect that is not sent yet may need the Task's files.
    unsent_effects = Effect.objects.filter(task=OuterRef("id"), state=Effect.State.PENDING)
    kept = _kept_tasks(before).filter(id=OuterRef("id"))
    return Task.objects.filter(
        ~Exists(kept),
        ~notices.any_unsent(),
        ~Exists(unsent_effects),
        ~Exists(
            Task.objects.unfinished().filter(follows=OuterRef("id"), last_step=0)
        ),  # It will start from these files.
        ~was_pruned(),
        ended_at__lt=before,
        indexed=True,
    )


def _prune_tasks(ids: list[str], before: datetime) -> None:
    """Delete rows before their files, so no row lacks its file. Mark Tasks last, so an interrupted run is repeated."""
    with transaction.atomic():
        # A retry copies artifacts under this lock, so its rows are either seen below, or never made.
        free = _old_tasks(before).filter(id__in=ids).select_for_update(no_key=True, skip_locked=True)
        ids = list(free.values_list("id", flat=True))
        artifacts, checkpoints = Artifact.objects.filter(task__in=ids), Checkpoint.objects.filter(task__in=ids)
        names = {*artifacts.values_list("file", flat=True), *checkpoints.values_list("pack", flat=True)}
        indexing.remove([f"artifact:{id}" for id in artifacts.values_list("id", flat=True)])
        artifacts.delete()
        checkpoints.delete()
        Meter.objects.filter(scope=Quota.Scope.TASK, name__in=ids).delete()
    for id in ids:
        names.update(_stored_files(id))
        with pgtrigger.ignore("tasks.Step:never_rewritten"):
            _shorten(Step.objects.filter(task=id).exclude(kind=Step.Kind.MESSAGE, data__kind=Message.Kind.PERSON))
        _shorten(Message.objects.filter(task=id, kind=Message.Kind.COMMAND))
    _delete_unshared(names)
    with transaction.atomic():
        unmarked = Task.objects.filter(id__in=list(_locked(ids))).exclude(was_pruned())
        for id in unmarked.values_list("id", flat=True):
            audit.record(PRUNED, actor=SWEEP, task_id=id, days=settings.RETENTION_DAYS)


def _locked(ids: list[str]) -> QuerySet[Task, str]:
    return Task.objects.filter(id__in=ids).select_for_update(no_key=True).order_by("id").values_list("id", flat=True)


def _stored_files(task_id: str) -> list[str]:
    try:
        return [f"tasks/{task_id}/{name}" for name in default_storage.listdir(f"tasks/{task_id}")[1]]
    except FileNotFoundError:
        return []


def _shorten(rows: QuerySet[Any]) -> None:
    """Cut the long strings in each row's data. Its shape stays, so all that reads it, such as tallies, still works."""
    long = rows.alias(size=Length(Cast("data", TextField()))).filter(size__gt=KEPT_CHARACTERS)
    changed = []
    for row in long.only("data").iterator(_BATCH):
        if (short := _shortened(row.data)) != row.data:
            row.data = short
            changed.append(row)
    rows.model.objects.bulk_update(changed, ["data"], batch_size=_BATCH)


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_shortened(each) for each in value]
    is_long = isinstance(value, str) and len(value) > KEPT_CHARACTERS + len(_MARK)
    return value[:KEPT_CHARACTERS] + _MARK if is_long else value


def _prune_events(before: datetime) -> None:
    kept = _kept_tasks(before)
    ties = {"id": "task", "thread": "thread", "origin": "id", "last_heard": "id"}
    untied = [~Exists(kept.filter(**{theirs: OuterRef(ours)})) for theirs, ours in ties.items()]
    old = Event.objects.filter(*untied, verdict__isnull=False, decided_at__lt=before)
    with transaction.atomic():
        bulky = old.exclude(payload={}).select_for_update(no_key=True, skip_locked=True)
        Event.objects.filter(id__in=list(bulky.values_list("id", flat=True)[:_EVENTS])).update(payload={})
    files = dict(Attachment.objects.filter(event__in=old).values_list("id", "file")[:_TASKS])
    # This waits for any transaction that is passing the files to a Task.
    Attachment.objects.filter(id__in=files).delete()
    _delete_unshared(set(files.values()))


def _delete_unshared(names: Collection[str]) -> None:
    """Delete the files that no row names any more."""
    shared = {
        *Artifact.objects.filter(file__in=names).values_list("file", flat=True),
        *Attachment.objects.filter(file__in=names).values_list("file", flat=True),
        *Checkpoint.objects.filter(pack__in=names).values_list("pack", flat=True),
    }
    for name in {*names} - shared:
        default_storage.delete(name)
