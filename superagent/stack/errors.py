class StackError(Exception):
    """The stack cannot do what was asked. The message is one sentence that says why and what to do."""


class AlreadyRunning(StackError):
    """The home has a supervisor."""
