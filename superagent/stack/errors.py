class StackError(Exception):
    """An error in running or configuring superagent. The message says what happened and what to do."""


class AlreadyRunning(StackError):
    """Another supervisor already runs in this home."""
