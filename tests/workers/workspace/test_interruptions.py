"""A Worker dies, or its executor fails, at the worst moment. Both are in this process."""

import threading
from collections import Counter
from contextlib import nullcontext
from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.db.models.functions import Now

from tasks.actions import sweep
from tasks.actions.execution import commands
from tasks.actions.execution.task_leases import MOST_TRIES
from tasks.actions.governance import approvals
from tasks.actions.tasks import acceptance, cancel_retry, pausing, rollback
from tasks.errors import LeaseLost
from tasks.models import Approval, Executor, Project, Role, Task
from tasks.states import Status
from tasks.steps import BaseStep
from tests.record import person, wake
from tests.scripted_model import call, finish, in_turn, together
from tests.stack import git, make_repo, until
from tests.stand_ins.bucket import bucket_away
from workers.agent.outages import MOST_INTERRUPTIONS
from workers.executor import protocol
from workers.executor.journal import INTERRUPTED
from workers.executor.workspace import Workspace
from workers.git.commands import DiskFull
from workers.git.mirrors import Mirror
from workers.worker import Worker
from workers.workspace.executor_client import ExecutorClient

NOTE = call("write_file", path="note", content="Kept.")
RESTORED = "restored from its last checkpoint"


@pytest.fixture(autouse=True)
def reported(bench, executor):
    executor.report_as("new 一")
    Executor.objects.update(seen_at=Now() + timedelta(hours=1))  # It reports only once, and a test may be slow.


@pytest.fixture
def refuse_snapshot(monkeypatch):
    """Call it to have the next checkpoint fail. None is taken in the background, so the test knows which that is."""
    real, refusals = Workspace.snapshot, []

    def snapshot(*arguments, **named):
        if refusals:
            raise refusals.pop()
        return real(*arguments, **named)

    monkeypatch.setattr(Workspace, "snapshot", snapshot)
    monkeypatch.setattr("workers.workspace.lifecycle.Workspace.save_soon", lambda _: None)
    return lambda: refusals.append(protocol.Refusal("environment", "its sandbox ended unexpectedly"))


@pytest.fixture
def after_the_note(monkeypatch):
    """Call it with what is to happen once the result of `NOTE` is stored."""

    def arrange(act):
        def store(worker, steps, *rest, real=Worker.store):
            real(worker, steps, *rest)
            if getattr(steps[0], "data", {}).get("path") == "note":
                act(worker)

        monkeypatch.setattr(Worker, "store", store)

    return arrange


def give_up_pod(executor, task):
    Task.objects.filter(id=task.id).update(executor=None)
    executor.forget(task.id)


def work_through_waits(bench, task):
    while (now := bench.work(task)).waiting_for == "time":
        wake(task)
    return now


def work_through_deaths(bench, task):
    while (now := bench.work(task)).status == Status.RUNNING:
        Task.objects.update(lease_until=Now())
        sweep.repair()
    return now


def test_a_cancelled_tasks_last_edits_outlast_an_outage_of_the_stored_files(bench, executor):
    task = bench.task(in_turn(NOTE, call("ask", question="Go on?")))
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

    repo, last = make_repo(tmp_path / "repo", {"a": "a"}), call("ask", question="Go on?")
    task = bench.work(bench.task(in_turn(NOTE, last), repo=str(repo)))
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


def test_a_lost_command_is_not_repeated_nor_a_restore_untold_wherever_the_worker_dies(
    bench, executor, tmp_path, monkeypatch
):
    """It dies before each result is stored, and at the command's first result the executor loses its files too."""
    outside, real_store, deaths = tmp_path / "outside", Worker.store, Counter()
    calls = NOTE, call("shell", command=f"echo ran >> {outside}")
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
    work_through_deaths(bench, task)
    interrupted, read = bench.calls(task)[2:4]
    assert (outside.read_text(), deaths.total()) == ("ran\n", 3)
    assert "interrupted" in interrupted.results and RESTORED in interrupted.last and "Kept." in read.last


@pytest.fixture
def interrupt_merges(executor, monkeypatch):
    """Call it with how often the executor is to die while it lays out the files of a parent whose child has ended."""

    def arrange(times):
        real, left = executor._open, iter(range(times))

        def interrupted(state, *rest, **named):
            is_merging = Task.objects.filter(parent=state.folder.name, status="succeeded").exists()
            connection.close()
            if is_merging and next(left, None) is not None:
                raise protocol.Refusal(INTERRUPTED["refused"], INTERRUPTED["message"])
            return real(state, *rest, **named)

        monkeypatch.setattr(executor, "_open", interrupted)

    return arrange


def test_a_merge_that_the_executor_dies_under_is_made_once(bench, interrupt_merges):
    def write(path, content):
        return call("write_file", path=path, content=content)

    part = {"id": "part", "goal": bench.model.goal(in_turn(write("both", "child\n"), write("theirs", "new\n")))}
    calls = write("both", "base\n"), call("plan", tasks=[part]), write("both", "parent\n"), call("wait")
    task = bench.task(in_turn(*calls, call("shell", command="cut -c1-7 both"), call("ask", question="Which?")))
    interrupt_merges(1)
    assert work_through_waits(bench, task).reason == "Which?"
    assert "<<<<<<<\nparent\n=======\nchild\n>>>>>>>\n[exit code 0]" in bench.calls(task)[5].last
    assert "both, theirs" in task.steps.get(data__cause="merged").data["text"]


def test_a_step_that_the_executor_always_dies_under_needs_a_human(bench, executor, monkeypatch):
    def interrupted(*_, **__):
        raise protocol.Refusal(INTERRUPTED["refused"], INTERRUPTED["message"])

    monkeypatch.setattr(executor, "_open", interrupted)
    task = work_through_waits(bench, bench.task(finish(), checks=["true"], checks_only=True))
    assert (task.status, task.fence) == (Status.NEEDS_HUMAN, MOST_INTERRUPTIONS + 1)
    assert "interrupted when its executor stopped" in task.reason


def test_after_a_lost_workspace_the_next_approved_command_runs(bench, executor):
    Role.objects.update(tools={"read": "allow", "write": "allow", "shell": "approve"})
    task = bench.work(bench.task(in_turn(NOTE, *[call("shell", command="cat note")] * 2)))
    executor.forget(task.id)
    while approval := Approval.objects.filter(status="pending").first():
        approvals.decide(approval.id, approvals.Decision.APPROVE, actor=person("bo"))
        bench.work()
    assert "Kept." in bench.calls(task)[3].last and RESTORED in bench.calls(task)[2].last


@pytest.mark.parametrize("waits_for", ["storage", "approval"])
def test_a_command_runs_once_if_its_task_gives_up_its_pod_before_it_has_a_result(bench, executor, tmp_path, waits_for):
    outside = tmp_path / "outside"
    Role.objects.update(tools={"read": "allow", "write": "allow", "ask": "allow", "shell": "allow"})
    long = call("shell", command=f"echo ran >> {outside}; seq 20000")
    task = bench.work(bench.task(in_turn(NOTE, call("ask", question="Go on?"), long), no_sandbox=True))
    if waits_for == "approval":
        Role.objects.update(tools={"read": "allow", "write": "allow", "shell": "approve"})
    with bucket_away() if waits_for == "storage" else nullcontext():
        bench.work(wake(task))
    give_up_pod(executor, task)
    if waits_for == "approval":
        approvals.decide(Approval.objects.get().id, approvals.Decision.APPROVE, actor=person("bo"))
    work_through_waits(bench, task)
    assert (outside.read_text(), "interrupted" in bench.calls(task)[3].results) == ("ran\n", waits_for == "storage")


@pytest.mark.parametrize("lost", ["sandbox", "disk"])
def test_a_merge_keeps_the_parents_last_edit_or_says_that_it_is_gone(
    bench, executor, refuse_snapshot, after_the_note, lost
):
    def end_the_child_and_fail(worker):
        other = threading.Thread(target=lambda: (bench.work(), connection.close()))
        other.start()
        other.join()
        worker.expect_mail()
        refuse_snapshot() if lost == "sandbox" else executor.forget(worker.task.id)

    part = {"id": "part", "goal": bench.model.goal(in_turn(call("write_file", path="theirs", content="Merged.")))}
    first = call("write_file", path="first", content="1")
    task = bench.task(in_turn(first, call("plan", tasks=[part]), NOTE, call("shell", command="ls")))
    after_the_note(end_the_child_and_fail)
    work_through_waits(bench, task)
    merged, listed = (request.last for request in bench.calls(task)[3:5])
    assert (RESTORED in merged, "first\nnote\ntheirs\n" in listed) == (lost == "disk", lost == "sandbox")


@pytest.mark.parametrize("ends", ["take-over", "cancel"])
def test_one_failed_checkpoint_loses_no_last_edit_untold(bench, refuse_snapshot, after_the_note, ends):
    def stop(worker):
        (acceptance.take_over if ends == "take-over" else cancel_retry.cancel)(worker.task.id, actor=person())
        refuse_snapshot()
        raise LeaseLost(worker.lease)

    after_the_note(stop)
    task = bench.work(bench.task(in_turn(NOTE)))
    if ends == "take-over":
        assert "latest edits, so they may be missing" in task.reason
    else:
        bench.work()
        Task.objects.update(lease_until=Now())
        assert (bench.work(task).unsaved, task.checkpoints.count()) == (False, 1)


def test_an_approved_finish_goes_through_though_the_task_gave_up_its_pod(bench, executor, tmp_path):
    Project.objects.update(approve_paths=["note"])
    repo = make_repo(tmp_path / "repo", {"a": "a"})
    task = bench.work(bench.task(in_turn(NOTE, call("shell", command="cat note")), repo=str(repo)))
    give_up_pod(executor, task)
    approvals.decide(Approval.objects.get().id, approvals.Decision.APPROVE, actor=person("bo"))
    assert git(repo, "show", f"{bench.work(task).branch}:note") == "Kept." and len(bench.calls(task)) == 3


def test_a_task_that_gave_up_its_pod_is_taken_over_with_no_warning(bench, executor):
    ask = call("ask", question="Go on?")
    task = bench.work(bench.task(in_turn(NOTE, ask, call("shell", command="cat note"), ask)))
    give_up_pod(executor, bench.work(wake(task)))
    acceptance.take_over(task.id, actor=person())
    assert bench.work(task).reason == "ana took it over. Its files are its artifacts."


@pytest.mark.parametrize("order", ["roll back", "take over"])
def test_a_first_write_counts_though_its_result_was_not_stored(bench, monkeypatch, order):
    real, orders = Worker.store, [order]

    def store(worker, steps, *rest):
        if getattr(steps[0], "tool", "") == "write_file" and orders:
            if orders.pop() == "roll back":
                rollback.roll_back(task.id, None, actor=person())
            else:
                acceptance.take_over(task.id, actor=person())
        return real(worker, steps, *rest)

    replies = iter([NOTE, call("shell", command="test -e note || echo gone"), finish()])
    task = bench.task(lambda request: next(replies))
    monkeypatch.setattr(Worker, "store", store)
    bench.work()
    if order == "roll back":
        assert bench.calls(task)[2].last.startswith("gone")
    else:
        assert [artifact.name for artifact in task.artifacts.all()] == ["note"]


@pytest.mark.parametrize("restored_by", ["an earlier call", "a Worker that died"])
def test_a_task_does_not_finish_before_its_model_has_read_of_a_restore(
    bench, executor, refuse_snapshot, after_the_note, monkeypatch, restored_by
):
    after_the_note(lambda worker: executor.forget(worker.task.id))
    real, deaths = Worker.store, [OperationalError] * (restored_by == "a Worker that died")

    def store(worker, steps, *rest):
        if getattr(steps[0], "tool", "") == "finish" and deaths:
            raise deaths.pop()
        return real(worker, steps, *rest)

    monkeypatch.setattr(Worker, "store", store)
    last = finish() if deaths else together(call("write_file", path="other", content="New."), finish())
    task = work_through_deaths(bench, bench.task(in_turn(NOTE, last)))
    told = bench.calls(task)[-1].results
    assert task.status == Status.SUCCEEDED and RESTORED in told and "was not run" in told


def test_the_calls_after_a_restore_in_one_reply_do_not_run(bench, executor, refuse_snapshot, after_the_note):
    after_the_note(lambda worker: executor.forget(worker.task.id))
    reply = together(call("shell", command="touch first"), call("shell", command="touch second"))
    assert [artifact.name for artifact in bench.work(bench.task(in_turn(NOTE, reply))).artifacts.all()] == ["first"]


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_finish_says_that_a_background_commands_writes_may_be_lost(
    bench, executor, refuse_snapshot, monkeypatch, has_ended
):
    real, losses = Worker.store, [1]

    def store(worker, steps, *rest):
        real(worker, steps, *rest)
        if [made.name for made in getattr(steps[0], "calls", ())] == ["finish"] and losses and losses.pop():
            worker.workspace.save_if_possible()
            if has_ended:
                commands.end(task.id, task.commands.get().call_id, commands.Ending(exit_code=0))
            executor.forget(task.id)

    monkeypatch.setattr(Worker, "store", store)
    task = bench.task(in_turn(call("shell", command="sleep 600", background=True), finish()))
    assert bench.work(task).status == Status.SUCCEEDED and RESTORED in bench.calls(task)[-1].results


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_take_over_includes_what_a_background_command_wrote(bench, executor, tmp_path, has_ended):
    go, done = tmp_path / "go", tmp_path / "done"
    script = f"until test -e {go}; do sleep 0.05; done; echo x > late; touch {done}"
    calls = call("shell", command=script, background=True), call("ask", question="Go on?")
    task = bench.work(bench.task(in_turn(*calls), no_sandbox=True))
    go.touch()
    until("the command to write", done.exists)
    if has_ended:
        commands.end(task.id, task.commands.get().call_id, commands.Ending(exit_code=0, output=""))
    acceptance.take_over(task.id, actor=person())
    assert [artifact.name for artifact in bench.work(task).artifacts.all()] == ["late"]


def test_a_take_over_includes_an_approved_command_that_has_no_result(bench, refuse_snapshot, monkeypatch):
    Role.objects.update(tools={"read": "allow", "write": "allow", "shell": "approve"})
    task, real = bench.work(bench.task(in_turn(together(NOTE, call("shell", command="echo x > late"))))), Worker.store

    def store(worker, steps, *rest):
        if getattr(steps[0], "tool", "") == "shell":
            acceptance.take_over(task.id, actor=person())
        return real(worker, steps, *rest)

    monkeypatch.setattr(Worker, "store", store)
    approvals.decide(Approval.objects.get().id, approvals.Decision.APPROVE, actor=person("bo"))
    assert {artifact.name for artifact in bench.work(task).artifacts.all()} == {"late", "note"}


def test_an_unanswered_command_runs_once_though_its_paused_task_gives_up_its_pod(
    bench, executor, refuse_snapshot, tmp_path, monkeypatch
):
    outside, real = tmp_path / "outside", ExecutorClient._post

    def lose_the_answer(*arguments):
        answer = real(*arguments)
        if outside.exists():
            raise TimeoutError
        return answer

    task = bench.task(in_turn(NOTE, call("shell", command=f"echo ran >> {outside}")), no_sandbox=True)
    with monkeypatch.context() as patch:
        patch.setattr("workers.workspace.executor_client.PATIENCE_SECONDS", 0)
        patch.setattr(ExecutorClient, "_post", lose_the_answer)
        assert bench.work(task).waiting_for == "machine"
    pausing.pause(task.id, actor=person())
    give_up_pod(executor, task)
    pausing.resume(task.id, actor=person())
    bench.work(task)
    assert outside.read_text() == "ran\n" and "interrupted" in bench.calls(task)[2].results


def test_files_that_a_move_to_the_same_base_dropped_stay_out_though_the_worker_dies(
    bench, after_the_note, tmp_path, monkeypatch
):
    def die(_):
        raise OperationalError

    def move(worker):
        tree = worker.state.files.base_tree
        worker.move_to(BaseStep(worker.task.base_commit, tree), tree, b"", lambda: None)

    after_the_note(move)
    monkeypatch.setattr("workers.workspace.lifecycle.Workspace.reopen", die)
    task = bench.task(in_turn(NOTE, call("shell", command="ls")), repo=str(make_repo(tmp_path / "repo", {"a": "a"})))
    assert bench.calls(work_through_deaths(bench, task))[2].last == "a\n[exit code 0]"
