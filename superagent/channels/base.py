"""The Channel seam. A channel turns a service's messages into Events and Effects into its calls, and writes no row."""

import hmac
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar, cast

from cachetools import TTLCache, cached

from superagent.channels import json_body
from superagent.channels.errors import BadSignature, CannotTell, Rejected
from tasks.access import Level
from tasks.actions.events import NewEvent
from tasks.actions.execution.artifacts import File
from tasks.configuration.values import Settings
from tasks.models import Effect, Event

Json = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])


class ChannelSettings(Settings):
    """A kind's own settings. A name that ends in `key` or `token`, or holds `secret` or `password`, is secret."""

    # Whom someone who is not allowed should ask.
    contact: str = ""


@dataclass(frozen=True)
class Hook:
    """A request to /hooks/NAME/. Its headers are found in any case."""

    headers: Mapping[str, str]
    body: bytes

    def json(self) -> dict[str, Any]:
        return json_body.read(self.body)

    def require(self, header: str, expected: str) -> None:
        """Compare a signature or a token in constant time."""
        if not hmac.compare_digest(self.headers.get(header, "").encode(), expected.encode()):
            raise BadSignature(f"The header {header} is missing or wrong.")

    def require_hmac(self, header: str, secret: str, prefix: str = "") -> None:
        """Check that a header holds the body's HMAC-SHA256, in hex after `prefix`."""
        if not secret:
            raise BadSignature("The channel has no `secret`, so it accepts no webhooks.")
        self.require(header, prefix + hmac.new(secret.encode(), self.body, "sha256").hexdigest())


@dataclass(frozen=True)
class Parsed:
    events: list[NewEvent] = field(default_factory=list)
    # The JSON to answer with, where the service wants one, such as a challenge.
    answer: dict[str, Any] | None = None


@dataclass(frozen=True)
class Completion:
    """What a channel looked up about an Event. None leaves a field as it was."""

    granted: Level | None = None
    author: str | None = None
    account: str | None = None
    payload: dict[str, Any] | None = None
    text: str | None = None
    subject: str | None = None
    conversation: str | None = None
    project: str | None = None
    addressed: bool | None = None
    own: bool | None = None
    private: bool | None = None
    public: bool | None = None
    files: list[File] = field(default_factory=list)
    # Events that it only pointed at. They are stored as if they had been heard.
    events: list[NewEvent] = field(default_factory=list)
    # A reason for which nothing is to be made of it.
    ignore: str = ""


@dataclass(frozen=True)
class Polled:
    events: list[NewEvent]
    # Handed to the next poll, once these Events are stored.
    state: dict[str, Any]
    # What a person should know, though the poll as a whole worked.
    problem: str = ""


@dataclass(frozen=True)
class Receipt:
    # The service's name for what was made. An Event's `reply_to` or `key` that equals it is an answer or an echo.
    external_id: str = ""
    result: dict[str, Any] = field(default_factory=dict)


class Channel:
    """One object serves many threads until its settings change, so it may cache, such as a token."""

    Settings: ClassVar[type[ChannelSettings]] = ChannelSettings
    # Whether a result is told in full, as on a pull request, or in a few sentences, as in a chat.
    long_form: ClassVar[bool] = False
    # Whether a message that only says "on it" is worth sending.
    acknowledges: ClassVar[bool] = True
    sends_files: ClassVar[bool] = False

    def __init__(self, name: str, settings: Any) -> None:
        self.name = name
        self.settings = settings

    # Hearing. An Event's conversation begins with the channel's name and a colon.

    def verify(self, hook: Hook) -> None:
        """Raise BadSignature unless the hook is the service's."""
        raise BadSignature(f"The channel {self.name} takes no hooks.")

    def parse(self, hook: Hook) -> Parsed:
        """Read a verified hook, with no call to the service: the answer has a deadline. Unused kinds give no Event."""
        return Parsed()

    def complete(self, event: Event) -> Completion:
        """Do the slow look-ups for a stored Event, such as its author's rights, a name or a file."""
        return Completion()

    def grants(self, event: Event) -> Level:
        """What an earlier Event's author is granted now. Override it if `parse` grants by the settings."""
        granted = self.complete(event).granted
        return Level(event.granted) if granted is None else granted

    @property
    def poll_seconds(self) -> float:
        """How often to poll; 0 is never."""
        return 0

    def poll(self, state: dict[str, Any]) -> Polled:
        """`state` is empty the first time, when the past must not be replayed as news."""
        return Polled([], state)

    @property
    def listens(self) -> bool:
        return False

    def listen(self, hear: Callable[[NewEvent], None], stop: threading.Event) -> None:
        """Hold a connection to the service until `stop` is set. `hear` returns once the Event is stored."""

    # Speaking.

    @classmethod
    def sends(cls, settings: Mapping[str, Any]) -> bool:
        """Whether a channel with these settings can send messages, so that a Project's `notify` may name it."""
        return cls.deliver is not Channel.deliver

    def split(self, text: str) -> list[str]:
        """Markdown, in parts that each fit one message. Each becomes an Effect of its own."""
        return [text]

    def deliver(self, effect: Effect) -> Receipt:
        """Perform an Effect, or raise Busy, Unclear or Rejected."""
        raise Rejected(f"The channel {self.name} only listens.")

    def reconcile(self, effect: Effect) -> Receipt | None:
        """After an unclear try: find what it made, by the Effect's marker. None means that trying again is safe."""
        raise CannotTell(f"The channel {self.name} cannot tell whether an earlier try arrived.")

    def check(self) -> str:
        """Test the credentials, and say in a few words what was found."""
        return "it has no credentials to test"


def cached_lookup(seconds: float = 300) -> Callable[[Function], Function]:
    """Cache a look-up long enough to spare the rate limit, and briefly enough to notice a change of rights."""
    return cast(Callable[[Function], Function], cached(TTLCache(maxsize=10_000, ttl=seconds), lock=threading.Lock()))


def split_text(text: str, limit: int, size: Callable[[str], int] = len) -> list[str]:
    """Cut a text into parts of at most `limit` by `size`, at a paragraph, a line or a space where one is near."""
    parts = []
    while size(text) > limit:
        end = min(limit, len(text))
        while size(text[:end]) > limit:
            end = end * 9 // 10
        breaks = (text.rfind(gap, end // 2, end) for gap in ("\n\n", "\n", " "))
        end = next((found for found in breaks if found > 0), end)
        parts.append(text[:end])
        text = text[end:].removeprefix(" ").lstrip("\n")
    return [part for part in (*parts, text) if part.strip()]
