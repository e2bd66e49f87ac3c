"""Ask a model for its next reply."""

import random
import time
from collections.abc import Callable
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

from pydantic_core import PydanticSerializationError

from tasks.cleaning import clean
from tasks.texts import render_macro
from workers.llm import constrained
from workers.llm.configuration import OPENAI, Model
from workers.llm.draft import Draft, joined
from workers.llm.errors import ModelBusy, ModelError, ModelRefused, ModelUnreachable
from workers.llm.refusals import UnknownModel, quote
from workers.llm.replies import NOTES, Reply, flaw_of_words, read_call
from workers.llm.usage import CHARACTERS_A_TOKEN, estimate_tokens, measure, truncation_warning

PAUSES = (0.25, 1.0)  # Before each retry, unless the server names its own.
PATIENCE_SECONDS = 3  # No retry starts later than this. A longer wait is the caller's, who can wait without a thread.


def complete(
    model: Model,
    messages: list[dict[str, Any]],
    tools: list[dict[str, Any]],
    *,
    call_prefix: str,
    alive: Callable[[], None] = lambda: None,
    most_tokens: int | None = None,
) -> Reply:
    """Messages and tools are in OpenAI's wire form. `alive` is called as the reply arrives, and raises to abort."""
    body: dict[str, Any]
    if model.constrained:
        body = constrained.request(messages, tools)
    else:
        body = {"messages": messages, "tools": tools} if tools else {"messages": messages}
    if most_tokens:
        # OpenAI has renamed it, and the servers that copy OpenAI have not all followed.
        name = "max_completion_tokens" if model.base_url == OPENAI.base_url else "max_tokens"
        body[name] = min(most_tokens, body.get(name, most_tokens))
    draft = _chat(model, body, alive)

    text, cut = joined(draft.text), draft.finish_reason in ("length", "content_filter")
    if "response_format" in body:
        text, calls = constrained.read(f"{call_prefix}_0", text, cut=cut)
    else:
        calls = [
            read_call(f"{call_prefix}_{index}", raw.name, joined(raw.arguments), cut=cut and raw is draft.calls[-1])
            for index, raw in enumerate(draft.calls)
        ]
    sent = estimate_tokens(body["messages"], body.get("tools", []))
    usage = measure(draft.usage, model.price, sent=sent, received=-(-draft.characters // CHARACTERS_A_TOKEN))
    flaw = "" if calls else flaw_of_words(text, [tool["function"]["name"] for tool in tools], cut=cut)
    if "response_format" in body and not calls:
        flaw = flaw or "markup"  # The schema allows only calls, so this is a failed attempt at one.
    return Reply(text, joined(draft.reasoning), calls, usage, flaw, truncation_warning(usage, sent))


def check(model: Model) -> None:
    """Raise a ModelError unless the model answers. Only a real call shows that the key has credit."""
    brief = replace(model, total_seconds=min(model.total_seconds, 90))
    _chat(brief, {"messages": [{"role": "user", "content": render_macro(NOTES, "greeting")}]}, lambda: None)


def _chat(model: Model, body: dict[str, Any], alive: Callable[[], None]) -> Draft:
    from workers.llm import transport

    last_start = time.monotonic() + PATIENCE_SECONDS
    pauses = iter(PAUSES)
    while True:
        try:
            try:
                return transport.chat(model, body, alive)
            except PydanticSerializationError:
                # Cleaning every history costs too much, and only text that missed the boundary needs it.
                return transport.chat(model, clean(body), alive)
        except UnknownModel as error:
            raise _with_names(model, error) from None
        except (ModelBusy, ModelUnreachable) as error:
            pause = next(pauses, None)
            if pause is None:
                raise
            # The jitter keeps Tasks that failed together from coming back together.
            pause = max(pause * random.uniform(0.75, 1.25), getattr(error, "retry_after", None) or 0)
            if time.monotonic() + pause > last_start:
                raise
        time.sleep(pause)
        alive()


def _with_names(model: Model, error: UnknownModel) -> ModelRefused:
    from workers.llm import transport

    try:
        names = transport.model_names(model)
    except ModelError:
        return error
    if not names:
        return error
    # A big provider has hundreds, so those that are likeliest to have been meant come first.
    names.sort(key=lambda name: -SequenceMatcher(None, name, model.name).ratio())
    return ModelRefused(f"{str(error).rstrip('.')} ({quote(model, ', '.join(names[:12]))}).")
