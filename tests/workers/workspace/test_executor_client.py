"""A Worker and a real executor, both in this process."""

import gc
import os
from datetime import timedelta

import psutil
from django.db import transaction
from django.db.models.functions import Now

from tasks.actions.execution import commands, task_leases
from tasks.actions.tasks.transitions import lock, transition
from tasks.actors import WORKER
from tasks.models import Command, Executor, Task
from tasks.states import Status
from tests.record import leased, wake
from tests.scripted_model import call, finish, in_turn
from tests.stack import until
from tests.stand_ins.bucket import bucket_away
from workers.executor import full_disk
from workers.workspace.executor_client import give_up_on_lost_executors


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


def test_a_check_that_fails_on_a_full_disk_is_no_result(bench, executor, monkeypatch):
    executor.report_as("new 一")
    task = bench.task(in_turn(call("write_file", path="note", content="Kept.")), checks=["false"])
    monkeypatch.setattr(full_disk, "FULL_BYTES", float("inf"))
    waiting = bench.work(task)
    assert (waiting.waiting_for, "executor's disk is full" in waiting.reason) == ("time", True)
    assert not task.steps.filter(kind="check").exists()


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
