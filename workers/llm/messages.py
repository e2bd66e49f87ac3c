"""API-neutral requests and messages. The same parts always give the same bytes, so that providers' caches hit."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from django.core.files.storage import default_storage

from tasks import steps
from tasks.steps import Call as Call
from tasks.text.templates import render_macro
from workers.llm.model import Model, Quirk

NOTES = "prompts/model_client.j2"
# Claude lowers its size limit above 20 images. The oldest are dropped ten at a time, so the cache seldom misses.
MOST_IMAGES, IMAGES_DROPPED = 20, 10
_BYTES_A_TOKEN = 3  # A cautious figure, which is also safe for Chinese.
_FRAME_BYTES = 40  # The role, ids and brackets around a part.
_PIXELS_A_TOKEN = 750

Json = dict[str, Any]


def _tokens(*texts: str) -> int:
    return (sum(len(text.encode(errors="replace")) for text in texts) + _FRAME_BYTES) // _BYTES_A_TOKEN


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Image(steps.Image):
    @cached_property
    def base64(self) -> str:
        """The file's content, or an empty string if it is gone."""
        try:
            with default_storage.open(self.file) as file:
                return base64.b64encode(file.read()).decode()
        except FileNotFoundError:
            return ""

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(frozen=True)
class Result:
    call_id: str
    text: str
    failed: bool = False


@dataclass(frozen=True)
class Reasoning:
    """A whole turn in JSON, as its provider sent it. The same model gets this instead of the turn's text and calls.

    Signatures cover a turn's blocks and their order, so it is not taken apart.
    """

    turn: str
    tokens: int = 0

    @cached_property
    def value(self) -> Any:
        return json.loads(self.turn)


Part = Text | Image | Call | Result | Reasoning


@dataclass(frozen=True)
class Message:
    """A `tool` message holds one Result, and any images that came with it."""

    role: Literal["user", "assistant", "tool"]
    parts: tuple[Part, ...]
    author: str = ""  # The identity of the model that wrote it.

    @classmethod
    def user(cls, text: str, images: Sequence[Image] = ()) -> "Message":
        return cls("user", (Text(text), *images))

    @classmethod
    def tool(cls, result: Result, images: Sequence[Image] = ()) -> "Message":
        return cls("tool", (result, *images))

    @cached_property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text | Result))

    @cached_property
    def images(self) -> list[Image]:
        return [part for part in self.parts if isinstance(part, Image)]

    @cached_property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]

    @cached_property
    def reasoning(self) -> Reasoning | None:
        return next((part for part in self.parts if isinstance(part, Reasoning)), None)

    @cached_property
    def result(self) -> Result:
        return next(part for part in self.parts if isinstance(part, Result))

    @cached_property
    def tokens(self) -> int:
        """A cautious upper estimate of the size."""
        visible = _tokens(self.text) + sum(_tokens(call.id, call.name, call.json) for call in self.calls)
        pixels = sum(image.width * image.height for image in self.images)
        return max(visible, self.reasoning.tokens if self.reasoning else 0) + pixels // _PIXELS_A_TOKEN

    def without_reasoning(self) -> "Message":
        if not self.reasoning:
            return self
        return replace(self, parts=tuple(part for part in self.parts if not isinstance(part, Reasoning)))

    def without_images(self, note: str) -> "Message":
        """Replace each image by a line of text from the macro `note`."""
        if not self.images:
            return self
        parts = (Text(render_macro(NOTES, note, image=p)) if isinstance(p, Image) else p for p in self.parts)
        return replace(self, parts=tuple(parts))


@dataclass(frozen=True)
class ToolSchema:
    name: str
    description: str
    parameters: Json

    @cached_property
    def tokens(self) -> int:
        return _tokens(self.name, self.description, json.dumps(self.parameters, separators=(",", ":")))


@dataclass(frozen=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSchema] = ()
    call_prefix: str = "call"  # The ids of the reply's calls begin with this.
    # Identifies a conversation that will continue. Only those are worth writing to a provider's cache.
    cache_key: str = ""
    # An upper limit of the size, if the caller knows a better one than the estimate from its length.
    known_tokens: int = 0
    max_tokens: int | None = None
    temperature: float | None = None
    schema: Json | None = None  # A JSON Schema that the reply's text must obey.

    @property
    def tokens(self) -> int:
        """A cautious upper estimate of the size."""
        if self.known_tokens:
            return self.known_tokens
        return _tokens(self.system) + sum(m.tokens for m in self.messages) + sum(tool.tokens for tool in self.tools)

    @cached_property
    def provider_ids(self) -> dict[str, str]:
        """Provider ids by our id, for the calls that the target model made. Other calls are sent under our id."""
        return {c.id: c.provider_id for m in self.messages if m.author for c in m.calls if c.provider_id}

    def id_of(self, call_id: str) -> str:
        return self.provider_ids.get(call_id, call_id)

    def for_model(self, model: Model) -> "Request":
        """Drop other models' reasoning and call ids, and the images that this model cannot take."""
        images = sum(len(message.images) for message in self.messages)
        surplus = -(-max(images - MOST_IMAGES, 0) // IMAGES_DROPPED) * IMAGES_DROPPED
        messages = []
        for message in self.messages:
            if message.author not in ("", model.identity):
                message = replace(message.without_reasoning(), author="")
            elif message.images and Quirk.NO_IMAGES in model.quirks:
                message = message.without_images("cannot_see")
            elif message.images and (surplus > 0 or not all(image.base64 for image in message.images)):
                surplus -= len(message.images)
                message = message.without_images("no_longer_shown")
            messages.append(message)
        return replace(self, messages=messages)
