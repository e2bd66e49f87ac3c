class Failure(Exception):
    """A request failed. `kind` is input, tool, environment or permission."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind
