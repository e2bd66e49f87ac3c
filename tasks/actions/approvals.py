"""Held tool calls, and people's decisions on them. The Task's row is the lock, so two decisions give one outcome."""

from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Any

from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

from tasks import limits
from tasks.access import Level
from tasks.actions import audit, machines, notices, speculation
from tasks.actions.leases import Lease, lock_leased
from tasks.actions.transitions import lock, transition
from tasks.actors import SWEEP, WORKER, Actor
from tasks.cleaning import clean
from tasks.errors import Conflict, Invalid
from tasks.models import Approval, Notice, Task
from tasks.postgres.prepared import Prepared
from tasks.redaction import hide_secrets
from tasks.states import Status

PATIENCE = timedelta(days=7)
# These hand over a Task's whole work, so to approve one is to want the Task.
OFFERS = ("finish", "open_pull_request")


class Decision(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    REQUEST_INFO = "request_info"
    ESCALATE = "escalate"


_OUTCOME = {
    Decision.APPROVE: Approval.Status.APPROVED,
    Decision.REJECT: Approval.Status.REJECTED,
    Decision.REQUEST_INFO: Approval.Status.INFO_REQUESTED,
}


@dataclass(frozen=True)
class Request:
    call_id: str
    tool: str
    arguments: dict[str, Any]
    cause: str
    tree: str
    why: str
    diff: str
    grantable: bool = False


def of_call(task_id: str, call_id: str) -> Approval | None:
    return Approval.objects.filter(task=task_id, call_id=call_id).first()


def use_grant(task_id: str, call_id: str, cause: str) -> bool:
    """Whether calls that are held for this cause were approved for the rest of the Task."""
    grant = Approval.objects.filter(task=task_id, cause=cause, for_task=True).first()
    if grant:
        audit.record("approval.reused", actor=WORKER, task_id=task_id, approval=grant.id, call=call_id)
    return grant is not None


@transaction.atomic
def hold(lease: Lease, request: Request) -> bool:
    """Make the Task wait for a decision, unless one came meanwhile. Say whether it waits."""
    task = lock_leased(lease)
    # Checks that passed before a later edit say nothing of the diff that is shown.
    evidence = task.evidence if task.evidence and task.evidence.get("tree") == request.tree else None
    shown = hide_secrets(clean(vars(request)), task.project_id)
    defaults = {**shown, "evidence": evidence, "expires_at": timezone.now() + PATIENCE}
    approval, made = Approval.objects.get_or_create(task=task, call_id=request.call_id, defaults=defaults)
    if approval.status != Approval.Status.PENDING:
        return False
    transition(task, Status.WAITING_APPROVAL, actor=WORKER, reason=request.cause, tries=0)
    if made:
        audit.record("approval.requested", actor=WORKER, task_id=task.id, approval=approval.id, tool=approval.tool)
        notices.about(task, Notice.Kind.APPROVAL, request.cause, approval=approval)
    return True


@transaction.atomic
def decide(approval_id: str, decision: Decision, *, actor: Actor, reason: str = "", for_task: bool = False) -> Approval:
    """`for_task` also approves the Task's later calls that are held for the same cause."""
    task = lock(Approval.objects.get(id=approval_id).task_id)
    approval = Approval.objects.get(id=approval_id)
    actor.require(Level.ADMIN if approval.escalated else Level.APPROVER, task.project.name)
    machines.require_use(task, actor)
    if approval.status != Approval.Status.PENDING or approval.expires_at <= timezone.now():
        state = "expired" if approval.status == Approval.Status.PENDING else approval.status
        raise Conflict(
            f"Approval {approval.id} is already {state}{f' by {approval.decided_by}' * bool(approval.decided_by)}."
        )
    if decision == Decision.REQUEST_INFO and not reason.strip():
        raise Invalid("Say in the reason what you want to know.")
    if for_task and decision != Decision.APPROVE:
        raise Invalid("Only an approval can hold for the rest of the Task.")
    if for_task and not approval.grantable:
        raise Invalid("A call of this kind needs its own approval each time.")
    approval.for_task = for_task
    reason = reason.strip() and limits.accept(reason, "reason", limits.MESSAGE_CHARACTERS)
    if decision == Decision.ESCALATE:
        _escalate(task, approval, actor, reason)
    else:
        _close(task, approval, _OUTCOME[decision], actor, reason)
    return approval


def _escalate(task: Task, approval: Approval, actor: Actor, reason: str) -> None:
    if approval.escalated:
        raise Conflict(f"Approval {approval.id} is already escalated.")
    approval.escalated, approval.reason = True, reason
    approval.save(update_fields=["escalated", "reason"])
    audit.record("approval.escalated", actor=actor, task_id=task.id, approval=approval.id, reason=reason)
    notices.about(task, Notice.Kind.APPROVAL, reason or approval.cause, approval=approval)


def _close(task: Task, approval: Approval, status: Approval.Status, actor: Actor, reason: str) -> None:
    approval.status, approval.reason, approval.decided_at = status, reason, timezone.now()
    approval.decided_by = "" if actor.is_platform else actor.name
    approval.save(update_fields=["status", "reason", "decided_at", "decided_by", "for_task"])
    audit.record(
        f"approval.{status}",
        actor=actor,
        task_id=task.id,
        approval=approval.id,
        reason=reason,
        for_task=approval.for_task,
    )
    if task.speculative and status == Approval.Status.APPROVED and approval.tool in OFFERS:
        speculation.adopt(task, actor=actor, reason="Its work was approved.")
    elif task.speculative and approval.tool == "finish" and status != Approval.Status.INFO_REQUESTED:
        transition(task, Status.CANCELLED, actor=actor, reason=f"Nobody asked for it, and its offer was {status}.")
    if task.status == Status.WAITING_APPROVAL:
        transition(task, Status.PENDING, actor=actor, reason=f"Its Approval is {status}.", spoken_to=True)


_overdue = Prepared(lambda: Approval.objects.filter(status=Approval.Status.PENDING, expires_at__lte=Now()))


def expire_overdue() -> None:
    if not _overdue.exists():
        return
    overdue = _overdue.queryset()
    for approval_id, task_id in overdue.values_list("id", "task")[:100]:
        with transaction.atomic():
            task = lock(task_id)
            if approval := overdue.filter(id=approval_id).first():
                _close(task, approval, Approval.Status.EXPIRED, SWEEP, "")
