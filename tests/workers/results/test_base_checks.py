"""Who runs the checks on a base, who may use the results, and for how long."""

from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

from django.utils import timezone

from tasks.actions.execution import base_runs, steps
from tasks.actions.governance import retention
from tasks.models import BaseRun, Task
from tasks.steps import BriefStep, CheckStep, Phase, Report
from tests.record import at_once, expire, leased, new_task
from workers.results import base_checks
from workers.run_state import RunState

RED = CheckStep(Phase.BEFORE, "pytest", "tree", 1, tests=Report("pytest", ["test_old"], 1, 2, 0))


def test_one_task_runs_them_and_another_takes_over_when_its_lease_ends(transactional_db):
    leases = [leased() for _ in range(4)]
    attempts = at_once(*(lambda lease=lease: base_runs.claim(lease, "key") for lease in leases))
    ((winner, attempt),) = (each for each in zip(leases, attempts, strict=True) if each[1])
    other = next(lease for lease in leases if lease != winner)
    assert base_runs.claim(winner, "key") == attempt and base_runs.look_up(new_task(), ["key"]) == {"key": []}
    expire(winner)
    assert base_runs.claim(other, "key") not in (None, attempt)
    base_runs.end("key", attempt, [RED])
    assert BaseRun.objects.get().results is None


def test_a_stopped_run_is_not_kept_and_a_red_one_expires_first(db):
    lease, green = leased(), replace(RED, exit_code=0)
    for key, runs in {"red": [green, RED], "green": [green], "stopped": [green, replace(RED, stopped="late")]}.items():
        base_runs.end(key, base_runs.claim(lease, key), runs)
    task = Task.objects.get(id=lease.task_id)
    assert base_runs.look_up(task, ["red", "stopped"]) == {"red": [green, RED]}
    BaseRun.objects.filter(expires_at__lt=timezone.now() + timedelta(hours=2)).update(expires_at=task.created_at)
    assert list(base_runs.look_up(task, ["red", "green"])) == ["green"]
    retention.prune()
    assert [run.key for run in BaseRun.objects.all()] == ["green"]


def test_a_private_task_shares_only_its_projects_checks(db):
    def keys(*, private):
        task = new_task(checks=["secret"])
        task.project.checks, task.thread.private = ["pytest"], private
        worker = SimpleNamespace(task=task, state=RunState([BriefStep(base_tree="tree")]))
        return [batch.key for batch in base_checks._unknown(worker, task.all_checks)]

    public, private = keys(private=False), keys(private=True)
    assert public == keys(private=False) and public[0] == private[0] and public[1] != private[1]


def test_a_check_with_a_credential_is_known_once_its_run_is_stored(db):
    lease, secret = leased(), f"sa_{'x' * 43}"
    run = replace(RED, command=f"TOKEN={secret} pytest", output=secret)
    state = RunState([BriefStep(base_tree="tree"), *steps.append(lease, 0, [run]).steps])
    task = Task.objects.get(id=lease.task_id)
    assert not base_checks._unknown(SimpleNamespace(task=task, state=state), [run.command])
    assert secret not in state.checks(Phase.BEFORE, "tree")[run.command].output
    assert secret not in str(steps.for_people(task.steps.get()))
