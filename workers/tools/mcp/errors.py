"""The errors of a session with an MCP server."""


class SessionEnded(Exception):
    """The session has ended. The text says why."""


class ServerTimeout(SessionEnded):
    """The server did not answer in time, so a retry would only double the wait."""
