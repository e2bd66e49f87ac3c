"""The base class that accumulates a streamed reply.

The SDKs' own accumulators are not used: they complete arguments that were cut off, and fail on compatible servers.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from tasks.text.cleaning import clean
from workers.llm.messages import Call, Json
from workers.llm.usage import Usage


class Stop(Enum):
    DONE = auto()
    CUT = auto()
    PAUSED = auto()
    REFUSED = auto()
    MALFORMED = auto()  # The server could not read the model's call.
    BROKEN = auto()


@dataclass(frozen=True)
class RawCall:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Content:
    text: str
    reasoning: str
    calls: list[RawCall]
    refusal: str = ""  # The model's or the provider's reason, if it gave one.


class Draft(ABC):
    def __init__(self) -> None:
        self.stop: Stop | None = None
        self.usage = Usage()
        self.error: Json | None = None
        self.is_over = False  # No event can follow.

    @abstractmethod
    def add(self, event: Json) -> bool:
        """Add an event, or the whole reply of a server that ignores `stream`. Return whether the reply progressed."""

    @abstractmethod
    def content(self) -> Content: ...

    @abstractmethod
    def turn(self, calls: list[Call]) -> Any:
        """Return the turn as it must be sent back to the provider, or None if its text and calls are enough.

        `calls` are the validated calls. They replace the raw ones, so that the history stays valid.
        """


def joined(pieces: list[str]) -> str:
    """Join pieces into clean text. The UTF-16 round trip repairs a surrogate pair that was split between chunks."""
    return clean("".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def present(fields: Json) -> Json:
    """Drop null fields. Some servers send nulls that they refuse in a request."""
    return {name: value for name, value in fields.items() if value is not None}
