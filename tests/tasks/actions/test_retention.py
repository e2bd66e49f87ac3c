import os
from datetime import timedelta

import pytest
from django.core.files.storage import default_storage
from django.utils import timezone

from superagent.environment import Environment
from superagent.stack.errors import StackError
from tasks.actions import events
from tasks.actions.execution import artifacts, steps
from tasks.actions.execution.artifacts import Content, File
from tasks.actions.governance import retention
from tasks.actions.memory import indexing, memories
from tasks.actions.tasks import acceptance, cancel_retry, creation
from tasks.errors import Conflict
from tasks.models import Artifact, AuditEntry, Effect, Event, Memory, Notice, Passage, Project, Task, Verdict
from tasks.steps import parse
from tests.record import current, leased, new_task, person, take_lease
from tests.routes import client_of
from tests.stack import make_repo
from workers.git import pruning
from workers.git.mirrors import Mirror

pytestmark = pytest.mark.django_db
LONG, LONG_AGO = "word " * 1000, timezone.now() - timedelta(days=31)


@pytest.fixture(autouse=True)
def thirty_days(settings):
    settings.RETENTION_DAYS = 30


def worked():
    """A running Task with all that can be pruned."""
    lease = leased()
    history = {
        "brief": {"text": LONG},
        "reply": {"text": "", "calls": [{"id": "c", "name": "shell", "arguments": {"command": LONG}}]},
        "result": {"text": LONG, "data": {"exit_code": 0}},
        "message": {"kind": "person", "sender": "ana", "text": LONG},
    }
    steps.append(lease, 0, [parse(*step) for step in history.items()])
    artifacts.replace(lease, [Content(Artifact.Kind.FILE, "a.txt", b"words")])
    artifacts.add_checkpoint(lease, 1, "tree", b"pack")
    artifacts.store(lease, b"a pack that no row names")
    memories.remember(lease, memories.NewMemory("We ship on Mondays."), trusted=True)
    return current(lease)


def end(task, when=LONG_AGO):
    cancel_retry.cancel(task.id, actor=person())
    Task.objects.filter(id=task.id).update(ended_at=when, result=LONG)
    Notice.objects.update(state=Notice.State.DROPPED)
    indexing.catch_up()
    return current(task)


def holdings(task):
    files = default_storage.listdir(f"tasks/{task.id}")[1]
    whole = sum(LONG in str(step.data) for step in task.steps.all())
    return len(files), task.artifacts.count(), task.checkpoints.count(), whole


WHOLE, PRUNED = (3, 1, 1, 4), (0, 0, 0, 1)


def test_an_old_task_loses_its_bulk_once_and_keeps_its_result_memory_audit_and_pages(settings, admin_user):
    task = end(worked())
    artifact, audited = task.artifacts.get().id, AuditEntry.objects.count()
    settings.RETENTION_DAYS = 0
    retention.prune()
    assert holdings(task) == WHOLE
    settings.RETENTION_DAYS = 30
    retention.prune(), retention.prune()
    assert holdings(task) == PRUNED and task.steps.count() == 4
    assert current(task).result == LONG and AuditEntry.objects.count() == audited + 1
    assert set(Passage.objects.values_list("reference", flat=True)) == {f"task:{task.id}", str(Memory.objects.get())}
    client, page = client_of(admin_user), f"/admin/tasks/task/{task.id}"
    assert "its files are deleted" in client.get(f"{page}/change/").text
    assert "[… pruned]" in client.get(f"{page}/steps/3/").text
    assert client.get(f"{page}/artifacts/{artifact}/").status_code == 404


def test_nothing_goes_of_a_live_or_recent_task_of_its_family_or_of_one_with_news_to_send():
    live, recent, unsent = worked(), end(worked(), timezone.now() - timedelta(days=29)), end(worked())
    root, sibling, child = end(worked()), end(worked()), worked()
    Task.objects.filter(id__in=[sibling.id, child.id]).update(parent=root, root=root)
    Task.objects.update(created_at=LONG_AGO)
    Effect.objects.create(key="k", task=unsent, project=unsent.project, payload={})
    retention.prune()
    assert {holdings(task) for task in (live, recent, unsent, root, sibling, child)} == {WHOLE}
    end(child)
    retention.prune()
    assert {holdings(task) for task in (root, sibling, child)} == {PRUNED}


def hear(key, task=None):
    new = events.NewEvent(key=key, text="See the log.", author="bo", payload={"a": 1}, files=[File("log", b"x")])
    event, _ = events.store(new, source="chat", project=Project.objects.get(), user=None)
    events.decide(event, Verdict.IGNORED, "", task)
    Event.objects.update(decided_at=LONG_AGO)
    return event, event.attachments.get().file.name


def test_a_shared_file_goes_only_with_the_last_task_that_has_it():
    old, (event, attachment) = end(worked()), hear("k")
    later = cancel_retry.follow_up(old, "More.", actor=person(), provenance=creation.DIRECT)
    artifacts.pass_attachments([event], later)
    retention.prune()  # The follow-up has yet to copy the checkpoints.
    artifacts.start_with(take_lease(), "", list(old.checkpoints.all()))
    Task.objects.filter(id=later.id).update(last_step=1)
    shared = [later.checkpoints.get().pack.name, attachment]
    retention.prune()
    assert holdings(old) == (1, 0, 0, 1) and all(map(default_storage.exists, shared))
    end(later)
    retention.prune()
    assert not any(map(default_storage.exists, shared))


def test_an_old_event_keeps_its_words_and_all_else_if_a_live_task_has_it_or_it_is_not_judged():
    task = new_task()
    (old, gone), (_, kept), (origin, _), (waiting, _) = hear("old"), hear("heard", task), hear("origin"), hear("new")
    Task.objects.update(origin=origin)
    events.leave_to_router(waiting)
    retention.prune()
    assert list(Event.objects.filter(payload={}).values_list("id", "text")) == [(old.id, old.text)]
    assert (default_storage.exists(gone), default_storage.exists(kept)) == (False, True)


def test_a_mirror_that_nothing_uses_is_emptied_and_can_be_filled_again(tmp_path):
    idle, used, fresh = repos = [str(make_repo(tmp_path / name, {"a": name})) for name in ("idle", "used", "fresh")]
    commits = [Mirror(repo).fetch("") for repo in repos]
    new_task(repo=used)
    for repo in (idle, used, fresh):
        os.utime(Mirror(repo).folder / "lock", (0, 0))
    Mirror(fresh).fetch(commits[2])
    pruning.prune()
    assert [(Mirror(repo).folder / "objects").exists() for repo in repos] == [False, True, True]
    assert Mirror(idle).start(commits[0]).files == ["a"]


@pytest.mark.parametrize("days", ["-1", "0.5", "a month", "9" * 12])
def test_a_retention_that_is_no_number_of_days_is_refused(days):
    with pytest.raises(StackError, match="whole number of days"):
        Environment(retention_days=days).retention()


def test_a_follow_up_is_refused_once_the_only_copy_of_the_files_is_deleted():
    task = end(worked())
    retention.prune()
    with pytest.raises(Conflict, match="files have been deleted"):
        acceptance.follow_up(task.id, actor=person())
    Task.objects.update(branch="work")
    assert acceptance.follow_up(task.id, actor=person()).branch == "work"
