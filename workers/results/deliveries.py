"""Tie together the results of a goal that spans repositories, in which children deliver their own."""

from typing import Any

from django.db.models import Q

from tasks.actions.graphs import scheduler
from tasks.actions.outbox import effects
from tasks.actions.tasks import pull_requests
from tasks.models import SAY, Node, PullRequest, Task
from tasks.states import Status
from tasks.text.templates import render
from workers.worker import Worker

MOST_LINKS = 10
MOST_LISTED = 50


def of_children(worker: Worker, summary: str, *, changed: bool) -> dict[str, Any]:
    """Return how the ending of a Task differs if its family has delivered results: it lists and answers for them."""
    task = worker.task
    if not (worker.state.children.exist or task.workflow_id):
        return {}
    below = Task.objects.filter(Q(parent=task) | Q(root=task), delivers=True).select_related("project")
    children = list(below.exclude(status__in=[Status.FAILED, Status.CANCELLED]).order_by("created_at"))
    undone = _undone(task)
    made = [child for child in children if child.branch or child.artifacts.filter(kind="diff").exists()]
    if not (made or undone):
        return {}
    listed = "\n".join(scheduler.delivery_of(child) for child in made[:MOST_LISTED] if _may_name(worker, child))
    ending: dict[str, Any] = {"result": f"{summary}\n\n{listed}".strip()}
    if undone:
        return ending | {"verified": False, "reason": f"Unverified: these parts were not done: {', '.join(undone)}."}
    if unverified := sorted({child.repository.name for child in made if not child.verified}):
        return ending | {"verified": False, "reason": f"Unverified: no checks proved its change to {unverified[0]}."}
    if not changed:
        return ending | {"verified": True, "reason": "Its checks passed in each repository that it changed."}
    return ending


def _undone(task: Task) -> list[str]:
    """Return the family's nodes that were to deliver a result and did not, or whose pull request was closed."""
    ours = Q(parent=task) | Q(parent__root=task, parent__status=Status.SUCCEEDED)
    lost = ~Q(state__in=Node.DONE) | Q(state=Node.State.SUCCEEDED, task__status__in=[Status.FAILED, Status.CANCELLED])
    return list(Node.objects.filter(ours, lost, spec__has_key="repo").order_by("id").values_list("key", flat=True))


def _may_name(worker: Worker, child: Task) -> bool:
    if not child.is_out_of_sight:
        return True
    remote = worker.forges.remote_of(child)
    return remote is not None and worker.forges.is_public(remote, if_unsure=False)


def link_pull_requests(worker: Worker) -> None:
    """Comment on the Task's pull request and its family's in other repositories, so that each names the others.

    Each is recorded before this runs for it, so of any two, at least the later finds the other.
    """
    task, own = worker.task, pull_requests.of(worker.task.id)
    if own is None or own.answered or not (task.delivers or worker.state.children.exist):
        return
    root, forges = task.root_id or task.id, worker.forges
    family = PullRequest.objects.filter(Q(task=root) | Q(task__root=root)).exclude(task__repo=task.repo)
    for other in family.exclude(task__status=Status.CANCELLED).select_related("task").order_by("id")[:MOST_LINKS]:
        for pull, named in ((own, other), (other, own)):
            here, there = forges.remote_of(pull.task), forges.remote_of(named.task)
            # Outsiders must not learn the name of a private repository.
            if here and there and (not forges.is_public(here) or forges.is_public(there, if_unsure=False)):
                effects.add(
                    key=f"link:{pull.id}:{named.id}",
                    kind=SAY,
                    channel=here.channel,
                    conversation=pull.subject,
                    payload={"text": render("messages/linked_pull_request.j2", url=named.url)},
                    project_id=task.project_id,
                    task=pull.task,
                    thread_id=task.thread_id,
                )
