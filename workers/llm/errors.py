"""Why a model call failed. Each class asks something different of the caller, and reads as one sentence."""


class ModelError(Exception):
    pass


class ModelBusy(ModelError):
    """Throttled, failing or too slow: the same call may work later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ModelUnreachable(ModelError):
    """No connection could be made."""


class ModelRefused(ModelError):
    """The same call will fail again until a person changes something."""


class ContextOverflow(ModelError):
    """The request must shrink."""
