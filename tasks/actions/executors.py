"""Executors: what each reports, what it is told in return, and which one a Task gets."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Now

from tasks.actions import commands
from tasks.models import Command, Executor, Task
from tasks.states import Status

SILENCE = timedelta(seconds=15)


@dataclass(frozen=True)
class Finished:
    task: str
    id: str
    ending: commands.Ending


@dataclass(frozen=True)
class Report:
    name: str
    url: str
    isolation: str
    problem: str
    tasks: list[str]
    finished: list[Finished]


@dataclass(frozen=True)
class Orders:
    """The whole of what should be true, and not a list of changes, so a lost answer is mended by the next."""

    awaited: list[tuple[str, str]]  # The Task and id of each open Command: report it once it has ended.
    idle: dict[str, int]  # Stop these Tasks' sandboxes, unless a lease later than this one has been seen.
    ended: list[str]  # Remove these Tasks' workspaces.


def hear(report: Report) -> Orders:
    known = {"url": report.url, "isolation": report.isolation, "problem": report.problem, "seen_at": Now()}
    if not Executor.objects.filter(name=report.name).update(**known):
        Executor.objects.get_or_create(name=report.name, defaults=known)
    for finished in report.finished:
        if Command.objects.filter(executor=report.name, task=finished.task, call_id=finished.id).exists():
            commands.end(finished.task, finished.id, finished.ending)

    open_commands = Command.objects.filter(executor=report.name, ended_at=None)
    live = (
        Task.objects.unfinished()
        .filter(id__in=report.tasks, executor=report.name)
        .annotate(commanding=Exists(open_commands.filter(task=OuterRef("id"))))
        .values_list("id", "status", "fence", "commanding")
    )
    active = (Status.RUNNING, Status.PENDING)
    return Orders(
        awaited=list(open_commands.values_list("task_id", "call_id")),
        idle={task: fence for task, status, fence, commanding in live if status not in active and not commanding},
        ended=sorted(set(report.tasks) - {row[0] for row in live}),
    )


def present() -> QuerySet[Executor]:
    return Executor.objects.filter(seen_at__gte=Now() - SILENCE)


def silent_with_commands() -> QuerySet[Executor]:
    awaited = Command.objects.filter(executor=OuterRef("name"), ended_at=None)
    return Executor.objects.filter(Exists(awaited), seen_at__lt=Now() - SILENCE)


def give_up_on(executor: Executor) -> None:
    """Tell each Task that waits for a command on a lost executor."""
    for task_id, call_id in executor.commands.filter(ended_at=None).values_list("task_id", "call_id"):
        commands.end(task_id, call_id, commands.Ending(stopped="it was interrupted when its executor was lost"))
