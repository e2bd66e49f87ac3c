"""Store and read a Task's Steps. Storing is the hot path, so it is one SQL statement, fence included."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db.models.functions import Now

from tasks.actions.execution.task_leases import Lease
from tasks.actors import WORKER
from tasks.errors import LeaseLost
from tasks.models import AuditEntry, Step
from tasks.postgres.sql import run
from tasks.states import Status, WaitingFor
from tasks.steps import CheckStep, ReplyStep, ResultStep, StepData, Usage, parse
from tasks.text.cleaning import clean
from tasks.text.redaction import hide_credentials, redact_for_task


@dataclass(frozen=True)
class Stored:
    """The stored Steps, with two facts that the Worker would otherwise need another query for."""

    steps: list[StepData]
    has_mail: bool
    stamp: UUID


_APPEND = """
WITH task AS (
    UPDATE tasks_task SET
        last_step = last_step + %(count)s, tries = 0, read_outsiders = read_outsiders OR %(read_outsiders)s,
        model_calls = model_calls + %(model_calls)s,
        prompt_tokens = prompt_tokens + %(prompt_tokens)s,
        completion_tokens = completion_tokens + %(completion_tokens)s,
        cached_tokens = cached_tokens + %(cached_tokens)s,
        cache_write_tokens = cache_write_tokens + %(cache_write_tokens)s, cost = cost + %(cost)s::numeric
    WHERE id = %(task)s AND fence = %(fence)s AND status = 'running' AND last_step = %(after)s
    RETURNING id
), step AS (
    INSERT INTO tasks_step (task_id, number, kind, data, fence)
    SELECT task.id, %(after)s + entry.place, entry.body ->> 'kind', entry.body -> 'data', %(fence)s
    FROM task, jsonb_array_elements(%(entries)s::jsonb) WITH ORDINALITY AS entry (body, place)
    RETURNING task_id, number, kind, data
), audit AS (
    INSERT INTO tasks_auditentry (task_id, actor, action, detail)
    SELECT task_id, %(actor)s, 'tool.called',
        jsonb_build_object('step', number, 'tool', data -> 'tool', 'error', data -> 'error')
    FROM step WHERE kind = 'result'
)
SELECT EXISTS (SELECT FROM tasks_message WHERE task_id = task.id AND state = 'waiting'),
    (SELECT stamp FROM tasks_platform)
FROM task
"""


def append(lease: Lease, after: int, steps: Sequence[StepData], usage: Usage | None = None) -> Stored:
    """Store the Steps that follow number `after`. In a transaction, this also locks the Task for what comes next."""
    rows = [{"kind": step.KIND, "data": _storable(step)} for step in steps]
    parameters = {
        **vars(usage or Usage(cost=Decimal(0))),
        "model_calls": model_calls(steps, usage),
        "task": lease.task_id,
        "fence": lease.fence,
        "after": after,
        "count": len(rows),
        "read_outsiders": any(isinstance(step, ResultStep) and step.untrusted for step in steps),
        "entries": json.dumps(rows, ensure_ascii=False, default=str),
        "actor": WORKER.name,
    }
    for has_mail, stamp in run(_APPEND, parameters):
        return Stored([parse(step.KIND, row["data"]) for step, row in zip(steps, rows, strict=True)], has_mail, stamp)
    raise LeaseLost(lease)


def model_calls(steps: Sequence[StepData], usage: Usage | None) -> int:
    """Only a paid reply counts against a Task's cap on steps. A summary or a review does not."""
    return int(usage is not None and any(isinstance(step, ReplyStep) for step in steps))


def _storable(step: StepData) -> Any:
    """A reply is not redacted: its arguments are what runs, and its reasoning is signed."""
    data = clean(step.stored())
    if isinstance(step, CheckStep):  # Its run is looked up by its command.
        return hide_credentials(data) | {"command": data["command"]}
    return data if isinstance(step, ReplyStep) else hide_credentials(data)


def history(task_id: str) -> list[StepData]:
    return [parse(*row) for row in Step.objects.filter(task=task_id).order_by("number").values_list("kind", "data")]


def any_reply_within(seconds: float) -> bool:
    """Return whether any Task got a model reply lately. It reads only the newest Steps, so it needs no index."""
    newest = Step.objects.order_by("-id").values("id")[:5000]
    since = Now() - timedelta(seconds=seconds)
    return Step.objects.filter(id__in=newest, kind=Step.Kind.REPLY, created_at__gt=since).exists()


def was_cut_short(task_id: str) -> bool:
    """Say whether a lease has ended during the open call, other than to wait for an Approval or an executor."""
    turns = Step.objects.filter(task=task_id, kind__in=[Step.Kind.REPLY, Step.Kind.RESULT])
    since = turns.order_by("-number").values("created_at")[:1]
    ends = AuditEntry.objects.filter(task=task_id, detail__contains={"was": Status.RUNNING}, created_at__gte=since)
    ends = ends.exclude(action=f"task.{Status.WAITING_APPROVAL}")
    return ends.exclude(detail__contains={"waiting_for": WaitingFor.MACHINE}).exists()


def for_people(step: Step) -> dict[str, Any]:
    """Return a Step's data, redacted. As stored, it is what the model read or wrote, and may contain secrets."""
    return redact_for_task({name: value for name, value in step.data.items() if name != "turn"}, step.task_id)
