"""Any program of a team's own, in and out, signed by the Standard Webhooks scheme."""

import base64
import binascii
import hmac
import json
import re
import time
from collections.abc import Mapping
from typing import Annotated, Any

import httpx2
from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from superagent.channels import http
from superagent.channels.base import Channel, ChannelSettings, Hook, Parsed, Receipt
from superagent.channels.errors import BadSignature, Rejected, Unreadable
from tasks import limits
from tasks.access import Level
from tasks.actions.events import NewEvent
from tasks.configuration.values import Text
from tasks.models import SAY, Effect, Event

TOLERANCE_SECONDS = 300
KEY_CHARACTERS = 1000
ENCODED = "whsec_"


def _key(secret: str) -> bytes:
    if not secret.startswith(ENCODED):
        return secret.encode()
    encoded = secret.removeprefix(ENCODED).rstrip("=")
    return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


def _readable(secret: str) -> str:
    try:
        _key(secret)
    except (binascii.Error, ValueError):
        raise ValueError(f"what follows {ENCODED} must be base64") from None
    return secret


def _address(url: str) -> str:
    try:
        if not url or (httpx2.URL(url).scheme in ("http", "https") and httpx2.URL(url).host):
            return url
    except httpx2.InvalidURL:
        pass
    raise ValueError("this must be an http or https URL")


def signature(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    digest = hmac.digest(_key(secret), f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


class WebhookSettings(ChannelSettings):
    secret: Annotated[Text, AfterValidator(_readable)] = ""
    url: Annotated[Text, AfterValidator(str.strip), AfterValidator(_address)] = ""
    # Whether the receiver drops a `webhook-id` that it has seen, which makes another try safe.
    deduplicates: bool = False


class Incoming(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    text: str = Field(pattern=r"\S")
    key: str = Field("", max_length=KEY_CHARACTERS)
    author: str = ""
    kind: str = "message"
    subject: str = ""
    conversation: str = ""
    place: str = ""
    reply_to: str = Field("", max_length=KEY_CHARACTERS)
    addressed: bool = False
    bot: bool = False
    private: bool = False
    public: bool = False
    priority: int = Field(0, ge=-limits.PRIORITY, le=limits.PRIORITY)
    time: AwareDatetime | None = None
    payload: dict[str, Any] = {}


class Webhook(Channel):
    Settings = WebhookSettings
    settings: WebhookSettings
    long_form = True

    def verify(self, hook: Hook) -> None:
        if not _key(self.settings.secret):
            raise BadSignature(f"The channel {self.name} has no `secret`, so it takes no hooks.")
        message_id, timestamp = hook.headers.get("webhook-id", ""), hook.headers.get("webhook-timestamp", "")
        if not message_id or not re.fullmatch(r"[0-9]{1,15}", timestamp):
            raise BadSignature("The headers webhook-id and webhook-timestamp (in whole seconds) are needed.")
        expected = signature(self.settings.secret, message_id, timestamp, hook.body).encode()
        # A sender that is changing its secret signs with both.
        given = hook.headers.get("webhook-signature", "").split()
        if not any(hmac.compare_digest(each.encode(), expected) for each in given):
            raise BadSignature("The header webhook-signature is missing or wrong.")
        if abs(time.time() - int(timestamp)) > TOLERANCE_SECONDS:
            raise BadSignature(f"The header webhook-timestamp is more than {TOLERANCE_SECONDS} seconds from now.")

    def parse(self, hook: Hook) -> Parsed:
        try:
            said = Incoming.model_validate({name: value for name, value in hook.json().items() if value is not None})
        except ValidationError as error:
            flaw = error.errors()[0]
            raise Unreadable(f"The field `{str(flaw['loc'][0])[:64]}` will not do ({flaw['msg']}).") from None
        # With no `url` there is nowhere to answer, so news goes to the Project's `notify`.
        answerable = said.conversation and self.settings.url
        ours: dict[str, Any] = {
            "key": said.key or hook.headers["webhook-id"],
            "author": said.author or self.name,
            "conversation": f"{self.name}:{said.conversation}" if answerable else "",
        }
        return Parsed([NewEvent(**dict(said) | ours, granted=Level.OPERATOR)])

    @classmethod
    def sends(cls, settings: Mapping[str, Any]) -> bool:
        return bool(settings.get("url"))

    def deliver(self, effect: Effect) -> Receipt:
        if not (self.settings.url and _key(self.settings.secret)):
            raise Rejected(f"The channel {self.name} needs a `url` and a `secret` to send anything.")
        if effect.kind != SAY:
            raise Rejected(f"The channel {self.name} can only send messages.")
        answered = Event.objects.filter(id=effect.payload.get("answers") or 0, source=self.name)
        message = {
            "type": "message",
            "key": effect.marker,
            "text": effect.payload["text"],
            "conversation": effect.conversation.partition(":")[2],
            "place": effect.place,
            "reply_to": answered.values_list("key", flat=True).first(),
            "task": effect.task_id,
            "approvals": effect.payload.get("approvals", []),
        }
        body, timestamp = json.dumps(message).encode(), str(int(time.time()))
        headers = {
            "Content-Type": "application/json",
            "webhook-id": effect.marker,
            "webhook-timestamp": timestamp,
            "webhook-signature": signature(self.settings.secret, effect.marker, timestamp, body),
        }
        http.require_success(http.send("POST", self.settings.url, content=body, headers=headers))
        return Receipt(effect.marker)

    def reconcile(self, effect: Effect) -> Receipt | None:
        return None if self.settings.deduplicates else super().reconcile(effect)

    def check(self) -> str:
        if not _key(self.settings.secret):
            raise Rejected("It has no `secret`, so it can neither take nor send anything.")
        sends = f", and sends to {httpx2.URL(self.settings.url).host}" if self.settings.url else ""
        return f"it takes hooks at /hooks/{self.name}/{sends}"
