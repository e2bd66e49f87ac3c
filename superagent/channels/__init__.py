"""Channels turn the messages of outside services into Events, and perform Effects there.

Each kind registers a `Channel` subclass under the `superagent.channels` entry point.
"""

from superagent.channels.base import Channel, ChannelSettings, Completion, Hook, Parsed, Polled, Receipt
from superagent.channels.errors import BadSignature, Busy, CannotTell, ChannelError, Rejected, Unclear, Unreadable
from tasks.access import Level
from tasks.actions.events import NewEvent
from tasks.actions.execution.artifacts import File
