"""Token usage and cost of a model call."""

from dataclasses import replace
from decimal import Decimal

from tasks.steps import Usage as Usage
from workers.llm.messages import Request
from workers.llm.model import Model

CHARACTERS_A_TOKEN = 4


def cost_of(usage: Usage, model: Model) -> Decimal | None:
    if model.price is None:
        return None
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    return model.price.calc_price(tokens)["total_price"]


def estimate_tokens(request: Request) -> int:
    """Estimate a request's likely size. Images are left out, and so is past reasoning, which many servers drop."""
    characters = len(request.system) + sum(tool.tokens * 3 for tool in request.tools)
    for message in request.messages:
        characters += len(message.text) + sum(len(call.json) for call in message.calls)
    return characters // CHARACTERS_A_TOKEN


def measure(reported: Usage, model: Model, *, sent: int, received: int) -> Usage:
    """Return the server's counts with their cost, using the estimates `sent` and `received` for missing counts."""
    prompt, completion = reported.prompt_tokens or sent, reported.completion_tokens or received
    cached = min(prompt, reported.cached_tokens)
    usage = Usage(prompt, completion, cached, min(prompt - cached, reported.cache_write_tokens))
    return replace(usage, cost=cost_of(usage, model))


def truncation_warning(usage: Usage, sent: int) -> str:
    """Warn if the server silently cut the prompt, as Ollama does. The margin is wide, as `sent` is an estimate."""
    if sent < 2000 or usage.prompt_tokens >= sent * 0.45:
        return ""
    return (
        f"The model server read only {usage.prompt_tokens:,} of about {sent:,} tokens sent: "
        "raise its context length, or set SUPERAGENT_CONTEXT_TOKENS to the length that it has."
    )
