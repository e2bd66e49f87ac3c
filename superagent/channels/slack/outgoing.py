"""Post an Effect to Slack, and find it again. Slack has no idempotency key, so the marker goes in the metadata."""

from typing import Any

from superagent.channels import chat
from superagent.channels.base import Receipt, split_text
from superagent.channels.errors import suppress_rejected
from superagent.channels.slack import mrkdwn
from superagent.channels.slack.api import Api
from superagent.channels.slack.directory import Directory
from tasks.models import Effect

SECTION_CHARACTERS = 3000
# How far our clock may be ahead of Slack's.
SKEW_SECONDS = 300


class OutgoingMessage:
    def __init__(self, effect: Effect, api: Api, directory: Directory) -> None:
        self._effect, self._api, self._directory = effect, api, directory
        channel, _, self._thread = effect.place.rpartition("/")
        self._channel = channel or directory.id_of(chat.chat_of(effect.conversation))

    def post(self) -> Receipt:
        text, approvals = mrkdwn.write(self._effect.payload["text"]), self._effect.payload.get("approvals")
        posted = self._api.call(
            "chat.postMessage",
            channel=self._channel,
            thread_ts=self._thread,
            text=text,
            blocks=_with_buttons(text, approvals) if approvals else None,
            metadata={"event_type": "superagent_effect", "event_payload": {"marker": self._effect.marker}},
            unfurl_links=False,
            unfurl_media=False,
        )
        with chat.partly_sent():
            self._share_files(set())
        return Receipt(f"{self._channel}/{posted['ts']}")

    def find(self) -> Receipt | None:
        """Find the message from an earlier attempt, and send any of its files that are missing."""
        me = self._directory.me()
        ours = [
            each
            for each in self._recent_messages()
            if each.get("bot_id") == me["bot_id"] or each.get("user") == me["user_id"]
        ]
        for message in ours:
            if message.get("metadata", {}).get("event_payload", {}).get("marker") == self._effect.marker:
                # A file has no metadata, so it is matched by its title among our later messages.
                later = (each for each in ours if float(each["ts"]) > float(message["ts"]))
                self._share_files({file.get("title") for each in later for file in each.get("files", [])})
                return Receipt(f"{self._channel}/{message['ts']}")
        return None

    def _recent_messages(self) -> list[dict[str, Any]]:
        oldest = f"{self._effect.created_at.timestamp() - SKEW_SECONDS:.6f}"
        query = {"channel": self._channel, "oldest": oldest, "include_all_metadata": True}
        if self._thread:
            with suppress_rejected("thread_not_found"):  # A reply to a deleted message is posted in the channel.
                return list(self._api.each("conversations.replies", "messages", ts=self._thread, **query))
        return list(self._api.each("conversations.history", "messages", **query))

    def _share_files(self, already_shared: set[str]) -> None:
        missing = (file for file in chat.files_of(self._effect) if file.name not in already_shared)
        if files := [{"id": self._api.upload(file.name, file.data), "title": file.name} for file in missing]:
            self._api.call(
                "files.completeUploadExternal", files=files, channel_id=self._channel, thread_ts=self._thread
            )


def _with_buttons(text: str, approvals: list[str]) -> list[dict[str, Any]]:
    # Without `verbatim`, Slack turns plain @names in a section into mentions.
    blocks: list[dict[str, Any]] = [
        {"type": "section", "text": {"type": "mrkdwn", "text": part, "verbatim": True}}
        for part in split_text(text, SECTION_CHARACTERS)
    ]
    for row in chat.button_rows(approvals):
        buttons = [
            {
                "type": "button",
                "action_id": button.command.replace(" ", "-"),
                "style": button.style,
                "text": {"type": "plain_text", "text": button.label},
                "value": button.command,
            }
            for button in row
        ]
        blocks.append({"type": "actions", "elements": buttons})
    return blocks[:50]
