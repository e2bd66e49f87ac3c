"""Process the executors' reports, answer them with orders, and clean up after executors that are gone."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Annotated

from django.db.models import BooleanField, Exists, ExpressionWrapper, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from pydantic import Field

from tasks.actions.execution import commands, placement, refused_hosts
from tasks.actions.governance import platform
from tasks.actions.tasks import salvage
from tasks.errors import StorageAway
from tasks.models import Command, Executor, Isolation, Machine, Task
from tasks.states import Status, WaitingFor

# How long a waiting Task keeps its pod. A Task that needs a human may have files that are in no checkpoint, and
# one that got no answer from its pod may have a command there.
_WAITING = Q(status__in=[Status.WAITING_INPUT, Status.WAITING_APPROVAL])
_STOPPED = Q(status=Status.NEEDS_HUMAN) | Q(waiting_for=WaitingFor.MACHINE)
_POD_UNUSED = _WAITING & ~_STOPPED & Q(updated_at__lt=Now() - timedelta(minutes=1))
_POD_UNUSED |= _STOPPED & Q(updated_at__lt=Now() - timedelta(minutes=30))
_ACTIVE = Q(status__in=[Status.RUNNING, Status.PENDING]) | Q(lease_until__isnull=False, lease_until__gt=Now())
_PAUSED = Q(ended_at=None) & (Q(paused_at__isnull=False) | Q(platform.is_paused()))
_STALE_AFTER = timedelta(days=1)


@dataclass(frozen=True)
class Finished:
    task: str
    id: str
    ending: commands.Ending
    whole: Annotated[str, Field(pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?\n?$")] = ""
    blocked: list[refused_hosts.Blocked] = field(default_factory=list)


@dataclass(frozen=True)
class Printed:
    """A running command, and the end of its output so far."""

    id: Annotated[str, Field(max_length=64)]
    command: Annotated[str, Field(max_length=4000)]
    output: Annotated[str, Field(max_length=10_000)]


@dataclass(frozen=True)
class Report:
    name: str
    url: str
    isolation: Isolation
    problem: str
    tasks: list[str]
    finished: list[Finished]
    labels: list[str] = field(default_factory=list)
    version: int = 1
    pod: bool = False
    network: bool | None = None  # What a pod of the last release sends instead.
    # By Task, the latest lines of the `setup` that it waits for.
    setups: dict[str, Annotated[str, Field(max_length=10_000)]] = field(default_factory=dict)
    # By Task, for those that someone watches in the console.
    outputs: dict[str, Annotated[list[Printed], Field(max_length=8)]] = field(default_factory=dict)


@dataclass(frozen=True)
class Orders:
    """The answer to a report. It is the full wanted state, not a list of changes, so a lost answer does no harm."""

    awaited: list[tuple[str, str]]  # The Task and id of each open Command: report it once it has ended.
    idle: dict[str, int]  # Stop these Tasks' sandboxes, unless a lease later than this one has been seen.
    ended: list[str]  # Remove these Tasks' workspaces.
    paused: list[str]  # Keep these Tasks' commands suspended, and let all others run.


def _open_commands(name: str) -> QuerySet[Command]:
    return Command.objects.filter(executor=name, ended_at=None)


def _awaited(name: str) -> list[tuple[str, str]]:
    return list(_open_commands(name).values_list("task_id", "call_id"))


def receive_report(report: Report, machine: Machine | None = None, *, wakes: bool = True) -> Orders:
    """Record an executor's state and finished Commands, wake Tasks that wait for it, and return its orders."""
    known = {name: getattr(report, name) for name in ("url", "isolation", "problem", "version")}
    # In a rolling upgrade, the last release reads this column as a pod's network, and all but NULL as a pod.
    known["pod"] = report.pod or report.network
    known |= {"labels": [label.lower() for label in report.labels], "machine": machine}
    if not Executor.objects.filter(name=report.name).update(**known, seen_at=Now()):
        Executor.objects.get_or_create(name=report.name, defaults={**known, "seen_at": Now()})
    for finished in report.finished:
        if _open_commands(report.name).filter(task=finished.task, call_id=finished.id).exists():
            with suppress(StorageAway):  # It stays awaited, so it is reported again.
                ending = finished.ending.spilled(finished.task, finished.id, finished.whole)
                output = refused_hosts.note(finished.task, finished.blocked, ending.output)
                commands.end(finished.task, finished.id, replace(ending, output=output))

    if (known["pod"] is None or _free_pod(report)) and wakes:
        placement.offer(Executor(name=report.name, **known))
    if not report.tasks:
        return Orders(awaited=_awaited(report.name), idle={}, ended=[], paused=[])
    tasks = Task.objects.filter(Q(ended_at=None) | salvage.KEPT, id__in=report.tasks, executor=report.name)
    # Tasks are read before Commands. Otherwise one that starts a Command and parks in between would look idle.
    flags = (ExpressionWrapper(each, BooleanField()) for each in (_ACTIVE, _PAUSED))
    live = list(tasks.values_list("id", "setup_output", "fence", *flags))
    for task, shown, *_ in live:
        if shown != (output := report.setups.get(task, "")):
            tasks.filter(id=task).update(setup_output=output)
    awaited = _awaited(report.name)
    commanding = {task for task, _ in awaited}
    paused = [task for task, *_, is_paused in live if is_paused]
    kept = commanding | set(paused)
    if ended := sorted(set(report.tasks) - {row[0] for row in live}):
        Task.objects.filter(id__in=ended, executor=report.name).exclude(setup_output="").update(setup_output="")
    return Orders(
        awaited=awaited,
        paused=paused,
        idle={task: fence for task, _, fence, is_active, _ in live if not is_active and task not in kept},
        ended=ended,
    )


def _free_pod(report: Report) -> bool:
    """Take a pod back from a Task that is not using it. Return whether the pod is clean and unassigned."""
    if report.tasks:
        unused = Task.objects.filter(_POD_UNUSED, id__in=report.tasks, executor=report.name)
        unused.exclude(Exists(_open_commands(report.name).filter(task=OuterRef("id")))).update(executor=None)
        return False
    own = Task.objects.unfinished().filter(id=OuterRef("serves"), executor=report.name).exclude(_POD_UNUSED)
    # Clear `serves` only if it is unchanged: the subquery does not see a Task that takes the pod meanwhile.
    pod = Executor.objects.filter(name=report.name)
    serves = pod.exclude(Exists(own)).values_list("serves", flat=True).first()
    return serves is not None and (not serves or bool(pod.filter(serves=serves).update(serves="")))


def stale() -> QuerySet[Executor]:
    return Executor.objects.filter(machine=None, seen_at__lt=Now() - _STALE_AFTER)


def delete_stale() -> None:
    """Delete executors that have not reported for a day. Each pod has a new name, so their rows would pile up."""
    stale().delete()


def silent_with_commands() -> QuerySet[Executor]:
    """Select offline executors that have open Commands. Machines are left out: a sleeping laptop comes back."""
    awaited = Command.objects.filter(executor=OuterRef("name"), ended_at=None)
    return Executor.objects.filter(Exists(awaited), machine=None, seen_at__lt=Now() - placement.OFFLINE_AFTER)


def interrupt_commands(executor: Executor) -> None:
    """End a lost executor's open Commands, which wakes the Tasks that wait for them."""
    for task_id, call_id in executor.commands.filter(ended_at=None).values_list("task_id", "call_id"):
        commands.end(task_id, call_id, commands.Ending(stopped="it was interrupted when its executor was lost"))
