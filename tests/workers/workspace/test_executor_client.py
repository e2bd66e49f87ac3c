"""A Worker and a real executor, both in this process."""

import gc
import os
import threading
from collections import Counter
from datetime import timedelta

import psutil
import pytest
from django.db import OperationalError, transaction
from django.db.models.functions import Now

from tasks.actions import sweep
from tasks.actions.execution import commands, executors, task_leases
from tasks.actions.execution.task_leases import MOST_TRIES
from tasks.actions.tasks import acceptance, cancel_retry
from tasks.actions.tasks.transitions import lock, transition
from tasks.actors import WORKER
from tasks.models import Command, Executor, Task
from tasks.states import Status
from tests.record import leased, person
from tests.scripted_model import call, finish, in_turn
from tests.stack import git, make_repo, until
from tests.stand_ins.bucket import bucket_away
from workers.executor import full_disk, protocol, service
from workers.executor.journal import INTERRUPTED
from workers.executor.server import Server
from workers.git.commands import DiskFull
from workers.git.mirrors import Mirror
from workers.worker import Worker
from workers.workspace.executor_client import give_up_on_lost_executors


@pytest.fixture
def executor(tmp_path, bwrap, settings):
    """It is named `new 一`, and has yet to report."""
    settings.EXECUTOR_TOKEN = "token"
    served = service.Executor(tmp_path / "executor", bwrap, ())
    with Server(("127.0.0.1", 0), served, "token", "new 一") as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        served.report_as = lambda name, version=protocol.VERSION: executors.receive_report(
            executors.Report(name, url, "bubblewrap", "", [], [], version=version)
        )
        yield served
        server.shutdown()
    served.stop_all()


def test_an_executor_that_has_a_lost_ones_address_does_not_get_its_tasks(bench, executor, monkeypatch):
    monkeypatch.setattr("workers.workspace.executor_client.PATIENCE_SECONDS", 0)
    executor.report_as("old")
    task = bench.work(bench.task(in_turn(call("write_file", path="note", content="Kept."))))
    assert (task.waiting_for, executor.tasks()) == ("machine", [])


def test_a_lost_executors_commands_are_given_up_though_another_has_its_address(db, executor):
    for name in ("old", "new 一"):
        executor.report_as(name)
        task_leases.update(lease := leased(), executor_id=name)
        commands.begin(lease, "call", "sleep 600")
    Executor.objects.update(seen_at=Now() - timedelta(minutes=1))
    give_up_on_lost_executors()
    assert [command.executor_id for command in Command.objects.filter(ended_at=None)] == ["new 一"]


def test_a_task_does_not_wait_for_a_person_before_its_files_are_saved(bench, executor):
    """Its pod would be given to another, and emptied."""
    executor.report_as("new 一")
    task = bench.task(in_turn(call("write_file", path="note", content="Kept."), call("ask", question="Go on?")))
    with bucket_away():
        assert "The bucket files cannot be used" in bench.work(task).reason
    with transaction.atomic():
        transition(lock(task.id), Status.PENDING, actor=WORKER)
    assert (bench.work(task).reason, task.checkpoints.count(), len(bench.calls(task))) == ("Go on?", 1, 2)


def test_a_lease_leaves_no_connection_open_for_the_garbage_collector(bench, executor):
    executor.report_as("new 一")
    port = int(Executor.objects.get().url.rpartition(":")[2])
    gc.disable()
    try:
        task = bench.work(bench.task(in_turn(call("write_file", path="note", content="Kept."))))
        until("them to close", lambda: not [c for c in psutil.Process().net_connections() if port in c.raddr])
    finally:
        gc.enable()
    assert task.status == Status.SUCCEEDED


def wake(task):
    with transaction.atomic():
        transition(lock(task.id), Status.PENDING, actor=WORKER)
    return task


def test_a_task_waits_for_room_for_its_stored_files_and_in_the_end_for_a_person(bench, executor, monkeypatch, settings):
    executor.report_as("new 一")
    task, real_open = bench.task(in_turn(call("write_file", path="note", content="Kept."))), os.open

    def open_on_a_full_disk(path, flags, *rest, **named):
        if flags & os.O_CREAT and str(path).startswith(str(settings.MEDIA_ROOT)):
            os.close(real_open(path, flags, *rest, **named))
            return real_open("/dev/full", os.O_WRONLY)
        return real_open(path, flags, *rest, **named)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", open_on_a_full_disk)
        waiting = bench.work(task)
        assert (waiting.waiting_for, "disk for stored files is full" in waiting.reason) == ("time", True)
        patch.setattr("workers.agent.outages.FULL_DISK_PATIENCE", timedelta(0))
        assert bench.work(wake(task)).status == Status.NEEDS_HUMAN
        assert bench.work(wake(task)).waiting_for == "time"
    assert not [file for file in settings.MEDIA_ROOT.glob(f"tasks/{task.id}/*") if not file.stat().st_size]
    assert bench.work(wake(task)).status == Status.SUCCEEDED and len(bench.calls(task)) == 2


def test_a_cancelled_tasks_last_edits_outlast_an_outage_of_the_stored_files(bench, executor):
    executor.report_as("new 一")
    task = bench.task(in_turn(call("write_file", path="note", content="Kept."), call("ask", question="Go on?")))
    with bucket_away():
        bench.work(task)
        cancel_retry.cancel(task.id, actor=person())
        for _ in range(MOST_TRIES + 1):
            assert bench.work(task).unsaved
            Task.objects.update(lease_until=Now())
    assert (bench.work(task).unsaved, task.checkpoints.count()) == (False, 1)


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_take_over_on_a_full_disk_waits_or_says_so(bench, executor, tmp_path, monkeypatch, has_ended):
    def no_room(mirror, *_, **__):
        raise DiskFull(mirror.folder)

    executor.report_as("new 一")
    repo, last = make_repo(tmp_path / "repo", {"a": "a"}), call("ask", question="Go on?")
    task = bench.work(bench.task(in_turn(call("write_file", path="note", content="Kept."), last), repo=str(repo)))
    if has_ended:
        cancel_retry.cancel(task.id, actor=person())
        bench.work()
    with monkeypatch.context() as patch:
        patch.setattr(Mirror, "push", no_room)
        acceptance.take_over(task.id, actor=person())
        full = bench.work(task)
    assert "A disk is full" in full.reason
    assert (full.taken_over_by, full.waiting_for) == (("", "") if has_ended else ("ana", "time"))
    acceptance.take_over(task.id, actor=person()) if has_ended else wake(task)
    assert git(repo, "show", f"{bench.work(task).reason.split()[-1].rstrip('.')}:note") == "Kept."


def test_a_check_that_fails_on_a_full_disk_is_no_result(bench, executor, monkeypatch):
    executor.report_as("new 一")
    task = bench.task(in_turn(call("write_file", path="note", content="Kept.")), checks=["false"])
    monkeypatch.setattr(full_disk, "FULL_BYTES", float("inf"))
    waiting = bench.work(task)
    assert (waiting.waiting_for, "executor's disk is full" in waiting.reason) == ("time", True)
    assert not task.steps.filter(kind="check").exists()


def test_a_lost_command_is_not_repeated_nor_a_restore_untold_wherever_the_worker_dies(
    bench, executor, tmp_path, monkeypatch
):
    """It dies before each result is stored, and at the command's first result the executor loses its files too."""
    executor.report_as("new 一")
    outside, real_store, deaths = tmp_path / "outside", Worker.store, Counter()
    calls = call("write_file", path="note", content="Kept."), call("shell", command=f"echo ran >> {outside}")
    task = bench.task(in_turn(*calls, call("read_file", path="note")), no_sandbox=True)

    def store(worker, steps, *rest):
        tool = getattr(steps[0], "tool", "")
        if deaths[tool] < {"shell": 2, "read_file": 1}.get(tool, 0):
            deaths[tool] += 1
            if deaths.total() == 1:
                executor.forget(task.id)
            raise OperationalError
        if tool == "write_file":
            worker.workspace.checkpoints.take()
        return real_store(worker, steps, *rest)

    monkeypatch.setattr(Worker, "store", store)
    while bench.work(task).status == Status.RUNNING:
        Task.objects.update(lease_until=Now())
        sweep.repair()
    interrupted, read = (request.last for request in bench.calls(task)[2:4])
    assert (outside.read_text(), deaths.total()) == ("ran\n", 3)
    assert "interrupted" in interrupted and "restored from its last checkpoint" in read and "Kept." in read


@pytest.mark.parametrize("times", [1, 100])
def test_a_merge_that_the_executor_dies_under_starts_again_but_not_for_ever(bench, executor, monkeypatch, times):
    executor.report_as("new 一")
    part = {"id": "part", "goal": bench.model.goal(in_turn(call("write_file", path="theirs", content="Merged.")))}
    ours = call("write_file", path="ours", content="Kept.")
    task = bench.task(in_turn(ours, call("plan", tasks=[part]), call("wait")), checks=["grep Merged theirs"])
    real_open, left = executor._open, [times]

    def interrupted(state, *rest, **named):
        if left[0] and state.folder.name == task.id and Task.objects.filter(parent=task, status="succeeded").exists():
            left[0] -= 1
            raise protocol.Refusal(INTERRUPTED["refused"], INTERRUPTED["message"])
        return real_open(state, *rest, **named)

    monkeypatch.setattr(executor, "_open", interrupted)
    while (now := bench.work(task)).waiting_for == "time":
        wake(task)
    if times > 1:
        assert (now.status, "interrupted when its executor stopped" in now.reason) == (Status.NEEDS_HUMAN, True)
    else:
        assert (now.status, now.verified, left) == (Status.SUCCEEDED, True, [0])


def test_children_do_not_start_from_an_older_checkpoint(bench, executor):
    executor.report_as("new 一")
    part = {"id": "part", "goal": bench.model.goal(finish()), "checks": ["grep Kept note"]}
    task = bench.task(
        in_turn(call("write_file", path="note", content="Kept."), call("plan", tasks=[part]), call("wait"))
    )
    with bucket_away():
        assert "cannot be used" in bench.work(task).reason and not task.nodes.exists()
    bench.work(wake(task))
    assert Task.objects.get(parent=task).verified
