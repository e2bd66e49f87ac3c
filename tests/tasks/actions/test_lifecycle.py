from datetime import timedelta

import pytest
from django.db import DatabaseError, IntegrityError, connection, transaction
from django.utils import timezone

from tasks import limits
from tasks.actions.execution import steps
from tasks.actions.tasks import cancel_retry, creation, outcomes, pausing
from tasks.errors import Conflict, Forbidden, Invalid, TooLarge
from tasks.models import AuditEntry, Step, Task
from tasks.states import ENDED, Status, may_move
from tasks.steps import Usage, parse
from tests.record import current, leased, new_task, person, take_lease

pytestmark = pytest.mark.django_db


def test_an_ended_task_never_moves_and_any_other_can_be_stopped():
    for old in Status:
        moves = {new for new in Status if may_move(old, new)}
        assert moves == set() if old in ENDED else moves >= {Status.CANCELLED, Status.FAILED}
    assert [old for old in Status if may_move(old, Status.SUCCEEDED)] == [Status.RUNNING]
    assert [old for old in Status if may_move(old, Status.RUNNING)] == [Status.PENDING]


def test_each_change_of_status_bumps_the_version_and_is_audited():
    task = new_task()
    pausing.pause(task.id, actor=person())
    pausing.resume(task.id, actor=person("bo"))
    take_lease()
    cancel_retry.cancel(task.id, actor=person())

    assert current(task).version == 5
    assert list(task.audit.order_by("id").values_list("actor", "action")) == [
        ("ana", "task.created"),
        ("ana", "task.needs_human"),
        ("bo", "task.pending"),
        ("worker", "task.running"),
        ("ana", "task.cancelled"),
    ]


def test_a_refused_move_changes_nothing():
    task = cancel_retry.cancel(new_task().id, actor=person())
    for action in (pausing.pause, pausing.resume):
        with pytest.raises(Conflict, match="is cancelled"):
            action(task.id, actor=person())
    assert (current(task).version, task.audit.count()) == (2, 2)


def test_cancel_reaches_the_children():
    parent, child = new_task(), new_task()
    Task.objects.filter(id=child.id).update(parent=parent)
    cancel_retry.cancel(parent.id, actor=person())
    assert current(child).status == "cancelled"


def test_retry_makes_a_linked_task_in_the_same_thread():
    task = new_task(checks=["true"])
    with pytest.raises(Conflict):
        cancel_retry.retry(task.id, actor=person())
    cancel_retry.cancel(task.id, actor=person())
    again = cancel_retry.retry(task.id, actor=person())
    assert (again.retry_of, again.thread, again.checks, again.status) == (task, task.thread, ["true"], "pending")
    assert current(task).status == "cancelled"


@pytest.mark.parametrize("branch", ["", "superagent/first"])
def test_a_retry_of_a_follow_up_starts_where_the_follow_up_did(branch):
    first = cancel_retry.cancel(new_task().id, actor=person())
    first.branch, first.base_commit = branch, "b" * 40
    first.save()
    second = cancel_retry.follow_up(first, "And more.", actor=person(), provenance=creation.Provenance(first.thread))
    cancel_retry.cancel(second.id, actor=person())
    again = cancel_retry.retry(second.id, actor=person())
    assert (again.follows, again.branch) == (first, branch)


def test_an_idempotency_key_belongs_to_its_person():
    first = new_task(idempotency_key="order-1")
    assert new_task(idempotency_key="order-1") == first
    assert new_task(idempotency_key="order-1", actor=person("bo")) != first


def test_resuming_a_task_at_its_cap_allows_more():
    lease = leased(max_steps=1, max_tokens=100)
    steps.append(lease, 0, [parse("reply", {})], Usage(prompt_tokens=150))
    outcomes.escalate(lease, "It reached its cap.")
    task = pausing.resume(lease.task_id, actor=person())
    assert (task.max_steps, task.max_tokens) == (1 + limits.STEPS, None)


def test_nul_and_half_a_surrogate_pair_are_cleaned():
    assert current(new_task("a\0b\ud83d 🙂")).goal == "a\ufffdb\ufffd 🙂"


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"goal": " \n"}, Invalid, "goal is empty"),
        ({"goal": "x" * 50_001}, TooLarge, "limit is 50,000"),
        ({"checks": ["true"] * 21}, TooLarge, "limit is 20"),
        ({"checks": [""]}, Invalid, "check is empty"),
        ({"role": "codr"}, Invalid, "choices are: coder"),
        ({"deadline": timezone.now() - timedelta(days=1)}, Invalid, "already passed"),
    ],
)
def test_bad_input_is_refused_with_its_cause(fields, error, words):
    with pytest.raises(error, match=words):
        new_task(**fields)
    assert not Task.objects.exists()


@pytest.mark.parametrize(
    "fields",
    [{"repo": "/srv"}, {"setup": "x"}, {"toolchain": {"lend": ["/srv"]}}, {"no_sandbox": True}, {"max_steps": 501}],
)
def test_only_an_admin_reaches_past_the_defaults(fields):
    with pytest.raises(Forbidden):
        new_task(actor=person("guest", admin=False), **fields)


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE tasks_auditentry SET actor = 'nobody'",
        "DELETE FROM tasks_auditentry",
        "SET CONSTRAINTS ALL IMMEDIATE; TRUNCATE tasks_auditentry",
        "UPDATE tasks_step SET kind = 'reply'",
    ],
)
def test_the_database_refuses_to_rewrite_history(sql):
    steps.append(leased(), 0, [parse("note", {})])
    with pytest.raises(DatabaseError, match=r"[Cc]annot (update|delete|be emptied)"), transaction.atomic():
        connection.cursor().execute(sql)
    assert (AuditEntry.objects.filter(actor="ana").count(), Step.objects.get().kind) == (1, "note")


def test_the_database_refuses_a_running_task_with_no_lease():
    task = new_task()
    with pytest.raises(IntegrityError, match="leased_while_running"):
        Task.objects.filter(id=task.id).update(status="running")
