"""Calls that wait for approval. One stays unanswered in the history, and meets the gate again once decided."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from tasks import path_patterns
from tasks.actions import approvals
from tasks.actions.approvals import Cause, Reach
from tasks.models import Approval
from workers import handover
from workers.context import prompts
from workers.errors import Held
from workers.llm import Call
from workers.tools.base import ErrorClass, ToolError
from workers.worker import Worker

DIFF_CHARACTERS = 200_000


def require(worker: Worker, causes: Sequence[Cause], tree: str = "") -> None:
    """Return only if each cause has been approved for the call that is next. Give all that are known, to ask once.

    With `tree`, the approver must have seen those files: a command that ran on, or a person's commit, may change them.
    """
    if tree and any(approval.tree != tree for approval in _earlier(worker)):
        raise ToolError(ErrorClass.PERMISSION, prompts.say("changed_since_approval"))
    if causes and (missing := approvals.unapproved(worker.task, worker.history.next_call_key, causes)):
        raise Held(missing)


def heed_earlier_hold(worker: Worker) -> bool:
    """A call that was held needs its approval, also if the cause has since gone. Say whether it was held."""
    for approval in (earlier := _earlier(worker)):
        if approval.status == Approval.Status.PENDING:
            raise Held([])
        if approval.status != Approval.Status.APPROVED:
            raise ToolError(ErrorClass.PERMISSION, prompts.say("not_approved", approval=approval))
    return bool(earlier)


def _earlier(worker: Worker) -> list[Approval]:
    key = worker.history.next_call_key
    return approvals.of_call(worker.task.id, key) if key == worker.history.inherited_call else []


def of_running(worker: Worker) -> list[Cause]:
    """For whatever runs a Task's code. A Role that names `shell` has decided for itself."""
    if any("shell" not in (role.tools or {}) for role in worker.task.roles) and worker.workspace.is_a_bare_machine:
        text = f"The Machine {worker.task.machine} has no sandbox, so running anything there needs approval."
        return [Cause(text, Reach.GRANTABLE)]
    return []


def require_leave_to_run(worker: Worker) -> None:
    require(worker, of_running(worker))


def of_change(worker: Worker, paths: Iterable[str], lines: int) -> list[Cause]:
    """For a change that is about to be handed over, by the limits of its Project."""
    project = worker.task.project
    limits = [
        f"to {each}" for each in project.approve_paths if any(path_patterns.matches(path, each) for path in paths)
    ]
    if project.approve_lines is not None and lines > project.approve_lines:
        limits.append(f"of more than {project.approve_lines:,} lines")
    return [Cause(f"In {project}, a change {limit} needs approval.", Reach.GRANTABLE) for limit in limits]


def listed(paths: Sequence[str]) -> str:
    return ", ".join(paths[:10]) + (f" and {len(paths) - 10:,} more" if len(paths) > 10 else "")


def request(worker: Worker, call: Call, held: Held) -> Callable[[], bool]:
    """Gather what the approver should see, and return the write that makes the Task wait."""
    worker.workspace.save_before_parking()
    diff = handover.changes(worker)
    asked = approvals.Request(
        call_id=worker.history.next_call_key,
        tool=call.name,
        arguments=call.arguments,
        causes=held.causes,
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
