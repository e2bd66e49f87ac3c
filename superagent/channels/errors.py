"""Channel errors. People see their messages, so a message must never contain a credential."""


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

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class CannotTell(ChannelError):
    """The service cannot be asked whether an Effect happened, so it is never tried again."""
