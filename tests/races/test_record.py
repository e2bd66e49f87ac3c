import threading
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.db.models.functions import Now

from tasks import wakeups
from tasks.actions.execution import task_leases
from tasks.actions.sweep import sweep
from tasks.actions.tasks import inbox, outcomes
from tasks.models import Role, Task
from tasks.states import WaitingFor
from tests.record import at_once, current, expire, leased, new_task, person
from tests.stack import until

pytestmark = pytest.mark.django_db(transaction=True)


def test_each_task_goes_to_one_of_many_workers():
    tasks = {new_task() for _ in range(5)}
    claimed = [task for task in at_once(*[lambda: task_leases.claim("code")] * 10) if task]
    assert (len(claimed), set(claimed)) == (5, tasks)


def test_one_key_sent_many_times_at_once_makes_one_task():
    actor = person()
    made = at_once(*[lambda: new_task(idempotency_key="order-1", actor=actor)] * 8)
    assert set(made) == {Task.objects.get()}


def test_two_sweeps_at_once_act_once():
    lease = leased()
    expire(lease)
    assert at_once(sweep, sweep) == [None, None]
    assert current(lease).audit.filter(actor="sweep").count() == 1


def say_just_after_the_last_look(monkeypatch):
    """Park a Task while a message is sent between its last look at the inbox and its change of status."""
    lease, actor, look = leased(), person(), inbox.has_mail
    sender = threading.Thread(target=at_once, args=[lambda: inbox.say(lease.task_id, "Wait!", actor=actor)])

    def blocked():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0]

    def look_then_let_the_sender_in(task_id):
        found = look(task_id)
        sender.start()
        until("the sender to finish or to wait for the row", lambda: not sender.is_alive() or blocked())
        return found

    monkeypatch.setattr(inbox, "has_mail", look_then_let_the_sender_in)
    outcomes.park(lease, WaitingFor.EVENT, "")
    sender.join()
    return current(lease).status


def test_a_message_that_arrives_just_as_a_task_parks_wakes_it(monkeypatch):
    assert say_just_after_the_last_look(monkeypatch) == "pending"


def test_without_the_row_lock_that_message_would_be_missed(monkeypatch):
    monkeypatch.setattr(outcomes, "lock_leased", current)
    assert say_just_after_the_last_look(monkeypatch) == "waiting_input"


def test_a_wake_up_is_sent_only_after_commit():
    with transaction.atomic():
        wakeups.wake_worker("rolled-back")
        transaction.set_rollback(True)
    with transaction.atomic():
        wakeups.wake_worker("late")
        # Wake-ups leave in order, so once a later one has arrived, an earlier one that was sent has too.
        at_once(lambda: wakeups.wake_worker("marker"))
        until("the marker", lambda: wakeups.backlog("work.marker"))
        assert wakeups.backlog("work.late") == wakeups.backlog("work.rolled-back") == 0
    until("the committed wake-up", lambda: wakeups.backlog("work.late") == 1)


def test_the_sweep_replaces_a_lost_wake_up_and_does_not_pile_them_up():
    task = new_task()
    Role.objects.filter(id=task.role_id).update(capability="unwoken")
    Task.objects.update(updated_at=Now() - timedelta(seconds=5))
    sweep()
    until("a wake-up", lambda: wakeups.backlog("work.unwoken"))
    sweep()
    wakeups.wake_worker("second-marker")
    until("the marker", lambda: wakeups.backlog("work.second-marker"))
    assert wakeups.backlog("work.unwoken") == 1
