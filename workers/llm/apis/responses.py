"""OpenAI's Responses API, with nothing stored at the provider."""

import json
from collections.abc import Iterator
from typing import Any

from tasks.text.cleaning import clean
from workers.llm.apis import draft
from workers.llm.apis.draft import Content, RawCall, Stop, present
from workers.llm.messages import Call, Json, Message, Request
from workers.llm.model import Model, Quirk
from workers.llm.usage import Usage

PATH = "/responses"

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_UNFINISHED = (None, "queued", "in_progress")


def body(request: Request, model: Model) -> Json:
    # Strict mode, which is the default, would make every optional argument a required one.
    tools = [
        {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters, "strict": False}
        for t in request.tools
    ]
    fields = {
        "model": model.name,
        "instructions": request.system or None,
        "input": [item for message in request.messages for item in _items(message, request)],
        "tools": tools or None,
        "max_output_tokens": request.max_tokens,
        "temperature": request.temperature,
        "text": request.schema and {"format": {"type": "json_schema", "name": "call", "schema": request.schema}},
        "reasoning": {"effort": model.effort} if model.effort else None,
        "include": None if Quirk.NO_ENCRYPTED_REASONING in model.quirks else ["reasoning.encrypted_content"],
        "prompt_cache_key": None if Quirk.NO_CACHE_KEY in model.quirks else request.cache_key or None,
        "store": False,
        "stream": True,
    }
    return present(fields)


def _items(message: Message, request: Request) -> Iterator[Json]:
    images = [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in message.images]
    content = [{"type": "input_text", "text": message.text}, *images] if images else message.text
    if message.reasoning:
        yield from message.reasoning.value
    elif message.role == "tool":
        yield {"type": "function_call_output", "call_id": request.id_of(message.result.call_id), "output": content}
    else:
        if message.text.strip() or not message.calls:
            yield {"type": "message", "role": message.role, "content": content}
        for call in message.calls:
            yield {
                "type": "function_call",
                "call_id": request.id_of(call.id),
                "name": call.name,
                "arguments": call.json,
            }


class Draft(draft.Draft):
    """Each item arrives whole when it is done, so deltas only count as progress."""

    def __init__(self) -> None:
        super().__init__()
        self._output: list[Json] = []

    def add(self, event: Json) -> bool:
        kind, response = event.get("type") or "", event.get("response") or event
        if kind == "response.output_item.done":
            self._output.append(event["item"])
        elif kind in _ENDS or ("output" in response and response.get("status") not in _UNFINISHED):
            self._end(response)
        elif kind == "error":
            self.error = event
        return kind.endswith((".delta", ".added", ".done"))

    def _end(self, response: Json) -> None:
        self._output, self.error, self.is_over = response.get("output") or self._output, response.get("error"), True
        if response.get("status") == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason")
            self.stop = Stop.REFUSED if reason == "content_filter" else Stop.CUT
        elif response.get("status") in ("failed", "cancelled"):
            self.stop = Stop.BROKEN
        else:
            is_aside = {item.get("phase") for item in self._of("message")} == {"commentary"}
            self.stop = Stop.PAUSED if is_aside else Stop.DONE
        usage = response.get("usage") or {}
        cache = usage.get("input_tokens_details") or {}
        counts = usage.get("input_tokens"), usage.get("output_tokens")
        self.usage = Usage.reported(*counts, cache.get("cached_tokens"), cache.get("cache_write_tokens"))

    def content(self) -> Content:
        def text(kind: str, key: str, *lists: str) -> str:
            items = ([part for name in lists for part in item.get(name) or ()] for item in self._of(kind))
            return clean("\n\n".join(filter(None, ("".join(p.get(key) or "" for p in parts) for parts in items))))

        calls = [
            RawCall(str(item.get("call_id") or ""), item.get("name") or "", item.get("arguments") or "")
            for item in self._of("function_call")
        ]
        reasoning = text("reasoning", "text", "summary", "content")
        return Content(text("message", "text", "content"), reasoning, calls, text("message", "refusal", "content"))

    def turn(self, calls: list[Call]) -> Any:
        # An item with only an id refers to the provider's storage, which `store: false` leaves empty.
        if not all(item.get("encrypted_content") or item.get("content") for item in self._of("reasoning")):
            return None
        if all(item["type"] in ("message", "function_call") and not item.get("phase") for item in self._output):
            return None
        checked = (
            {"call_id": c.provider_id or c.id, "name": c.name, "arguments": json.dumps(c.arguments, ensure_ascii=False)}
            for c in calls
        )
        return [present(item | next(checked) if item["type"] == "function_call" else item) for item in self._output]

    def _of(self, kind: str) -> list[Json]:
        return [item for item in self._output if item["type"] == kind]
