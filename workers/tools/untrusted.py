"""Helpers for the tools that return untrusted text from outside."""

from typing import Any

from tasks.text.templates import render_macro
from workers.tool_results import ErrorClass, Result

MOST_CHARACTERS = 1_000_000


def say(macro: str, /, **arguments: object) -> str:
    return render_macro("prompts/outside.j2", macro, **arguments)


def from_outside(text: str, error: ErrorClass | None = None, **data: Any) -> Result:
    if len(text) > MOST_CHARACTERS:
        text = f"{text[:MOST_CHARACTERS]}\n{say('cut', more=len(text) - MOST_CHARACTERS)}"
    return Result(text if text.strip() else say("empty"), error, {"untrusted": True, **data})
