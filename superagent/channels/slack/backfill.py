"""Fetch the messages that were sent while the stack was down, as Slack retries an event for only five minutes."""

from collections.abc import Iterator
from typing import Any

from superagent.channels.slack.api import Api

POLL_SECONDS = 60
# A longer gap between two polls is an outage.
OUTAGE_SECONDS = 240
MAX_SECONDS = 7 * 24 * 3600
# The history lists replies only under their threads, so this many older messages are checked for new ones.
OLDER_THREADS = 200


def missed(api: Api, conversation: dict[str, Any], since: float, bot_user: str) -> list[dict[str, Any]]:
    """Return a conversation's missed messages as Events API payloads, oldest first."""
    kind = "im" if conversation.get("is_im") else "group" if conversation.get("is_private") else "channel"
    found = {each["ts"]: each for each in _messages(api, conversation["id"], since) if float(each["ts"]) > since}
    return [
        {
            "type": "event_callback",
            "is_ext_shared_channel": conversation.get("is_ext_shared"),
            "authorizations": [{"user_id": bot_user, "is_bot": True}],
            # The original was never received, so an edited message counts as a new one.
            "event": found[ts] | {"channel": conversation["id"], "channel_type": kind, "edited": None},
        }
        for ts in sorted(found, key=float)
    ]


def _messages(api: Api, channel: str, since: float) -> Iterator[dict[str, Any]]:
    older = 0
    for message in api.each("conversations.history", "messages", channel=channel):  # The newest come first.
        yield message
        if float(message.get("latest_reply", 0)) > since:
            yield from api.each("conversations.replies", "messages", channel=channel, ts=message["ts"], oldest=since)
        if (older := older + (float(message["ts"]) <= since)) >= OLDER_THREADS:
            return
