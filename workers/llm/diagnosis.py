"""Test a model as a Worker uses it: it calls a tool, gets the result, and answers."""

import json
import secrets
from dataclasses import replace

from pydantic import create_model

from tasks.model_apis import Api
from tasks.steps import parse
from tasks.text.templates import render_macro
from workers.llm.client import complete
from workers.llm.errors import ModelRefused
from workers.llm.messages import NOTES, Message, Request, Result, ToolSchema
from workers.llm.model import Model
from workers.llm.replies import Reply
from workers.llm.schemas import function_schema

CALL_SECONDS = 90  # The local model takes half a minute to load.
_TOOLS = {"read_file": ["path"], "write_file": ["path", "content"], "finish": ["summary"]}


def check(model: Model) -> tuple[str, str]:
    """Return a summary of what worked, and a warning or "". Raise ModelError if the model is unusable."""
    model = replace(model, total_seconds=min(model.total_seconds, CALL_SECONDS))
    goal = Message.user(render_macro(NOTES, "trial_goal"))
    request = Request(render_macro(NOTES, "trial_prompt"), [goal], _tools(), "call_trial_1", cache_key="trial")
    first = _usable(model, complete(model, request))
    if not first.calls:
        raise ModelRefused(
            f"{model.name} at {model.address} answered in words where it had to call a tool: choose a model that calls "
            "tools, check the server's tool parser, or set SUPERAGENT_TOOL_CALLING=constrained."
        )
    # Pass the reply through JSON, as a stored Step is after a restart.
    stored = Reply(**vars(parse(first.KIND, json.loads(json.dumps(first.stored(), default=str)))))
    number = str(100_000 + secrets.randbelow(900_000))
    results = [Message.tool(Result(call.id, number)) for call in stored.calls]
    request = replace(request, messages=[goal, stored.as_message(), *results], call_prefix="call_trial_2")
    second = _usable(model, complete(model, request))
    repeated = number in second.text or any(number in call.json for call in second.calls)
    read = "read its result" if repeated else "answered"
    doubt = "" if repeated else "Its answer did not contain the tool's result: check that its server passes results on."
    price = "" if model.price else ", and its price is unknown"
    return (
        f"{model.name} called a tool and {read}, over the {Api(model.api).label} API; "
        f"its window is {model.context_tokens:,} tokens{price}."
    ), doubt


def _usable(model: Model, reply: Reply) -> Reply:
    if reply.flaw == "refused":
        raise ModelRefused(reply.warning)
    if reply.flaw or any(call.flaw for call in reply.calls):
        raise ModelRefused(reply.complaint(model))
    return reply


def _tools() -> list[ToolSchema]:
    return [
        function_schema(name, render_macro(NOTES, f"trial_{name}"), create_model(name, **dict.fromkeys(arguments, str)))  # type: ignore[call-overload]
        for name, arguments in _TOOLS.items()
    ]
