"""A model, with all that is needed to call it."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from tasks.model_apis import Api

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice


class Quirk(Enum):
    """A way in which a server differs from most. The client also learns these from a server's errors."""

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
    api: Api = Api.CHAT
    provider: str = ""  # The id of the known provider that the URL belongs to, if any.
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
        """The URL without the parts that may contain a secret, for messages."""
        url = urlsplit(self.base_url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    @cached_property
    def identity(self) -> str:
        """Identifies the model and its server. Reasoning and call ids are sent back only to the same identity."""
        return f"{self.name} {self.api} {self.address}"
