"""Anthropic's Messages API."""

import json
import re
from collections import defaultdict
from typing import Any

from workers.llm.apis import draft
from workers.llm.apis.draft import Content, RawCall, Stop, joined, present
from workers.llm.messages import Call, Json, Message, Request
from workers.llm.model import Model, Quirk
from workers.llm.usage import Usage

PATH = "/v1/messages"
# The API requires a cap. Every current Claude allows the first, and servers that copy the API allow the second.
MAX_TOKENS, SHORT_MAX_TOKENS = 64_000, 8192

_CACHE_MARKER = {"cache_control": {"type": "ephemeral"}}
_STOPS = {
    "max_tokens": Stop.CUT,
    "model_context_window_exceeded": Stop.CUT,
    "pause_turn": Stop.PAUSED,
    "refusal": Stop.REFUSED,
    "schema_enforcement_failed": Stop.MALFORMED,
}
# Claude 4.5 and earlier take a token budget for thinking instead of an effort.
_TAKES_A_BUDGET = re.compile(r"claude-(3|[a-z]+-4(-[015]\b|-\d{8}|$))")
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 24_576}


def body(request: Request, model: Model) -> Json:
    messages: list[Json] = []
    for message in request.messages:
        role = "assistant" if message.role == "assistant" else "user"
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"] += _blocks(message, request)
    # The API looks only 20 blocks back from a cache marker, so also mark where the previous request ended.
    for turn in [turn for turn in messages if turn["role"] == "user"][-2:] if request.cache_key else ():
        turn["content"][-1] = turn["content"][-1] | _CACHE_MARKER
    most = SHORT_MAX_TOKENS if Quirk.SHORT_REPLIES in model.quirks else MAX_TOKENS
    max_tokens = min(request.max_tokens or most, most, model.context_tokens // 8)
    thinking, effort = _thinking(model, max_tokens)
    output = present({"effort": effort, "format": request.schema and {"type": "json_schema", "schema": request.schema}})
    tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools]
    fields = {
        "model": model.name,
        "system": [{"type": "text", "text": request.system, **_CACHE_MARKER}] if request.system else None,
        "messages": messages,
        "tools": tools or None,
        "max_tokens": max_tokens,
        "temperature": request.temperature,
        "thinking": thinking,
        "output_config": output or None,
        "stream": True,
    }
    return present(fields)


def _thinking(model: Model, max_tokens: int) -> tuple[Json | None, str | None]:
    if not model.effort:
        return None, None
    if model.effort == "none":
        return {"type": "disabled"}, None
    if _TAKES_A_BUDGET.search(model.name):
        budget = min(_BUDGETS[model.effort], max_tokens * 3 // 4)
        return {"type": "enabled", "budget_tokens": budget} if budget >= _BUDGETS["minimal"] else None, None
    return {"type": "adaptive"}, "low" if model.effort == "minimal" else model.effort


def _blocks(message: Message, request: Request) -> list[Json]:
    if message.reasoning:
        return list(message.reasoning.value)
    blocks: list[Json] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    for image in message.images:
        source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
        blocks.append({"type": "image", "source": source})
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": request.id_of(message.result.call_id)}
        return [present({**result, "content": blocks or None, "is_error": message.result.failed or None})]
    for call in message.calls:
        blocks.append({"type": "tool_use", "id": request.id_of(call.id), "name": call.name, "input": call.arguments})
    return blocks


class Draft(draft.Draft):
    def __init__(self) -> None:
        super().__init__()
        self._started: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._counts: Json = {}
        self._refusal = ""

    def add(self, event: Json) -> bool:
        match event.get("type"):
            case "message_start" | "message":
                message = event.get("message") or event
                self._started = dict(enumerate(message.get("content") or ()))
                self._update(message, message.get("usage"))
            case "content_block_start":
                self._started[event["index"]] = event["content_block"]
                return True
            case "content_block_delta":
                self._add_delta(event["index"], event["delta"])
                return True
            case "message_delta":
                self._update(event["delta"], event.get("usage"))
            case "message_stop":
                self.is_over = True
        return False

    def _add_delta(self, index: int, delta: Json) -> None:
        block = self._started[index]
        if "citation" in delta:
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        for name in ("text", "thinking", "signature", "partial_json"):
            if delta.get(name):
                self._pieces[index][name].append(delta[name])

    def _update(self, message: Json, usage: Json | None) -> None:
        if reason := message.get("stop_reason"):
            self.stop = _STOPS.get(reason, Stop.DONE)
        if details := message.get("stop_details"):
            self._refusal = details.get("explanation") or details.get("category") or ""
        self._counts |= present(usage or {})
        names = "input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
        uncached, output, read, written = (int(self._counts.get(name, 0)) for name in names)
        self.usage = Usage.reported(uncached + read + written, output, read, written)

    def _blocks(self) -> list[Json]:
        return [
            present(block) | {name: joined([block.get(name) or "", *more]) for name, more in self._pieces[n].items()}
            for n, block in self._started.items()
        ]

    def content(self) -> Content:
        blocks = self._blocks()
        calls = [
            RawCall(str(b.get("id", "")), b.get("name", ""), b.get("partial_json") or json.dumps(b.get("input", {})))
            for b in blocks
            if b["type"] == "tool_use"
        ]
        text, thinking = (
            joined([b.get(kind, "") for b in blocks if b["type"] == kind]) for kind in ("text", "thinking")
        )
        return Content(text, thinking, calls, self._refusal)

    def turn(self, calls: list[Call]) -> Any:
        blocks, checked = self._blocks(), iter(calls)
        if all(block["type"] in ("text", "tool_use") for block in blocks):
            return None
        for block in blocks:
            streamed = block.pop("partial_json", "")
            if block["type"] == "tool_use":
                call = next(checked)
                block |= {"id": call.provider_id or call.id, "name": call.name, "input": call.arguments}
            elif streamed:
                block["input"] = json.loads(streamed)  # The input of a tool that the provider runs itself.
        # The API may send blank text blocks, but refuses them in a request.
        return [block for block in blocks if block["type"] != "text" or block["text"].strip()]
