"""Push a Task's checked tree to its pull request on any forge, on top of what people have pushed there."""

from functools import partial
from typing import NoReturn

from tasks.actions.execution import artifacts
from tasks.actions.governance.approvals import Cause
from tasks.actions.tasks import pull_requests
from tasks.models import PUSH, PullRequest, Task
from tasks.steps import BaseStep
from tasks.text import references
from tasks.text.redaction import redact
from tasks.text.templates import render
from workers import approvals, effects
from workers.context import prompts
from workers.errors import NeedsHuman
from workers.git import bases
from workers.git.changes import Change
from workers.git.repositories import Mirror
from workers.results import handover, verification
from workers.results.verification import Proof
from workers.tool_results import ErrorClass, Result, ToolError
from workers.worker import Worker


def merge_pushed_commits(worker: Worker) -> PullRequest | None:
    """Merge what people have pushed to the Task's branch, and return its pull request if it has one."""
    task, pull = worker.task, pull_requests.of(worker.task.id)
    if pull is None:
        return None
    task.refresh_from_db(fields=["branch", "head_commit"])
    mirror = worker.mirror
    tip = mirror.tip(task.branch)
    if tip in ("", pull.head):
        return pull
    worker.workspace.stop_and_save()
    with handover.repository_of(worker):
        ours = mirror.commit(worker.workspace.checkpoints.tree, mirror.fetch(pull.head), "ours", task.created_at)
        # Both sides have the last push as their parent, so what a person removed by rewriting the branch stays out.
        theirs = mirror.commit(mirror.tree_of(mirror.fetch(tip)), pull.head, "theirs", task.created_at)
        tree, conflicts = mirror.merge(ours, theirs)
        pushed = Change(mirror, verification.untouched_tree(worker, mirror), pull.head)
        own = set(pushed.paths).difference(mirror.changed_paths(pull.head, tip))
    before = {
        path: [entry.mode, entry.object] if (entry := pushed.old.get(path)) else None
        for path in own
        if path.isprintable()
    }
    pull.head, pull.tree = tip, mirror.tree_of(tip)
    pack = mirror.pack(tree, without=pull.tree)
    worker.move_to(BaseStep(tip, pull.tree, before_pushing=before), tree, pack, partial(pull_requests.caught_up, pull))
    if conflicts:
        raise ToolError(ErrorClass.INPUT, prompts.say("conflicts", paths=conflicts))
    return pull


def push(
    worker: Worker, proof: Proof, pull: PullRequest | None, title: str, body: str, causes: list[Cause]
) -> NoReturn:
    """Write the Effect that pushes the checked tree and opens the pull request if needed. The call then waits."""
    task, remote = worker.task, worker.remote
    assert remote is not None
    # The Task's Subscriptions do not count, because its model can choose them.
    came_from = [*task.events.values_list("subject", flat=True), task.origin.subject if task.origin else ""]
    earned = references.numbers_in(came_from, remote.channel, remote.repo)
    message = render("messages/commit.j2", subject=title, summary=body, task=task.id)
    message = references.defuse_closing(redact(message, task.project_id), earned)
    with handover.repository_of(worker):
        mirror = worker.mirror
        branch, parent = (task.branch, pull.head) if pull else _branch_and_parent(mirror, task)
        changed = mirror.changed_paths(mirror.fetch(parent), proof.tree)
        if unresolved := [path for path in mirror.in_conflict(proof.tree) if path in changed]:
            raise ToolError(ErrorClass.INPUT, prompts.say("conflicts", paths=unresolved))
        head = mirror.commit(proof.tree, parent, message, task.created_at) if changed else parent
        into = "" if pull else bases.target_branch(mirror, task.base)
        # If it builds on a pull request or a loose commit, perhaps a stranger's, those are pushed with its own.
        is_borrowed = worker.state.files.base_step > 1 or (task.base and not task.branch and not into)
        target = mirror.resolve(into) if is_borrowed and not pull else parent
        since = parent if mirror.descends(target, parent) else target
        changed = sorted(Change(mirror, since, proof.tree).names)
        pack = mirror.pack(head, without=parent)
        lines = mirror.changed_lines(parent, proof.tree)
    if protected := [path for path in changed if path.startswith(remote.protected)]:
        causes = [*causes, Cause(f"It changes what the forge runs: {approvals.listed(protected)}.")]
    causes = [*causes, *approvals.causes_for_change(worker, changed, lines), *effects.causes_to_publish(worker)]
    approvals.require(worker, causes, proof.tree)
    handover.store_artifacts(worker, proof.tree)
    report = {} if worker.forge_is_wider else task.account or {}
    redacted = partial(redact, project_id=task.project_id)  # Before a cut, which could leave half of a secret.
    payload = {
        "repo": remote.repo,
        "source": task.repo,
        "branch": branch,
        "base": into,
        "parent": parent,
        "head": head,
        "tree": proof.tree,
        "pack": artifacts.store(worker.lease, pack),
        "number": pull and pull.number,
        "title": title,
        "text": render(
            "messages/pull_request.j2", body=body, proof=proof, task=task.id, account=report, redacted=redacted
        ),
        "earned": earned,
    }
    effects.write_and_wait(worker, kind=PUSH, channel=remote.channel, conversation=f"push:{task.id}", payload=payload)


def branch_of(task: Task) -> str:
    return task.branch or f"superagent/{task.id}"


def _branch_and_parent(mirror: Mirror, task: Task) -> tuple[str, str]:
    """Choose the branch and parent for a first push. An earlier try may have pushed and opened no pull request."""
    own = f"superagent/{task.id}"
    for branch in dict.fromkeys([branch_of(task), own]):
        tip = mirror.tip(branch)
        if tip in ("", task.base_commit) or mirror.is_made_by(mirror.fetch(tip), task.id):
            return branch, tip or task.base_commit
    raise NeedsHuman(f"The branch {own} has commits that this Task did not make; rename it, then resume.")


def await_review(worker: Worker, summary: str) -> Result:
    worker.task.refresh_from_db(fields=["evidence"])
    worker.workspace.save_before_parking()
    wait = partial(
        pull_requests.await_review, worker.lease, summary, verified=verification.is_verified(worker.task.evidence)
    )
    return Result(prompts.say("awaiting_review"), then=wait)
