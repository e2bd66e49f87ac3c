"""Why work on a Task cannot go on for now."""

from collections.abc import Callable


class NeedsHuman(Exception):
    """Nothing that the model could do would help. The text is one sentence for a person."""


class ExecutorAway(Exception):
    """No executor answers. The Task waits for one."""


class Held(Exception):
    """The call waits for a person's approval. The text says why, and is the same for calls of one kind."""

    def __init__(self, cause: str, *, grantable: bool = False) -> None:
        super().__init__(cause)
        self.grantable = grantable


class NotYet(Exception):
    """The call cannot be answered yet. `wait` parks the Task, and says whether it did; the call is then made again."""

    def __init__(self, wait: Callable[[], bool]) -> None:
        super().__init__()
        self.wait = wait
