import threading
from functools import partial

import pytest

from tasks import limits
from tasks.actions.graphs import planning, scheduler
from tasks.actions.tasks import cancel_retry, descendants, inbox, outcomes
from tasks.actions.tasks.transitions import lock, transition
from tasks.errors import Invalid
from tasks.graphs.nodes import NodeSpec
from tasks.models import AuditEntry, Message, Node, Role, Task
from tasks.states import Status
from tests.record import at_once, current, leased, person, take_lease
from tests.statements import statements


def parts(count, **fields):
    return [NodeSpec(id=f"n{number}", goal="Work.", **fields) for number in range(count)]


def lay_out(lease, specs):
    planning.store_plan(lease, specs, {spec.id: [Role.objects.get(name="coder")] for spec in specs})


@pytest.mark.parametrize("locked", [True, False])
def test_children_that_plan_at_once_pass_the_limit_only_without_the_lock(transactional_db, monkeypatch, locked):
    monkeypatch.setattr(limits, "FAMILY", 30)
    lay_out(root := leased(), parts(4))
    all_have_counted, lock_capacity = threading.Barrier(4), descendants.lock_capacity
    with monkeypatch.context() as racing:
        racing.setattr(
            descendants, "lock_capacity", lambda parent: (lock_capacity(parent), all_have_counted.wait(20))[0]
        )
        if not locked:
            racing.setattr("tasks.actions.locks.try_serialize", lambda name: True)
        assert at_once(*(partial(lay_out, take_lease(), parts(20)) for _ in range(4))) == [None] * 4
    scheduler.catch_up()
    below = Task.objects.filter(root=root.task_id).count()
    assert below == (30 if locked else 84)
    assert Node.objects.filter(state=Node.State.FAILED, summary__contains="which is the limit").count() == 84 - below


@pytest.mark.parametrize("fans_out", [False, True])
def test_a_wide_graph_starts_a_few_children_at_a_time_and_each_once(db, monkeypatch, fans_out):
    monkeypatch.setattr(scheduler, "AT_ONCE", 3)
    root = leased(input={"items": list(range(8))}, max_tokens=100_000)
    lay_out(root, parts(1, each="input.items", retries=1) if fans_out else parts(8, retries=1))
    children = current(root).children
    assert children.count() == 3
    scheduler.catch_up()
    shares = [child.max_tokens for child in children.all()]
    assert (len(shares), max(shares) - min(shares) < 10, sum(shares) <= 100_000) == (8, True, True)
    Task.objects.filter(id=root.task_id).update(max_tokens=None)
    for child in [take_lease() for _ in range(8)]:
        outcomes.fail(child, "Not yet.")
    scheduler.catch_up()
    for child in [take_lease() for _ in range(8)]:
        assert "Not yet." in current(child).background
        outcomes.succeed(child, result="Done.", output=None, verified=False, reason="")
    scheduler.catch_up()
    assert (children.count(), scheduler.is_open(root.task_id), scheduler.unfinished(root.task_id)) == (16, False, [])


def test_a_plan_is_refused_if_nodes_that_wait_have_taken_the_room(db, monkeypatch):
    monkeypatch.setattr(limits, "FAMILY", 30)
    lay_out(leased(), [NodeSpec(id="first", goal="Work."), *parts(20, after=["first"])])
    with pytest.raises(Invalid, match="too large"):
        planning.check(current(take_lease()), parts(20), {})


def test_a_family_is_cancelled_in_a_few_statements_and_unheard_words_come_back(db):
    lay_out(root := leased(), parts(3))
    children = [take_lease() for _ in range(3)]
    for child in children:
        lay_out(child, parts(40))
    inbox.put(current(children[0]), Message.Kind.PERSON, actor=person(), text="Wait.")
    with statements() as sent:
        cancel_retry.cancel(root.task_id, actor=person())
    assert len(sent) < 50
    assert Task.objects.filter(status=Status.CANCELLED).count() == Task.objects.count() == 124
    assert AuditEntry.objects.filter(action="task.cancelled", project="default").count() == 124
    assert Message.objects.get(kind=Message.Kind.PERSON).state == Message.State.UNDELIVERED


def test_cancelling_together_leaves_what_a_transition_leaves(db):
    lay_out(leased(), parts(2))
    one, other = take_lease().task_id, take_lease().task_id
    transition(lock(one), Status.CANCELLED, actor=person(), reason="Enough.")
    descendants.cancel(Task.objects.filter(id=other), actor=person(), reason="Enough.")
    rows = [Task.objects.values().get(id=id) for id in (one, other)]
    differing = {name for name in rows[0] if rows[0][name] != rows[1][name]}
    assert differing <= {"id", "background", "fingerprint", "created_at", "started_at", "updated_at", "ended_at"}
    entries = AuditEntry.objects.filter(action="task.cancelled").values("actor", "project", "detail")
    assert entries[0] == entries[1]
