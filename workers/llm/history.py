"""Messages in wire form. A stored step always gives the same bytes, so providers' prefix caches hit."""

import json
from typing import Any

from tasks.texts import render_macro
from workers.llm.replies import NOTES, Call


def assistant_message(text: str, reasoning: str, calls: list[Call]) -> dict[str, Any]:
    if not calls and not text.strip():
        text = render_macro(NOTES, "nothing")  # Providers refuse an empty turn.
    message: dict[str, Any] = {"role": "assistant", "content": text}
    if reasoning:
        message["reasoning_content"] = reasoning
    if calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _spell(call.arguments)}}
            for call in calls
        ]
    return message


def tool_message(call_id: str, text: str) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def _spell(arguments: dict[str, Any]) -> str:
    # jsonb reorders keys.
    return json.dumps(arguments, sort_keys=True, ensure_ascii=False)
