"""Guards hold also for the files that a Task starts from."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tasks.actions.tasks import acceptance, cancel_retry
from tasks.models import Task
from tests.record import new_task, person
from tests.stack import git, make_repo
from workers import leases
from workers.agent import workflow_runner
from workers.git.forges import Remote
from workers.results import handover, review
from workers.results.verification import Proof
from workers.worker import Worker

FORGES = SimpleNamespace(
    remote_of=lambda task: Remote("forge", "acme/shop", (".github/workflows/",)),
    is_public=lambda remote: False,
    git_header=lambda url: "",
)
PATCH = b"diff --git a/notes b/notes\n--- a/notes\n+++ b/notes\n@@ -1 +1 @@\n-old\n+new\n"


@pytest.fixture
def repo(bench, tmp_path):
    return make_repo(tmp_path / "shop", {"notes": "old\n"})


@contextmanager
def begun():
    with leases.claim("code") as active:
        worker = Worker(active, FORGES)
        assert workflow_runner.begin(worker)
        yield worker


def commit_on(repo, branch, path, text):
    git(repo, "switch", "-c", branch)
    (repo / path).parent.mkdir(parents=True, exist_ok=True)
    (repo / path).write_text(text)
    git(repo, "add", "--all")
    git(repo, "commit", "-m", "Theirs")
    git(repo, "switch", "main")
    return git(repo, "rev-parse", branch)


@pytest.mark.parametrize("how", ["base", "follow-up", "branch"])
def test_a_take_over_pushes_no_workflow_from_a_commit_that_no_branch_has(repo, how):
    commit = commit_on(repo, "theirs", ".github/workflows/ci.yml", "on: push\n")
    if how != "branch":
        git(repo, "update-ref", "refs/pull/1/head", commit)
        git(repo, "branch", "-D", "theirs")
    task = new_task(repo=str(repo), patch=PATCH, base_commit=commit, base="" if how == "follow-up" else commit)
    if how == "follow-up":  # The old Task had checked out the pull request.
        with begun():
            cancel_retry.cancel(task.id, actor=person())
        acceptance.follow_up(task.id, actor=person())
    with begun() as worker:
        said = handover.hand_over_unfinished(worker)
    is_pushed = bool(git(repo, "branch", "--list", "superagent-unfinished/*"))
    assert is_pushed == (how == "branch") == ("what the forge runs" not in said)


def test_a_task_can_be_taken_over_after_its_base_branch_was_deleted(repo):
    commit_on(repo, "release", "version", "2\n")
    new_task(repo=str(repo), patch=PATCH, base="release")
    with begun() as worker:
        git(repo, "branch", "-D", "release")
        assert "is on the branch" in handover.hand_over_unfinished(worker)


def test_a_follow_up_marks_a_conflict_with_a_deletion_on_its_branch(repo):
    old = new_task(repo=str(repo), patch=PATCH)
    with begun():
        cancel_retry.cancel(old.id, actor=person())
    git(repo, "switch", "-c", "work")
    git(repo, "rm", "notes")
    git(repo, "commit", "-m", "Theirs")
    git(repo, "switch", "main")
    Task.objects.update(branch="work")
    acceptance.follow_up(old.id, actor=person())
    with begun() as worker:
        assert worker.mirror.in_conflict(worker.workspace.checkpoints.tree) == ["notes.conflict"]


def test_a_follow_up_cannot_deliver_the_markers_of_a_conflict_with_its_branch(repo):
    old = new_task(repo=str(repo), patch=PATCH)
    with begun():
        cancel_retry.cancel(old.id, actor=person())
    commit_on(repo, "work", "notes", "theirs\n")
    Task.objects.update(branch="work")
    acceptance.follow_up(old.id, actor=person())
    with begun() as worker:
        assert "notes" in review.objection(worker, Proof(worker.workspace.checkpoints.tree, True, []), "Done.", None)
