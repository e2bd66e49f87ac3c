"""Why work on a Task cannot go on for now."""

from collections.abc import Callable, Sequence

from tasks.actions.governance.approvals import Cause


class NeedsHuman(Exception):
    """Nothing that the model could do would help. The text is one sentence for a person."""


class ExecutorAway(Exception):
    """No executor answers. The Task waits for one."""


class ApprovalRequired(Exception):
    """The call waits for a person's approval of these causes; with none, for the Approval that it already has."""

    def __init__(self, causes: Sequence[Cause]) -> None:
        super().__init__()
        self.causes = causes


class CallDeferred(Exception):
    """The call cannot be answered yet. `wait` parks the Task, and says whether it did; the call is then made again."""

    def __init__(self, wait: Callable[[], bool]) -> None:
        super().__init__()
        self.wait = wait
