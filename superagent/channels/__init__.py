"""The services that the agent hears and speaks through. Each kind plugs in by the `superagent.channels` entry point."""

from superagent.channels.base import Channel, ChannelSettings, Completion, Hook, Parsed, Polled, Receipt
from superagent.channels.errors import BadSignature, Busy, CannotTell, ChannelError, Rejected, Unclear, Unreadable
from tasks.access import Level
from tasks.actions.events import NewEvent
from tasks.actions.execution.artifacts import File

__all__ = [
    "BadSignature",
    "Busy",
    "CannotTell",
    "Channel",
    "ChannelError",
    "ChannelSettings",
    "Completion",
    "File",
    "Hook",
    "Level",
    "NewEvent",
    "Parsed",
    "Polled",
    "Receipt",
    "Rejected",
    "Unclear",
    "Unreadable",
]
