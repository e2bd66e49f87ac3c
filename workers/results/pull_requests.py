"""Push a Task's checked tree to its pull request on any forge, on top of what people have pushed there."""

import re
from functools import partial
from typing import NoReturn

from django.db.models import Q

from tasks.actions.execution import artifacts
from tasks.actions.governance.approvals import Cause
from tasks.actions.routing.threads import title_of
from tasks.actions.tasks import pull_requests
from tasks.models import PUSH, Effect, PullRequest, Task
from tasks.steps import BaseStep
from tasks.text import references
from tasks.text.redaction import redact
from tasks.text.templates import render
from workers import approvals, effects
from workers.context import prompts
from workers.errors import NeedsHuman
from workers.git import bases
from workers.git.changes import Change
from workers.git.mirrors import Mirror
from workers.results import commits, deliveries, handover, left_out, verification
from workers.results.commit_messages import Messages, Words, headline
from workers.results.conflicts import merge_marking
from workers.results.verification import Proof
from workers.tool_results import ErrorClass, Result, ToolError
from workers.worker import Worker


def pushed(worker: Worker) -> Effect | None:
    """Return this call's finished push, or None if it is still to be checked and made.

    A forge may take a CI file for our change although only the target branch has changed it. The work then moves onto
    that branch's head.
    """
    try:
        return effects.outcome(worker)
    except ToolError as error:
        refusal = worker.remote and worker.remote.workflow_refusal
        if not (refusal and re.search(refusal, str(error))):
            raise
        if not _update_from_target(worker):
            raise ToolError(ErrorClass.PERMISSION, prompts.say("workflow_refused", error=str(error))) from None
    return None


def _update_from_target(worker: Worker) -> bool:
    """Make the target branch's head the Task's base if it has newer CI files, and say whether it has."""
    task, mirror, remote = worker.task, worker.mirror, worker.remote
    assert remote is not None
    pull = pull_requests.of(task.id)
    target = mirror.resolve(bases.target_branch(mirror, task.base))
    parents = [mirror.fetch(pull.head if pull else task.base_commit), mirror.fetch(task.base_commit)]
    fork = mirror.git_text("merge-base", target, *parents, ok_code=1)
    if not (fork and any(path.startswith(remote.protected) for path in mirror.changed_paths(fork, target))):
        return False
    worker.workspace.stop_and_save()
    with handover.repository_of(worker):
        tree, conflicts = merge_marking(mirror, mirror.join(worker.workspace.checkpoints.tree, parents), target)
        head = _carried_over(worker, parents[0], target, target)
    pack = mirror.pack(mirror.join(tree, [head or target]), without=target)
    base = BaseStep(target, mirror.tree_of(target), updated_from=worker.state.files.updated_from or task.base_commit)
    worker.move_to(base, tree, pack, lambda: None, head)
    if conflicts:
        raise ToolError(ErrorClass.INPUT, prompts.say("conflicts_with_target", paths=conflicts))
    return True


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
        tree, conflicts = merge_marking(mirror, ours, theirs)
        head = _carried_over(worker, pull.head, theirs, tip)
        pushed = Change(mirror, verification.untouched_tree(worker, mirror), pull.head)
        own = set(pushed.paths).difference(mirror.changed_paths(pull.head, tip))
    before = {
        path: [entry.mode, entry.object] if (entry := pushed.old.get(path)) else None
        for path in own
        if path.isprintable()
    }
    pull.head, pull.tree = tip, mirror.tree_of(tip)
    pack = mirror.pack(mirror.join(tree, [head or tip]), without=tip)
    base = BaseStep(tip, pull.tree, before_pushing=before)
    worker.move_to(base, tree, pack, partial(pull_requests.caught_up, pull), head)
    if conflicts:
        raise ToolError(ErrorClass.INPUT, prompts.say("conflicts", paths=conflicts))
    return pull


def _carried_over(worker: Worker, parent: str, theirs: str, tip: str) -> str:
    """Move the model's unpushed commits from `parent` onto `tip`, and return the last, or "" if they conflict."""
    mirror, head = worker.mirror, ""
    for each in commits.own_commits(worker, parent, _pushed_heads(worker.task, parent)):
        tree, conflicts = mirror.merge(mirror.join(each.tree, [parent]), theirs)
        if conflicts:
            return ""
        head = mirror.commit(tree, head or tip, each.message, worker.task.created_at, *each.merged)
    return head


def _pushed_heads(task: Task, parent: str) -> list[str]:
    """Return where the model's HEAD was at each push. An Effect may have pushed `parent`, and then failed."""
    arrived = task.effects.filter(Q(state=Effect.State.DONE) | Q(payload__head=parent), kind=PUSH)
    return [head for payload in arrived.values_list("payload", flat=True) if (head := payload.get("commit"))]


def push(worker: Worker, proof: Proof, pull: PullRequest | None, words: Words, causes: list[Cause]) -> NoReturn:
    """Write the Effect that pushes the checked tree and opens the pull request if needed. The call then waits."""
    task, remote = worker.task, worker.remote
    assert remote is not None
    # The Task's Subscriptions do not count, because its model can choose them.
    came_from = [*task.events.values_list("subject", flat=True), task.origin.subject if task.origin else ""]
    earned = references.numbers_in(came_from, remote.channel, remote.repo)
    with handover.repository_of(worker):
        mirror = worker.mirror
        branch, parent = (task.branch, pull.head) if pull else _branch_and_parent(worker)
        changed = mirror.changed_paths(mirror.fetch(parent), proof.tree)
        if unresolved := [path for path in mirror.in_conflict(proof.tree) if path in changed]:
            raise ToolError(ErrorClass.INPUT, prompts.say("conflicts", paths=unresolved))
        messages = Messages(worker, words, earned)
        onto, inherited = _with_update(worker, parent, proof.tree, messages)
        head = commits.build(worker, proof.tree, onto, messages, _pushed_heads(task, parent))
        title = words.title or _title(mirror, parent, head, words.body)
        into = "" if pull else bases.target_branch(mirror, task.base)
        since = inherited or (parent if pull else handover.new_since(worker, parent))
        changed = sorted(Change(mirror, since, proof.tree).names)
        pack = mirror.pack(head, without=parent)
        lines = mirror.changed_lines(inherited or parent, proof.tree)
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
        "commit": worker.workspace.checkpoints.head,
        "tree": proof.tree,
        "pack": artifacts.store(worker.lease, pack),
        "number": pull and pull.number,
        "title": title,
        "text": render(
            "messages/pull_request.j2", body=words.body, proof=proof, task=task.id, account=report, redacted=redacted
        ),
        "earned": earned,
        "branch_only": task.branch_only,
    }
    effects.write_and_wait(worker, kind=PUSH, channel=remote.channel, conversation=f"push:{task.id}", payload=payload)


def _with_update(worker: Worker, parent: str, tree: str, messages: Messages) -> tuple[str, str]:
    """Return the commit to build on: `parent`, or its merge with an update from the target branch that it lacks.

    With a merge, also return the tree that git made of the two. What differs from that is the Task's change.
    """
    task, mirror = worker.task, worker.mirror
    if not worker.state.files.updated_from or mirror.descends(parent, task.base_commit):
        return parent, ""
    merged, conflicts = mirror.merge(parent, task.base_commit)
    message = messages.of("Merge the target branch", [])
    return mirror.commit(tree if conflicts else merged, parent, message, task.created_at, task.base_commit), merged


def _title(mirror: Mirror, parent: str, head: str, summary: str) -> str:
    """Title a pull request that the model did not write: by its only commit, its summary, or its first commit."""
    since = ["-1"] if head == parent else [f"^{parent}"]
    subjects = mirror.git_text("log", "--first-parent", "--format=%s", head, *since).split("\n")
    return title_of((subjects[1:] and headline(summary)) or subjects[-1])


def branch_of(task: Task) -> str:
    return task.branch or f"superagent/{task.id}"


def _branch_and_parent(worker: Worker) -> tuple[str, str]:
    """Choose the branch and parent for a first push. An earlier try may have pushed and opened no pull request."""
    task, mirror = worker.task, worker.mirror
    own, starts = f"superagent/{task.id}", ("", task.base_commit, worker.state.files.updated_from)
    for branch in dict.fromkeys([branch_of(task), own]):
        tip = mirror.tip(branch)
        if tip in starts or mirror.is_made_by(mirror.fetch(tip), task.id):
            return branch, tip or task.base_commit
    raise NeedsHuman(f"The branch {own} has commits that this Task did not make; rename it, then resume.")


def await_review(worker: Worker, summary: str, output: object) -> Result:
    worker.task.refresh_from_db(fields=["evidence"])
    deliveries.link_pull_requests(worker)
    summary = left_out.with_caveats(worker, summary)
    worker.workspace.save_before_parking()
    family = deliveries.of_children(worker, summary, changed=True)
    verified = family.get("verified", verification.is_verified(worker.task.evidence))
    wait = partial(pull_requests.await_review, worker.lease, summary, verified=verified, output=output)
    return Result(prompts.say("awaiting_review"), then=wait)
