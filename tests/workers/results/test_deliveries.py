"""What a Task says of the results that its children deliver in other repositories."""

from types import SimpleNamespace

import pytest
from django.utils import timezone

from superagent.notifications import notice_text
from tasks.actions.graphs import node_start
from tasks.actions.tasks import pull_requests
from tasks.models import Event, Node, Project, PullRequest, Task, Thread
from tests.record import current, new_task, take_lease
from workers import leases
from workers.git.forges import Remote
from workers.results import deliveries
from workers.results.pull_requests import await_review
from workers.worker import Worker

FORGES = SimpleNamespace(
    remote_of=lambda task: Remote("forge", task.repo_name, ()),
    is_public=lambda remote, if_unsure=True: remote.repo != "secret",
    git_header=lambda url: "",
)


@pytest.fixture
def worker(transactional_db):
    others = [{"name": name, "repo": f"https://forge.example/{name}.git"} for name in ("secret", "sdk")]
    Project.objects.update(repositories=others)
    new_task()
    with leases.claim("code") as active:
        worker = Worker(active, FORGES)
        worker.state.children.exist = True
        yield worker


def open_pull(task, name):
    return PullRequest.objects.create(task=task, subject=name, url=f"https://forge.example/{name}/1", number=1)


def child_of(parent, key, repo="", state=Node.State.SUCCEEDED, **columns):
    spec = {"id": key, "goal": "Go.", "role": "coder"} | ({"repo": repo} if repo else {})
    node = Node.objects.create(parent=parent, key=key, spec=spec, state=state)
    node.task = node_start.start(parent, node, [], [])
    node.save()
    if repo:
        open_pull(node.task, repo)
    Task.objects.filter(id=node.task.id).update(**{"branch": key * bool(repo), "verified": True} | columns)
    return current(node.task)


@pytest.mark.parametrize("is_public", [False, True])
def test_outsiders_are_not_told_of_a_private_repositorys_pull_request(worker, is_public):
    origin = Event.objects.create(project=worker.task.project, source="forge", key="issue", time=timezone.now())
    Task.objects.update(origin=origin)
    Thread.objects.update(public=is_public)
    worker.task = current(worker.task)
    secret, _ = (child_of(worker.task, name, name) for name in ("secret", "sdk"))
    lease = take_lease()
    assert lease.task_id == secret.id and pull_requests.await_review(lease, "Done.", verified=True)

    result = deliveries.of_children(worker, "Done.", changed=False)["result"]
    assert "forge.example/sdk/1" in result
    told = "secret" in result, secret.notices.exists(), "secret" in notice_text.link(secret)
    assert told == (not is_public,) * 3


@pytest.mark.parametrize("verified", [False, True])
def test_a_parent_with_its_own_pull_request_answers_for_its_children(worker, verified):
    child_of(worker.task, "sdk", "sdk", verified=verified)
    open_pull(worker.task, "own")
    worker.active.update(evidence={"checks": [{"after": {"exit_code": 0}}]})
    assert await_review(worker, "Done.", None).then()
    assert current(worker.task).verified == verified


def test_a_part_that_failed_further_down_or_was_closed_leaves_the_result_unverified(worker):
    ended = {"ended_at": timezone.now()}
    child_of(worker.task, "done", "sdk")
    child_of(worker.task, "closed", "secret", status="cancelled", **ended)
    middle = child_of(worker.task, "middle", status="succeeded", verified=False, **ended)
    child_of(middle, "deep", "secret", Node.State.FAILED, status="failed", **ended)
    ending = deliveries.of_children(worker, "Done.", changed=False)
    assert not ending["verified"] and "closed, deep" in ending["reason"]
