from dataclasses import astuple
from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection
from django.db.models.functions import Now
from django.utils import timezone

from tasks.actions import renewal
from tasks.actions.execution import steps, task_leases
from tasks.actions.sweep import sweep
from tasks.actions.tasks import cancel_retry, inbox, outcomes
from tasks.errors import LeaseLost
from tasks.models import Role, Step, Task
from tasks.states import WaitingFor
from tasks.steps import ReplyStep, Usage, parse
from tests.record import current, expire, leased, new_task, person, take_lease

pytestmark = pytest.mark.django_db
NOTE = [parse("note", {"text": "x"})]


def test_the_order_is_spoken_to_then_priority_then_deadline_then_age():
    old, young = new_task(), new_task()
    due = new_task(deadline=timezone.now() + timedelta(hours=1))
    urgent, spoken_to = new_task(priority=5), new_task(priority=-5)
    inbox.say(spoken_to.id, "Hello?", actor=person())
    assert [task_leases.claim("code") for _ in range(6)] == [spoken_to, urgent, due, old, young, None]


def test_a_pool_takes_only_its_own_capability():
    Role.objects.create(name="scout", capability="research")
    task = new_task(role="scout")
    assert (task_leases.claim("code"), task_leases.claim("research")) == (None, task)


def test_a_second_worker_with_the_same_job_finds_the_lease_taken():
    leased()
    assert task_leases.claim("code") is None


def test_a_worker_that_wakes_from_a_freeze_writes_nothing():
    stale = leased()
    expire(stale)
    sweep()
    fresh = take_lease()
    for write in (
        lambda: steps.append(stale, 0, NOTE),
        lambda: task_leases.update(stale, branch="x"),
        lambda: inbox.take(stale),
        lambda: outcomes.park(stale, WaitingFor.EVENT, ""),
        lambda: outcomes.succeed(stale, result="", output=None, verified=False, reason=""),
    ):
        with pytest.raises(LeaseLost):
            write()
    steps.append(fresh, 0, NOTE)
    assert list(Step.objects.values_list("fence", flat=True)) == [fresh.fence]


def test_renewal_extends_what_is_held_and_names_what_is_not():
    kept, cancelled = leased(), leased()
    cancel_retry.cancel(cancelled.task_id, actor=person())
    expire(kept)
    asked = [astuple(kept), astuple(cancelled), (kept.task_id, 0)]
    assert renewal.renew(connection.connection, Task, asked) == {astuple(kept)}
    sweep()
    assert current(kept).status == "running"


def test_a_step_is_one_statement_and_cannot_be_stored_twice(django_assert_num_queries):
    lease = leased()
    with django_assert_num_queries(1):
        steps.append(lease, 0, [parse("result", {"tool": "shell", "error": None, "text": "a\0\udc80"}), *NOTE])
    with pytest.raises(LeaseLost):
        steps.append(lease, 0, NOTE)
    assert [step.text for step in steps.history(lease.task_id)] == ["a\ufffd\ufffd", "x"]
    assert current(lease).audit.get(action="tool.called").detail == {"step": 1, "tool": "shell", "error": None}


def test_one_unknown_price_makes_the_cost_unknown():
    lease = leased()
    steps.append(lease, 0, [ReplyStep()], Usage(10, 5, cost=Decimal("0.25")))
    assert current(lease).cost == Decimal("0.25")
    steps.append(lease, 1, [ReplyStep()], Usage(10, 5, cost=None))
    steps.append(lease, 2, [ReplyStep()], Usage(10, 5, cost=Decimal("0.25")))
    assert (current(lease).cost, current(lease).tokens) == (None, 45)


def die(times):
    for _ in range(times):
        expire(take_lease())
        sweep()


def test_a_task_that_kills_each_worker_is_set_aside():
    task = new_task()
    die(task_leases.MOST_TRIES)
    assert (current(task).status, current(task).reason[:23]) == ("needs_human", "Its Worker died 4 times")


def test_a_stored_step_or_a_release_costs_no_try():
    task = new_task()
    die(task_leases.MOST_TRIES - 1)
    task_leases.release(take_lease())
    lease = take_lease()
    steps.append(lease, 0, NOTE)
    expire(lease)
    sweep()
    die(task_leases.MOST_TRIES - 1)
    assert current(task).status == "pending"


def test_a_process_that_runs_one_suspect_takes_no_other():
    suspect = new_task()
    die(task_leases.SUSPECT_TRIES)
    assert (task_leases.claim("code", tries_below=2), task_leases.claim("code")) == (None, suspect)


def test_the_sweep_ends_a_timed_wait_only_when_it_is_due():
    due, later = leased(), leased()
    outcomes.park(due, WaitingFor.TIME, "", 0)
    outcomes.park(later, WaitingFor.TIME, "", 3600)
    sweep()
    assert (current(due).status, current(later).status) == ("pending", "waiting_input")


def test_a_passed_deadline_fails_the_task():
    lease = leased(deadline=timezone.now() + timedelta(hours=1))
    Task.objects.update(deadline=Now())
    sweep()
    assert (current(lease).status, current(lease).reason) == ("failed", "Its deadline passed.")
