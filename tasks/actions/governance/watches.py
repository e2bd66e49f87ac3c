"""Record the Watchdog's work: how far it has read each Task, its interventions, and Alarms."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now

from tasks.actions import audit
from tasks.actions.locks import serialize, skip_locked
from tasks.actions.outbox import notices
from tasks.actions.tasks import inbox, rollback
from tasks.actions.tasks.transitions import interrupt, lock, transition
from tasks.actors import Actor
from tasks.models import DEFAULT_PROJECT, Alarm, Intervention, Message, Notice, Project, Task, Watch
from tasks.states import Status, WaitingFor
from tasks.text.cleaning import clean
from tasks.text.redaction import redact

# WATCHDOG appears in the audit log only for interventions. SCAN is the actor for everything else.
WATCHDOG = Actor("watchdog", is_platform=True)
SCAN = Actor("scan", is_platform=True)
BUSY_FOR = timedelta(seconds=60)
Kind = Intervention.Kind

# A Task that waits for anything but a Command is not working, and must not be woken.
AT_WORK = Q(status__in=[Status.RUNNING, Status.PENDING]) | Q(waiting_for=WaitingFor.COMMAND)


@transaction.atomic
def take(task_ids: Collection[str]) -> list[Watch]:
    """Mark these Tasks' Watches as busy and return them, skipping any that another scan is using."""
    Watch.objects.bulk_create([Watch(task_id=id) for id in sorted(task_ids)], ignore_conflicts=True)
    idle = Watch.objects.filter(Q(busy_until=None) | Q(busy_until__lt=Now()), task__in=task_ids)
    watches = list(skip_locked(idle))
    Watch.objects.filter(task__in=[watch.task_id for watch in watches]).update(busy_until=Now() + BUSY_FOR)
    return watches


def leave(*watches: Watch) -> None:
    """Store how far the scan has read, and free the Watches."""
    rows = [Watch(task_id=each.task_id, step=each.step, judged_step=each.judged_step) for each in watches]
    rows.sort(key=lambda row: row.task_id)
    changed = ["step", "judged_step", "busy_until"]
    Watch.objects.bulk_create(rows, update_conflicts=True, unique_fields=["task"], update_fields=changed)


def forget_ended() -> None:
    for intervention in Intervention.objects.filter(helped=None, task__ended_at__isnull=False).select_related("task"):
        conclude(intervention, helped=intervention.task.status == Status.SUCCEEDED)
    Watch.objects.filter(task__ended_at__isnull=False).delete()


@transaction.atomic
def conclude(intervention: Intervention, *, helped: bool) -> None:
    if Intervention.objects.filter(id=intervention.id, helped=None).update(helped=helped):
        detail = {"intervention": intervention.id, "kind": intervention.kind, "helped": helped}
        audit.record("intervention.concluded", actor=SCAN, task_id=intervention.task_id, **detail)


@transaction.atomic
def intervene(new: Intervention, words: str, *, after: Intervention | None, model: str = "") -> bool:
    """Apply an intervention, unless the Task has stopped working or has a later one than `after`.

    `words` go to the Worker, or to a person if the intervention escalates.
    """
    task = lock(new.task_id)
    at_work = Task.objects.filter(AT_WORK, id=task.id, taken_over_by="", rolling_back__isnull=True).exists()
    if not at_work or task.interventions.filter(id__gt=after.id if after else 0).exists():
        return False
    if after:
        conclude(after, helped=False)
    new.step = task.last_step
    new.text, words = redact(clean([new.text, words]), task.project_id)
    new.save()
    detail = {"intervention": new.id, "finding": new.finding, "cause": new.cause, "seen": new.text}
    audit.record(
        f"intervention.{new.kind}", actor=WATCHDOG, task_id=task.id, **detail, **({"model": model} if model else {})
    )
    if new.kind == Kind.ESCALATE:
        unwanted = task.speculative and not task.asked
        transition(task, Status.CANCELLED if unwanted else Status.NEEDS_HUMAN, actor=WATCHDOG, reason=words)
    elif new.kind == Kind.ROLL_BACK:
        checkpoint = rollback.choices(task).filter(step__lte=new.since).first()
        rollback.order(task, new.since, checkpoint.tree if checkpoint else "", actor=WATCHDOG, reason=words)
    else:
        if new.kind == Kind.RESTART:
            _restart(task, new, model)
        inbox.put(task, Message.Kind.NUDGE, actor=WATCHDOG, text=words)
    return True


def _restart(task: Task, new: Intervention, model: str) -> None:
    fields: dict[str, object] = {"model": model or task.model}
    if new.cause == "environment" and not task.commands.filter(ended_at=None).exists():
        fields["executor"] = None  # The workspace is then rebuilt from the checkpoint.
    interrupt(task, actor=WATCHDOG, reason=f"The Watchdog restarted it. {new.text}", **fields)


@dataclass(frozen=True)
class Fault:
    kind: str
    about: str
    text: str
    project_id: int | None = None
    # True if the team was already notified in another way.
    told: bool = False


@transaction.atomic
def sync_alarms(faults: Collection[Fault]) -> None:
    """Raise an Alarm for each new fault, and clear those whose fault is gone. The team is notified once for each."""
    serialize("alarms")
    raised = {(alarm.kind, alarm.about): alarm for alarm in Alarm.objects.filter(cleared_at=None)}
    for fault in faults:
        text = redact(fault.text, fault.project_id)
        if alarm := raised.pop((fault.kind, fault.about), None):
            Alarm.objects.filter(id=alarm.id).exclude(text=text).update(text=text)
            continue
        alarm = Alarm.objects.create(kind=fault.kind, about=fault.about, project_id=fault.project_id, text=text)
        audit.record("alarm.raised", actor=SCAN, kind=fault.kind, about=fault.about, text=text)
        if not fault.told:
            notices.for_the_team(alarm.project or Project.objects.get(name=DEFAULT_PROJECT), text)
    for alarm in raised.values():
        Alarm.objects.filter(id=alarm.id).update(cleared_at=Now())
        audit.record("alarm.cleared", actor=SCAN, kind=alarm.kind, about=alarm.about)


@transaction.atomic
def notify_unserved(capability: str, why: str) -> None:
    """Say that no pool serves this capability: on each pending Task, and once to whoever asked for it."""
    waiting = Task.objects.filter(status=Status.PENDING, role__capability=capability).exclude(reason=why)
    told = set(Task.objects.filter(status=Status.PENDING, reason=why).values_list("root", flat=True)) - {None}
    for task in skip_locked(waiting).select_related("project")[:200]:
        Task.objects.filter(id=task.id).update(reason=why)
        top = task.root or task
        if top.origin and top.asked and top.id not in told:
            told.add(top.id)
            notices.answer(top.origin, Notice.Kind.ANSWER, why, task)
