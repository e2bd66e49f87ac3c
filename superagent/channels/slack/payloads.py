"""Parse Slack's payloads, from webhooks or from Socket Mode, into one type."""

from dataclasses import dataclass, field, replace
from typing import Any

from superagent.channels import chat

# Other subtypes are system messages, such as that someone joined.
MESSAGE_SUBTYPES = (None, "file_share", "thread_broadcast", "me_message", "bot_message")


@dataclass(frozen=True, kw_only=True)
class Message:
    """A message, an edit or a button press. Its fields are stored as the Event's payload."""

    kind: str
    channel: str
    ts: str
    thread_ts: str
    # For an edit or a press: a suffix that makes its key differ from the message's.
    change: str = ""
    sender: str
    # In Slack's format.
    text: str
    # Whether it mentions the agent, or is a press of the agent's button.
    addressed: bool
    private: bool
    # `channel` for a public channel. Empty for a mention or a press.
    channel_type: str = ""
    # Whether the channel is shared with another organisation.
    shared: bool | None = None
    bot_id: str = ""
    bot_name: str = ""
    bot: bool = False
    files: list[dict[str, str]] = field(default_factory=list)


def read(body: dict[str, Any]) -> Message | None:
    if body.get("type") == "block_actions":
        return _press(body)
    if body.get("type") == "event_callback" and body["event"]["type"] in ("message", "app_mention"):
        bot_users = [each["user_id"] for each in body.get("authorizations") or [] if each["is_bot"]]
        message = _message(body["event"], bot_users)
        return message and replace(message, shared=body.get("is_ext_shared_channel"))
    return None


def _message(event: dict[str, Any], bot_users: list[str]) -> Message | None:
    message = event
    if event.get("subtype") == "message_changed":
        message = event["message"]
        # A link's preview and a thread's count of replies come as changes too.
        if not message.get("edited") or message.get("text") == event.get("previous_message", {}).get("text"):
            return None
    if message.get("subtype") not in MESSAGE_SUBTYPES:
        return None
    edited = (message.get("edited") or {}).get("ts")
    files = [
        {"id": each["id"], "name": each.get("name") or each["id"], "url": each.get("url_private", "")}
        for each in message.get("files") or []
    ]
    bot = bool(message.get("bot_id")) or message.get("subtype") == "bot_message" or message.get("user") == "USLACKBOT"
    # An alert or a forwarded message has its text in attachments. Link previews are skipped.
    attached = [
        "\n".join(filter(None, map(each.get, ("pretext", "title", "text")))) or each.get("fallback")
        for each in message.get("attachments") or []
        if bot or each.get("is_share")
    ]
    text = "\n".join(filter(None, [message.get("text"), *attached, *(f"[file: {each['name']}]" for each in files)]))
    if not text:
        return None
    return Message(
        kind="message.edited" if edited else "message",
        channel=event["channel"],
        ts=message["ts"],
        thread_ts=message.get("thread_ts") or "",
        change=f"/edit/{edited}" if edited else "",
        sender=message.get("user") or message.get("bot_id") or "unknown",
        text=text,
        addressed=event["type"] == "app_mention"
        or any(f"<@{each}>" in (message.get("text") or "") for each in bot_users),
        private=event.get("channel_type") == "im" or event["channel"].startswith("D"),
        channel_type=event.get("channel_type") or "",
        bot=bot,
        bot_id=message.get("bot_id") or "",
        bot_name=message.get("username") or (message.get("bot_profile") or {}).get("name", ""),
        files=[] if edited else files,
    )


def _press(body: dict[str, Any]) -> Message | None:
    action = next((each for each in body["actions"] if chat.pressed(each.get("value"))), None)
    if action is None or "message" not in body:
        return None
    return Message(
        kind="button",
        channel=body["channel"]["id"],
        ts=body["message"]["ts"],
        thread_ts=body["message"].get("thread_ts") or "",
        change=f"/press/{body['user']['id']}/{action['action_ts']}",
        sender=body["user"]["id"],
        text=chat.pressed(action["value"]),
        addressed=True,
        private=body["channel"]["id"].startswith("D"),
    )
