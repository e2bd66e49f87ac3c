"""A reply while it arrives.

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
        """Take in an event, or the whole reply of a server that ignores `stream`. Say whether the model got further."""

    @abstractmethod
    def content(self) -> Content: ...

    @abstractmethod
    def turn(self, calls: list[Call]) -> Any:
        """The turn as the provider wants it back, or None if its text and calls say all.

        `calls` are the content's calls after they were checked, and take their place, so that the history is valid.
        """


def joined(pieces: list[str]) -> str:
    """The pieces as clean text. A chunk may end between the halves of a surrogate pair, which the round trip mends."""
    return clean("".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def present(fields: Json) -> Json:
    """Servers send nulls that they refuse to take back."""
    return {name: value for name, value in fields.items() if value is not None}
