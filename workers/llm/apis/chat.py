"""The Chat Completions API, with the variations of compatible servers."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tasks.text.templates import render_macro
from workers.llm import providers
from workers.llm.apis import draft
from workers.llm.apis.draft import Content, RawCall, Stop, joined, present
from workers.llm.messages import NOTES, Call, Image, Json, Message, Request
from workers.llm.model import Model, Quirk
from workers.llm.usage import Usage

PATH = "/chat/completions"

_STOPS = {
    "length": Stop.CUT,
    "model_length": Stop.CUT,
    "content_filter": Stop.REFUSED,
    "function_call_filter": Stop.MALFORMED,
    "malformed_function_call": Stop.MALFORMED,
    "sensitive": Stop.REFUSED,
    **dict.fromkeys(("error", "network_error", "abort", "aborted", "insufficient_system_resource"), Stop.BROKEN),
}
# Gemini documents this signature for a call that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def body(request: Request, model: Model) -> Json:
    messages = list(_messages(request, model))
    if "claude" in model.name.lower():
        _mark_for_cache(messages, request)
    tools = [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.parameters}}
        for t in request.tools
    ]
    is_openai = model.provider == "openai" or providers.is_openai_model(model.name)
    takes_key = is_openai and Quirk.NO_CACHE_KEY not in model.quirks
    effort: Json = {"reasoning_effort": model.effort}
    if model.provider == "openrouter":
        effort = {"reasoning": {"effort": model.effort}}
    cap = "max_completion_tokens" if Quirk.NEEDS_MAX_COMPLETION_TOKENS in model.quirks else "max_tokens"
    fields = {
        "model": model.name,
        "messages": messages,
        "tools": tools or None,
        cap: request.max_tokens,
        "temperature": request.temperature,
        "response_format": request.schema
        and {"type": "json_schema", "json_schema": {"name": "call", "schema": request.schema}},
        "prompt_cache_key": request.cache_key if takes_key and request.cache_key else None,
        **(effort if model.effort else {}),
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    return present(fields)


def _messages(request: Request, model: Model) -> Iterator[Json]:
    if request.system:
        yield {"role": "system", "content": request.system}
    # A tool message can contain only text, so its images follow in a user message after the turn's last result.
    images: list[Image] = []
    for message, later in zip(request.messages, [*request.messages[1:], None], strict=True):
        if message.role == "assistant":
            yield _assistant(message, request, model)
        elif message.role == "user":
            yield _user(message.text, message.images)
        else:
            yield {"role": "tool", "tool_call_id": request.id_of(message.result.call_id), "content": message.text}
            images += message.images
            if images and not (later and later.role == "tool"):
                yield _user(render_macro(NOTES, "images_of_results"), images)
                images = []


def _user(text: str, images: list[Image]) -> Json:
    shown = [{"type": "image_url", "image_url": {"url": image.url}} for image in images]
    return {"role": "user", "content": [{"type": "text", "text": text}, *shown] if shown else text}


def _assistant(message: Message, request: Request, model: Model) -> Json:
    turn: Json = {"role": "assistant", "content": message.text}
    if message.reasoning:
        turn = message.reasoning.value
    elif message.calls:
        turn["tool_calls"] = [_call(request.id_of(call.id), call.name, call.json) for call in message.calls]
    if Quirk.NEEDS_REASONING_CONTENT in model.quirks:
        turn = {**turn, "reasoning_content": turn.get("reasoning_content", "")}
    if Quirk.NEEDS_THOUGHT_SIGNATURES in model.quirks and message.calls:
        first, *rest = turn["tool_calls"]
        turn = {**turn, "tool_calls": [{"extra_content": turn.get("extra_content", _UNSIGNED), **first}, *rest]}
    return turn


def _call(id: str, name: str, arguments: str) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _mark_for_cache(messages: list[Json], request: Request) -> None:
    """Add Claude's cache markers: after the system prompt, the previous request and this request."""
    earlier_ends = [n - 1 for n, message in enumerate(messages) if message["role"] == "assistant"]
    ends = [*earlier_ends[-1:], len(messages) - 1]
    for n in {*([0] if request.system else []), *(ends if request.cache_key else [])}:
        content = messages[n]["content"]
        if content and messages[n]["role"] != "assistant":
            *earlier, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
            messages[n] = {**messages[n], "content": [*earlier, {**last, "cache_control": {"type": "ephemeral"}}]}


@dataclass
class _OpenCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    signed: Json = field(default_factory=dict)


class Draft(draft.Draft):
    def __init__(self) -> None:
        super().__init__()
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._thinking: list[Json] = []  # Mistral's, which is a part of the content.
        self._details: list[Json] = []  # OpenRouter's.
        self._signed: Json = {}  # Gemini's.
        self._calls: list[_OpenCall] = []
        self._by_index: dict[int | None, _OpenCall] = {}

    def add(self, event: Json) -> bool:
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self.usage = _usage(usage)
        if not event.get("choices"):
            return False
        choice = event["choices"][0]
        self.error = self.error or choice.get("error")
        if choice.get("finish_reason") or ("message" in choice and "delta" not in choice):
            # Gemini appends its own reason after a colon.
            self.stop = _STOPS.get(str(choice.get("finish_reason")).partition(":")[0].lower(), Stop.DONE)
        delta = choice.get("delta") or choice.get("message") or {}
        for name in ("content", "refusal", "reasoning_content", "reasoning"):
            if isinstance(text := delta.get(name), str):
                self._texts[name].append(text)
        for part in [] if isinstance(delta.get("content"), str) else delta.get("content") or []:
            if part["type"] == "thinking":
                self._thinking.append(part)
            self._texts["content"].append(part.get("text", ""))
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(present(detail))
        self._signed |= _signatures(delta)
        grown = [self._add_call(piece) for piece in delta.get("tool_calls") or ()]
        return any(grown) or any(delta.get(name) for name in (*self._texts, "reasoning_details"))

    def _add_detail(self, detail: Json) -> None:
        """Add a piece of reasoning. Text and summaries arrive in pieces, and a signature ends a block."""
        last = self._details[-1] if self._details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if key and not last.get("signature") and all(last.get(name) == detail.get(name) for name in ("type", "index")):
            last |= {**detail, key: last.get(key, "") + detail.get(key, "")}
        else:
            self._details.append(detail)

    def _add_call(self, piece: Json) -> bool:
        function = piece.get("function") or {}
        index, call_id, name = piece.get("index"), str(piece.get("id") or ""), str(function.get("name") or "")
        call = self._by_index.get(index)
        # Some servers give every call the same index, or none.
        if call is None or (
            name and call.name and (index is None or name != call.name or call_id not in ("", call.id))
        ):
            call = self._by_index[index] = _OpenCall()
            self._calls.append(call)
        call.id, call.name = call.id or call_id, call.name or name
        call.signed |= _signatures(piece)
        if arguments := function.get("arguments"):
            call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        return bool(name or arguments)

    def content(self) -> Content:
        text, refusal = self._text("content"), self._text("refusal")
        reasoning = self._text("reasoning_content") or self._text("reasoning")
        reasoning += joined([piece.get("text", "") for part in self._thinking for piece in part["thinking"]])
        calls = [RawCall(call.id, call.name, joined(call.arguments)) for call in self._calls]
        return Content(text, reasoning, calls, refusal)

    def turn(self, calls: list[Call]) -> Any:
        text, opaque = self._text("content"), dict(self._signed)
        if "reasoning_content" in self._texts:
            opaque["reasoning_content"] = self._text("reasoning_content")
        if self._details:
            opaque["reasoning_details"] = self._details
        elif reasoning := self._text("reasoning"):
            opaque["reasoning"] = reasoning
        if self._thinking:
            opaque["content"] = [*self._thinking, *([{"type": "text", "text": text}] if text else [])]
        if not (opaque or any(call.signed for call in self._calls)):
            return None
        made = [
            _call(call.provider_id or call.id, call.name, json.dumps(call.arguments, ensure_ascii=False)) | raw.signed
            for call, raw in zip(calls, self._calls, strict=True)
        ]
        return present({"role": "assistant", "content": text, **opaque, "tool_calls": made or None})

    def _text(self, name: str) -> str:
        return joined(self._texts.get(name, []))


def _signatures(part: Json) -> Json:
    return {name: part[name] for name in ("extra_content", "thought_signature") if part.get(name)}


def _usage(usage: Json) -> Usage:
    details = usage.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("num_cached_tokens")
    prompt, completion = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
    # Gemini charges for thinking as output, and counts it only in the total.
    completion = max(completion, int(usage.get("total_tokens") or 0) - prompt if prompt else 0)
    return Usage.reported(prompt, completion, cached, details.get("cache_write_tokens"))
