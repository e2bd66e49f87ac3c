class Failure(Exception):
    """A request that could not be met. `kind` is input, tool, environment or permission."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind
