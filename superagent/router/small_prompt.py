"""Build the Router's request for a small model: one Event, a short prompt, and a schema that allows only real ids."""

from typing import Any

from tasks.text.templates import render
from workers import llm

Json = dict[str, Any]

TASKS = 5


def request(content: Json) -> llm.Request:
    """Build the request from the result of `prompt.describe`."""
    tasks = [task for thread in content["threads"] for task in thread["tasks"]][-TASKS:]
    events = {"enum": [[event["id"] for event in content["events"]]]}
    task = {"task": {"enum": [task["id"] for task in tasks]}}
    extras: dict[str, Json] = {"start": {}, "reply": {"text": {"type": "string", "maxLength": 300}}, "ignore": {}}
    if tasks:
        extras |= dict.fromkeys(("forward", "cancel", "pause", "resume"), task)
    choices = [_object({"action": {"const": action}, **more, "events": events}) for action, more in extras.items()]
    decisions = {"type": "array", "minItems": 1, "maxItems": 1, "items": {"anyOf": choices}}
    text = render("prompts/router_compact.j2", tasks=tasks, events=content["events"])
    return llm.Request("", [llm.Message.user(text)], [llm.ToolSchema("route", "", _object({"decisions": decisions}))])


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
