"""What a call used and what it cost."""

import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pydantic_core import to_json

CHARACTERS_A_TOKEN = 4


@dataclass(frozen=True)
class Price:
    """Dollars a million tokens. Cached input costs as much as other input unless it has a price of its own."""

    input: Decimal
    output: Decimal
    cached: Decimal | None = None


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0  # A part of prompt_tokens.
    cost: Decimal | None = None  # Dollars; None when the price is unknown.

    def plain(self) -> dict[str, Any]:
        return vars(self) | {"cost": None if self.cost is None else float(self.cost)}


def estimate_tokens(messages: list[dict[str, Any]], tools: list[dict[str, Any]]) -> int:
    """A rough size of a request. It leaves out past reasoning, which most servers drop."""
    characters = len(to_json(tools)) if tools else 0
    for message in messages:
        characters += len(message.get("content") or "")
        for call in message.get("tool_calls") or ():
            characters += len(call["function"]["arguments"])
    return characters // CHARACTERS_A_TOKEN


def most_tokens(messages: list[dict[str, Any]], tools: list[dict[str, Any]]) -> int:
    """A size that a request is unlikely to pass: a token for three bytes, which also holds for Chinese."""
    return (len(json.dumps(messages, ensure_ascii=False).encode(errors="replace")) + len(to_json(tools))) // 3


def measure(reported: Usage, price: Price | None, *, sent: int, received: int) -> Usage:
    """The server's own counts, or the estimates `sent` and `received` where it gave none."""
    prompt, completion = reported.prompt_tokens or sent, reported.completion_tokens or received
    cached = min(prompt, reported.cached_tokens)
    if price is None:
        return Usage(prompt, completion, cached)
    cached_price = price.input if price.cached is None else price.cached
    cost = ((prompt - cached) * price.input + cached * cached_price + completion * price.output) / 1_000_000
    return Usage(prompt, completion, cached, cost)


def truncation_warning(usage: Usage, sent: int) -> str:
    """Ollama, for one, cuts a long prompt without a word. The margin is wide because `sent` is an estimate."""
    if sent < 2000 or usage.prompt_tokens >= sent * 0.45:
        return ""
    return (
        f"The model server read only {usage.prompt_tokens:,} of about {sent:,} tokens sent: "
        "raise its context length, or set SUPERAGENT_CONTEXT_TOKENS to the length that it has."
    )
