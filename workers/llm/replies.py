"""A model's reply, made safe to store, to act on and to send back."""

import json
import math
import re

from tasks.steps import ReplyStep
from tasks.text.cleaning import clean
from tasks.text.templates import render_macro
from workers.llm.messages import NOTES, Call, Message, Reasoning, Text
from workers.llm.model import Model

_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
# How model families write a tool call. It arrives as text if the server has no parser for that family.
_MARKUP = re.compile(
    r"""<(?:\w+:)?(?:tool_calls?|tool_use|function_calls?)> | <function= | <invoke\ name= | \[TOOL_CALLS\]
      | <[|｜]+\ ?(?:tool[_▁]call|python_tag|DSML) | <\|channel\|>\w+\ to=""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"`[^`\n]+`")
_THOUGHT = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)
_PARSER = "check the server's tool parser, or set SUPERAGENT_TOOL_CALLING=constrained"
_COMPLAINTS = {
    "": f"wrote a tool call whose arguments cannot be read: {_PARSER}",
    "empty": f"gave an empty reply: {_PARSER}",
    "markup": f"wrote a tool call that its server did not pass on as one: {_PARSER}",
    "cut": "was cut off at its length limit before it called a tool: lower its `effort`, or give it a smaller goal",
    "paused": "had its turn paused by its provider: resume the Task later, or give it another model",
}


class Reply(ReplyStep):
    def as_message(self) -> Message:
        # Providers refuse an empty turn.
        text = self.text if self.calls or self.text.strip() else render_macro(NOTES, "nothing")
        reasoning = [Reasoning(self.turn, self.usage.completion_tokens)] if self.turn else []
        return Message("assistant", (*reasoning, Text(text), *self.calls), self.author)

    def complaint(self, model: Model) -> str:
        """Describe the reply's flaw, with advice for the person who must fix the model."""
        return f"The model {model.name} {_COMPLAINTS[self.flaw]}."


def read_call(call_id: str, name: str, arguments: str, *, cut: bool) -> Call:
    """Parse one tool call. `cut` means that the reply reached its length limit during this call."""
    name = name.strip()
    if not _LEGAL_NAME.fullmatch(name):
        # Providers refuse a history with such a name. Repairing it could run a tool that was not asked for.
        name = ("invalid_" + re.sub(r"[^A-Za-z0-9_-]", "_", name or "name"))[:64]
    if cut:
        # Even arguments that parse may be only a part, as some servers close the open brackets.
        return Call(call_id, name, {}, render_macro(NOTES, "too_long"))
    if not (text := arguments.strip()):
        return Call(call_id, name, {})
    try:
        value, end = _DECODER.raw_decode(text)
        value = clean(value)
    except (ValueError, RecursionError):
        flaw = "invalid_json"
    else:
        if end == len(text) and isinstance(value, dict):
            return Call(call_id, name, value)
        flaw = "joined" if end < len(text) else "not_an_object"
    return Call(call_id, name, {}, render_macro(NOTES, flaw))


def flaw_of_text(text: str, tools: list[str], *, cut: bool) -> str:
    """Return the flaw of a reply with no calls, or "" if it is a valid answer. `tools` are those it could call."""
    if cut:
        return "cut"
    if not (said := _THOUGHT.sub("", text).strip()):
        return "empty"
    if not tools:
        return ""  # A summary may quote calls.
    name = "|".join(map(re.escape, tools))
    as_json = rf'"(?:name|tool)"\s*:\s*"(?:{name})"|\A(?:```\w*\s*)?\[?\s*{{\s*"name"[^,]*,\s*"arguments"'
    as_code = rf"(?m)^\s*\[?(?:{name})\(\s*\w+\s*=.*\)\]?\s*$"
    unquoted = _QUOTED.sub("", said)
    return "markup" if _MARKUP.search(unquoted) or re.search(as_json, unquoted) or re.search(as_code, said) else ""


def _number(text: str) -> float:
    """Parse a number so that it survives jsonb, which has no NaN and rewrites 1e22 and -0.0."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(text)
    return int(number) if number.is_integer() else number


# Not strict, as a raw line break inside a string is a common slip with only one meaning.
_DECODER = json.JSONDecoder(strict=False, parse_float=_number, parse_constant=_number)
