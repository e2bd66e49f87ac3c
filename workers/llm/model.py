"""A model, with all that is needed to call it."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

Api = Literal["chat", "responses", "anthropic"]
API_NAMES = {"chat": "Chat Completions", "responses": "Responses", "anthropic": "Anthropic Messages"}


class Quirk(Enum):
    """A way in which a server differs from the rest. The client also learns these from a server's refusals."""

    NO_IMAGES = auto()
    NO_CACHE_KEY = auto()
    SHORT_REPLIES = auto()
    NO_ENCRYPTED_REASONING = auto()
    NEEDS_REASONING_CONTENT = auto()
    NEEDS_THOUGHT_SIGNATURES = auto()
    NEEDS_MAX_COMPLETION_TOKENS = auto()


@dataclass(frozen=True)
class Model:
    name: str
    base_url: str
    api: Api = "chat"
    provider: str = ""  # The id of a known provider, if the URL is one's.
    api_key: str = field(default="", repr=False)
    key_variable: str = "OPENAI_API_KEY"  # Where a person sets the key, for error messages.
    context_tokens: int = 32_768
    price: "ModelPrice | None" = field(default=None, hash=False)
    effort: str = ""
    quirks: frozenset[Quirk] = frozenset()
    constrained: bool = False
    idle_seconds: float = 180
    total_seconds: float = 1200

    @cached_property
    def address(self) -> str:
        """The URL without the parts that may hold a secret, for messages."""
        url = urlsplit(self.base_url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    @cached_property
    def identity(self) -> str:
        """Reasoning and call ids go back only to the identity that made them."""
        return f"{self.name} {self.api} {self.address}"
