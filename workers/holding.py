"""Calls that wait for approval. One stays unanswered in the history, and meets the gate again once decided."""

from collections.abc import Callable
from functools import partial

from tasks.actions import approvals
from tasks.models import Approval
from workers import handover
from workers.context import prompts
from workers.errors import Held
from workers.llm import Call
from workers.permissions import path_matches
from workers.tools.base import ErrorClass, ToolError
from workers.worker import Worker

DIFF_CHARACTERS = 200_000


def require_approval(worker: Worker, held: Held) -> None:
    """Return only if the call that is next has been approved."""
    approval = approvals.of_call(worker.task.id, worker.history.next_call_key)
    if (
        approval is None
        and held.grantable
        and approvals.use_grant(worker.task.id, worker.history.next_call_key, str(held))
    ):
        return
    if approval is None or approval.status == Approval.Status.PENDING:
        raise held
    if approval.status != Approval.Status.APPROVED:
        raise ToolError(ErrorClass.PERMISSION, prompts.say("not_approved", approval=approval))


def heed_earlier_hold(worker: Worker) -> None:
    """A call that was once held needs its approval, also if the reason for holding it has since gone."""
    key = worker.history.next_call_key
    if key == worker.history.inherited_call and (approval := approvals.of_call(worker.task.id, key)):
        require_approval(worker, Held(approval.cause))


def require_leave_to_run(worker: Worker) -> None:
    """For whatever runs a Task's code. A Role that names `shell` has decided for itself."""
    if any("shell" not in (role.tools or {}) for role in worker.task.roles) and worker.workspace.is_a_bare_machine:
        cause = f"The Machine {worker.task.machine} has no sandbox, so running anything there needs approval."
        require_approval(worker, Held(cause, grantable=True))


def require_change_approved(worker: Worker, paths: list[str], lines: int) -> None:
    """For a change that is about to be handed over, by the limits of its Project."""
    project, causes = worker.task.project, []
    if touched := [each for each in project.approve_paths if any(path_matches(path, each) for path in paths)]:
        causes.append(f"to {', '.join(touched)}")
    if project.approve_lines is not None and lines > project.approve_lines:
        causes.append(f"of more than {project.approve_lines:,} lines")
    if causes:
        require_approval(worker, Held(f"In {project}, a change {' or '.join(causes)} needs approval.", grantable=True))


def require_files_as_shown(worker: Worker, tree: str) -> None:
    """A command that ran on, or a person's commit, may have changed the files since the approver saw them."""
    approval = approvals.of_call(worker.task.id, worker.history.next_call_key)
    if approval and approval.tree != tree:
        raise ToolError(ErrorClass.PERMISSION, prompts.say("changed_since_approval"))


def request(worker: Worker, call: Call, held: Held) -> Callable[[], bool]:
    """Gather what the approver should see, and return the write that makes the Task wait."""
    worker.workspace.save_before_parking()
    diff = handover.changes(worker)
    asked = approvals.Request(
        call_id=worker.history.next_call_key,
        tool=call.name,
        arguments=call.arguments,
        cause=str(held),
        grantable=held.grantable,
        tree=worker.workspace.checkpoints.tree,
        why=worker.history.last_said,
        diff=_bounded(diff),
    )
    return partial(approvals.hold, worker.lease, asked)


def _bounded(diff: str) -> str:
    """The files past the cut are still named, or a long change could hide a short one from its approver."""
    if len(diff) <= DIFF_CHARACTERS:
        return diff
    cut = diff.rfind("\n", 0, DIFF_CHARACTERS) + 1
    unseen = [line for line in diff[cut:].split("\n") if line.startswith("diff --git ")]
    return diff[:cut] + "\n".join(["[… cut …]", *unseen])
