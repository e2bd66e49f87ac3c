"""Decide about a check that fails on the base too: tolerate it, send it back, or ask a person to waive it."""

from typing import Any

from tasks.actions.governance import approvals
from tasks.actions.governance.approvals import Cause, Reach
from tasks.actions.routing.threads import title_of
from tasks.models import Approval
from tasks.steps import CheckStep, Phase
from tasks.text.templates import render_macro
from workers.executor.inside.git import EMPTY_TREE
from workers.git.changes import Change
from workers.results import handover
from workers.results.harness import comparison
from workers.results.harness.comparison import Comparison
from workers.worker import Worker

# A model that keeps changing its work is sent back this often before a person is asked.
CHANCES = 3

_TEXTS = "messages/doubts.j2"


def compare(worker: Worker, tree: str, before: CheckStep, after: CheckStep) -> Comparison:
    if not (before.tests and after.tests):
        return comparison.compare(before, after, [])
    with handover.repository_of(worker) as repository:
        change = Change(repository, before.tree, tree)
        reads = (lambda path: change.text(change.old.get(path))), (lambda path: change.text(change.new.get(path)))
        return comparison.compare(before, after, reads)


def judge(worker: Worker, before: CheckStep, after: CheckStep) -> tuple[dict[str, Any], Cause | None]:
    """Return what the evidence says of a check that failed, and the Cause of the Approval that would waive it."""
    task, state, command = worker.task, worker.state, after.command
    has_work = after.tree != state.files.start_tree or state.files.before_pushing
    if before.passed or not has_work or state.files.base_tree == EMPTY_TREE:
        return {}, None
    found = compare(worker, after.tree, before, after)
    lists = {"still_failing": found.still, "fixed": found.fixed, "newly_failing": found.new}
    said: dict[str, Any] = {name: tests for name, tests in lists.items() if tests}
    if found.is_worse:
        return said, None

    is_own = command in task.checks or command not in task.repository.checks
    runs = {tree: state.checks(Phase.AFTER, tree).get(command) for tree in state.sent_back}
    chances = [tree for tree in state.sent_back if (run := runs[tree]) and not run.passed]
    why = found.doubt or _why_wanted(worker, found, after, is_own=is_own)
    if not why and (chances or not is_own):
        return said | {"tolerated": True}, None
    said["not_tolerated"] = render_macro(_TEXTS, "why", name=why or "own")
    text = render_macro(_TEXTS, "waiver", command=title_of(command, 200), why=said["not_tolerated"], new=found.new)
    cause = Cause(text, Reach.FAMILY, (f"waiver\0{command}\0{after.tree}",))
    if approval := approvals.decided(task, cause):
        waiver = {"approval": approval.id, "by": approval.decided_by, "reason": approval.reason}
        return said | (
            {"waiver": waiver} if approval.status == Approval.Status.APPROVED else {"not_tolerated": ""}
        ), None
    if after.tree not in chances and len(chances) < CHANCES:
        return said, None
    # A parent runs the Project's checks on its children's work, and asks once for all of them.
    return said | {"waiver": None}, None if task.is_part and not is_own else cause


def _why_wanted(worker: Worker, found: Comparison, after: CheckStep, *, is_own: bool) -> str:
    """Say why the tests that still fail may be the very ones that the Task is meant to fix."""
    request = f"{worker.task.goal}\n{worker.task.background}"
    if after.tests and comparison.is_asked_for(found.still, after.tests.runner, request):
        return "asked"
    return "unfixed" if is_own and not found.fixed else ""
