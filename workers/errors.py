"""Why work on a Task cannot go on for now."""


class NeedsHuman(Exception):
    """Nothing that the model could do would help. The text is one sentence for a person."""


class ExecutorAway(Exception):
    """No executor answers. The Task waits for one."""


class Held(Exception):
    """The call waits for a person's approval. The text says why."""

    def __init__(self, cause: str, *, speculative: bool = False) -> None:
        super().__init__(cause)
        self.speculative = speculative
