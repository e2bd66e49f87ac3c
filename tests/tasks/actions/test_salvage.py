"""The lease on a Task that has ended."""

import pytest
from django.db.models.functions import Now

from tasks.actions import sweep
from tasks.actions.execution import artifacts, executors
from tasks.actions.execution.task_leases import Lease
from tasks.actions.tasks import acceptance, cancel_retry, outcomes, salvage
from tasks.errors import Conflict, LeaseLost
from tasks.models import Executor, Task
from tests.record import current, expire, leased, person

pytestmark = pytest.mark.django_db


def orders_for(lease):
    return executors.receive_report(executors.Report("hands", "", "bubblewrap", "", [lease.task_id], []))


def claim():
    task = salvage.claim("code")
    return task and Lease(task.id, task.fence)


def test_the_workspace_of_a_task_past_its_deadline_is_stopped_and_kept_until_a_worker_has_saved_it():
    old = leased()
    executor = Executor.objects.create(name="hands", seen_at=Now())
    Task.objects.update(executor=executor, files_in_place=True, deadline=Now())
    sweep.repair()
    assert (current(old).status, orders_for(old).idle, orders_for(old).ended) == ("failed", {old.task_id: 1}, [])

    died = claim()
    assert claim() is None and not orders_for(old).idle
    expire(died)
    lease = claim()
    for stale in (old, died):
        with pytest.raises(LeaseLost):
            artifacts.add_checkpoint(stale, 1, "t", b"")
    with pytest.raises(Conflict):
        outcomes.escalate(lease, "An end state is final.")
    artifacts.add_checkpoint(lease, 1, "t", b"")
    salvage.done(lease)
    assert claim() is None and orders_for(old).ended == [old.task_id]


def test_a_take_over_that_is_asked_for_during_the_last_save_is_not_lost():
    old = leased()
    Task.objects.update(files_in_place=True)
    cancel_retry.cancel(old.task_id, actor=person())
    saving = claim()
    acceptance.take_over(old.task_id, actor=person())
    salvage.done(saving)
    salvage.done(claim(), "Here it is.")
    assert (current(old).reason, claim()) == ("ana cancelled it. Here it is.", None)
