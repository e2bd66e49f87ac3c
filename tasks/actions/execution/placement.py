"""Choose the executor for a Task."""

import random
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from tasks.actions import audit
from tasks.actions.execution import machines, task_leases
from tasks.actors import WORKER
from tasks.models import Executor, Isolation, Task

OFFLINE_AFTER = timedelta(seconds=15)


def online() -> QuerySet[Executor]:
    return Executor.objects.filter(seen_at__gte=Now() - OFFLINE_AFTER)


def why_unsuitable(executor: Executor, task: Task) -> str:
    """Return why the executor cannot run the Task, or "" if it can."""
    least = Isolation.NONE if task.no_sandbox else task.project.isolation
    if executor.machine_id and executor.machine and (refused := machines.refusal(executor.machine, task)):
        return refused
    if not Isolation(executor.isolation).satisfies(least):
        who = f"The Machine {executor.machine}" if executor.machine_id else f"The executor {executor}"
        return executor.problem or (
            f"{who} has the isolation `{executor.isolation}`, and the Project {task.project} needs `{least}`; "
            "an admin can lower its `isolation`."
        )
    if missing := set(task.role.labels) - set(executor.labels):
        only = " A child gets a Machine only if the Role of each ancestor could have it." if task.bounds else ""
        return f"No executor has the label {min(missing)}, which the Role {task.role} asks for.{only}"
    return ""


def is_open_to(executor: Executor, task: Task) -> bool:
    """A Machine accepts only Tasks that name it, or whose Role and ancestors' Roles all ask for its labels."""
    if task.machine_id:
        return executor.machine_id == task.machine_id
    return not executor.machine_id or (
        bool(task.role.labels)
        and all(role.labels and set(role.labels) <= set(executor.labels) for role in task.ancestors_roles)
    )


@transaction.atomic
def place(lease: task_leases.Lease, task: Task, fit: list[Executor]) -> Executor | None:
    """Assign the Task to one of these executors. Return None if all are pods in use.

    A Machine is chosen last, and the Task then stays on it.
    """
    for executor in sorted(fit, key=lambda each: (bool(each.machine_id), random.random())):
        free = Executor.objects.filter(Q(serves="") | Q(serves=task.id), name=executor.name)
        if not executor.pod or free.update(serves=task.id):
            task_leases.update(lease, executor=executor, machine=executor.machine, files_in_place=False)
            if executor.machine_id:
                audit.record("task.placed", actor=WORKER, task_id=task.id, machine=str(executor.machine))
            task.executor_id, task.machine, task.files_in_place = executor.name, executor.machine, False
            return executor
    return None
