"""Channel errors. People see their messages, so a message must never contain a credential."""

from collections.abc import Iterator
from contextlib import contextmanager


class ChannelError(Exception):
    pass


class BadSignature(ChannelError):
    """A webhook cannot be shown to come from the service. It gets 401, and nothing is stored."""


class Unreadable(ChannelError):
    """A webhook comes from the service, but is malformed. It gets 400."""


class Busy(ChannelError):
    """The service certainly did not act. A later attempt may work."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unclear(ChannelError):
    """The service may or may not have acted, as after a timeout or a 502."""


class Rejected(ChannelError):
    """The service did not act, and will not until a person changes something."""

    def __init__(self, message: str, status: int | str = 0) -> None:
        super().__init__(message)
        self.status = status  # the HTTP status, or the service's own error code


class CannotTell(ChannelError):
    """The service cannot be asked whether an Effect happened, so it is never tried again."""


@contextmanager
def suppress_rejected(*statuses: int | str) -> Iterator[None]:
    """Leave the block quietly if the service rejects a call with one of these statuses."""
    try:
        yield
    except Rejected as error:
        if error.status not in statuses:
            raise
