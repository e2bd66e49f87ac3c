class Broken(Exception):
    """The session has ended. The text says why."""


class Silent(Broken):
    """The server gave no answer in time, so another try would only double the wait."""
