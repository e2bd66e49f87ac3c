"""The pull-request flow, written once. A forge supplies the few calls of `Forge`, and reads its own hooks."""

from superagent.channels.forge.base import Comment, Forge, ForgeSettings, Issue, LineComment, Pull
from superagent.channels.forge.text import is_ours, visible

__all__ = ["Comment", "Forge", "ForgeSettings", "Issue", "LineComment", "Pull", "is_ours", "visible"]
