"""Short ways to set up the record, for tests that call its functions."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

from django.contrib.auth.models import User
from django.db import connection, transaction
from django.db.models.functions import Now

from tasks.actions.execution import task_leases
from tasks.actions.tasks import creation
from tasks.actions.tasks.transitions import lock, transition
from tasks.actors import WORKER, Actor
from tasks.models import Task
from tasks.states import Status


def person(name="ana", admin=True) -> Actor:
    return Actor.of(User.objects.get_or_create(username=name, defaults={"is_superuser": admin})[0])


def new_task(goal="Do the work.", actor=None, **fields) -> Task:
    return creation.start(creation.NewTask(goal=goal, **fields), actor=actor or person())[0]


def take_lease(capability="code") -> task_leases.Lease:
    task = task_leases.claim(capability)
    return task_leases.Lease(task.id, task.fence)


def leased(**fields) -> task_leases.Lease:
    new_task(**fields)
    return take_lease()


def expire(lease: task_leases.Lease) -> None:
    Task.objects.filter(id=lease.task_id).update(lease_until=Now() - timedelta(seconds=1))


def current(task) -> Task:
    """The row of a Task or of a lease, as it is now."""
    return Task.objects.get(id=task.task_id if isinstance(task, task_leases.Lease) else task.id)


def at_once(*functions) -> list:
    """Run each on a thread and connection of its own, and return what it returned or raised."""
    start = Barrier(len(functions))

    def run(function):
        start.wait()
        try:
            return function()
        except Exception as error:
            return error
        finally:
            connection.close()

    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(run, functions))


def wake(task):
    with transaction.atomic():
        transition(lock(task.id), Status.PENDING, actor=WORKER)
    return task
