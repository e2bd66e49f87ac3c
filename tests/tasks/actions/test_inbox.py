import pytest
from django.db.models.functions import Now

from tasks.actions.execution import commands, executors, steps, task_leases
from tasks.actions.execution.commands import Ending
from tasks.actions.execution.executors import Finished, Report
from tasks.actions.tasks import cancel_retry, inbox, outcomes, pausing
from tasks.errors import Conflict, TooLarge
from tasks.models import Executor, Message
from tasks.states import WaitingFor
from tasks.steps import parse
from tests.record import current, leased, person

pytestmark = pytest.mark.django_db


def say(lease, text):
    return inbox.say(lease.task_id, text, actor=person())


def test_messages_enter_the_history_once_and_in_order():
    lease = leased()
    for n in range(25):
        say(lease, f"number {n}")
    assert [step.text for step in inbox.take(lease).steps] == [f"number {n}" for n in range(25)]
    assert inbox.take(lease) is None


def test_a_message_wakes_a_waiting_task_but_not_a_paused_one():
    waiting, paused = leased(), leased()
    outcomes.park(waiting, WaitingFor.EVENT, "")
    pausing.pause(paused.task_id, actor=person())
    say(waiting, "Go on.")
    say(paused, "Go on.")
    assert (current(waiting).status, current(paused).status) == ("pending", "needs_human")


def test_a_task_with_mail_neither_parks_nor_succeeds():
    lease = leased()
    say(lease, "One more thing.")
    assert not outcomes.park(lease, WaitingFor.EVENT, "")
    assert not outcomes.succeed(lease, result="", output=None, verified=False, reason="")
    assert current(lease).status == "running"


def test_what_no_model_answered_is_marked_undelivered_when_the_task_ends():
    lease = leased()
    say(lease, "answered")
    inbox.take(lease)
    steps.append(lease, 1, [parse("reply", {})])
    say(lease, "taken, but the call never returned")
    inbox.take(lease)
    say(lease, "still waiting")
    cancel_retry.cancel(lease.task_id, actor=person())

    assert list(Message.objects.order_by("id").values_list("state", flat=True)) == ["delivered", *["undelivered"] * 2]
    with pytest.raises(Conflict, match="not delivered"):
        say(lease, "too late")


def test_a_message_past_the_limit_is_refused():
    with pytest.raises(TooLarge, match="limit is 50,000"):
        say(leased(), "x" * 50_001)


def report(name="local", tasks=(), finished=()):
    return executors.receive_report(Report(name, "http://127.0.0.1:1", "bubblewrap", "", list(tasks), list(finished)))


def on_executor():
    lease = leased()
    task_leases.update(lease, executor=Executor.objects.get_or_create(name="local", defaults={"seen_at": Now()})[0])
    return lease


def test_a_commands_end_wakes_its_task_once_and_only_its_own_executor_can_report_it():
    lease = on_executor()
    commands.begin(lease, "call_1", "make")
    outcomes.park(lease, WaitingFor.COMMAND, "")
    ended = [Finished(lease.task_id, "call_1", Ending(0, "built\0"))]

    report("stranger", finished=ended)
    assert report().awaited == [(lease.task_id, "call_1")]
    report(finished=ended)
    assert report(finished=ended).awaited == []
    assert (current(lease).status, Message.objects.get().data["output"]) == ("pending", "built\ufffd")


def test_an_executor_is_told_which_sandboxes_to_stop_and_which_workspaces_to_drop():
    running, commanding, parked, cancelled = (on_executor() for _ in range(4))
    commands.begin(commanding, "call_1", "make")
    for lease in (commanding, parked):
        outcomes.park(lease, WaitingFor.EVENT, "")
    cancel_retry.cancel(cancelled.task_id, actor=person())

    orders = report(tasks=["unknown", *(lease.task_id for lease in (running, commanding, parked, cancelled))])
    assert (orders.idle, set(orders.ended)) == ({parked.task_id: 1}, {cancelled.task_id, "unknown"})
