"""The Router's call for a small model: one Event, few words, and a schema that allows only real ids."""

from typing import Any

from tasks.texts import render

Json = dict[str, Any]

TASKS = 5


def request(content: Json) -> tuple[list[Json], Json]:
    """Turn what a strong model would read into messages and a tool."""
    tasks = [task for thread in content["threads"] for task in thread["tasks"]][-TASKS:]
    events = {"enum": [[event["id"] for event in content["events"]]]}
    task = {"task": {"enum": [task["id"] for task in tasks]}}
    extras: dict[str, Json] = {"start": {}, "reply": {"text": {"type": "string", "maxLength": 300}}, "ignore": {}}
    if tasks:
        extras |= dict.fromkeys(("forward", "cancel", "pause", "resume"), task)
    choices = [_object({"action": {"const": action}, **more, "events": events}) for action, more in extras.items()]
    decisions = {"type": "array", "minItems": 1, "maxItems": 1, "items": {"anyOf": choices}}
    tool = {"type": "function", "function": {"name": "route", "parameters": _object({"decisions": decisions})}}
    return [
        {"role": "user", "content": render("prompts/router_compact.j2", tasks=tasks, events=content["events"])}
    ], tool


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
