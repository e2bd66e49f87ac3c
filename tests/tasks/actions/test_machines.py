from dataclasses import replace
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.db.models.functions import Now

from tasks.actions.execution import executors, machines, placement
from tasks.actions.tasks import cancel_retry, creation, inbox, outcomes
from tasks.errors import Conflict, Forbidden, Invalid
from tasks.models import Executor, Project, Task
from tasks.states import WaitingFor
from tests.channels import apply
from tests.record import current, leased, new_task, person

pytestmark = pytest.mark.django_db


def operator(name):
    person(name, admin=False).user.groups.add(Group.objects.get(name="default:operator"))
    return person(name)


def test_only_its_owner_uses_a_machine_until_it_is_shared():
    owner, admin = operator("bo"), person()
    laptop, _ = machines.issue_token("laptop", actor=owner)
    task = new_task(actor=owner, machine="Laptop")
    cancel_retry.cancel((ended := new_task(actor=owner, machine="laptop")).id, actor=admin)
    for error, attempt in [
        (Invalid, lambda: new_task(actor=admin, machine="laptop")),
        (Invalid, lambda: cancel_retry.retry(ended.id, actor=admin)),
        (Forbidden, lambda: inbox.say(task.id, "Run this.", actor=admin)),
        (Forbidden, lambda: machines.share(laptop, [task.project], actor=admin)),
        (Conflict, lambda: machines.issue_token("LAPTOP", actor=admin)),
    ]:
        with pytest.raises(error):
            attempt()

    machines.share(laptop, [task.project], actor=owner)
    theirs = new_task(actor=admin, machine="laptop")
    assert not machines.refusal(laptop, theirs)
    machines.share(laptop, [], actor=owner)
    assert "not shared" in machines.refusal(laptop, theirs)


def test_nobody_draws_a_projects_files_to_their_machine_from_outside_it():
    laptop, _ = machines.issue_token("laptop", actor=(stranger := person("cy", admin=False)))
    with pytest.raises(Forbidden):
        machines.share(laptop, list(Project.objects.all()), actor=stranger)


def test_a_task_that_stays_parked_gives_its_pod_to_one_that_waits():
    def report(*tasks):
        return executors.receive_report(executors.Report("pod", "http://pod", "pod", "", list(tasks), [], pod=True))

    report()
    first, second = leased(), leased()
    assert placement.place(first, current(first), [Executor.objects.get()])
    assert not placement.place(second, current(second), [Executor.objects.get()])
    outcomes.park(first, WaitingFor.PERSON, "Go on?")
    outcomes.park(second, WaitingFor.MACHINE, "Every pod is taken.")
    assert (report().ended, report(first.task_id).ended, current(second).status) == ([], [], "waiting_input")

    Task.objects.filter(id=first.task_id).update(updated_at=Now() - timedelta(minutes=2))
    assert report(first.task_id).ended == [first.task_id]
    report()
    assert (current(second).status, Executor.objects.get().serves) == ("pending", "")


def test_a_task_keeps_a_pod_that_did_not_answer_it_as_its_command_may_have_run_there():
    report, lease = executors.Report("pod", "http://pod", "pod", "", [], [], pod=True), leased()
    executors.receive_report(report)
    placement.place(lease, current(lease), [Executor.objects.get()])
    outcomes.park(lease, WaitingFor.MACHINE, placement.NO_ANSWER)
    Task.objects.update(updated_at=Now() - timedelta(minutes=2))
    assert executors.receive_report(replace(report, tasks=[lease.task_id])).ended == []


@pytest.mark.parametrize(
    ("above", "is_open"), [([], False), (["mac"], False), (["gpu", "mac"], False), (["gpu"], True)]
)
def test_a_childs_labels_reach_only_a_machine_that_its_ancestors_could_have(above, is_open):
    apply(roles=[{"name": "lead", "labels": above}, {"name": "trainer", "labels": ["gpu"]}])
    rig = Executor(name="rig", machine=machines.issue_token("rig", actor=person())[0], labels=["gpu"])
    task = new_task(role="lead")
    for _ in range(2):
        task = creation.start_child(task, creation.NewTask(goal="Train.", role="trainer"), "", [])
        assert placement.is_open_to(rig, task) is is_open
        assert placement.is_open_to(Executor(name="pool", labels=["gpu"]), task)
    assert placement.is_open_to(rig, new_task(role="trainer"))
