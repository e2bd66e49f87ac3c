"""Exceptions that stop work on a Task for now."""

from collections.abc import Callable, Sequence

from tasks.actions.governance.approvals import Cause


class NeedsHuman(Exception):
    """Only a person can help. The message is one sentence for them."""


class ExecutorAway(Exception):
    """No executor answers. The Task waits for one."""


class ApprovalRequired(Exception):
    """The call waits for approval of these causes. With no causes, it waits for its pending Approval."""

    def __init__(self, causes: Sequence[Cause]) -> None:
        super().__init__()
        self.causes = causes


class CallDeferred(Exception):
    """The call cannot be answered yet. `wait` parks the Task, and says whether it did; the call is then made again."""

    def __init__(self, wait: Callable[[], bool]) -> None:
        super().__init__()
        self.wait = wait
