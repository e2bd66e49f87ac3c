"""Constrained tool calling, for models that are bad at native calls: a JSON Schema forces the reply to be a call."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from tasks.text.templates import render_macro
from workers.llm.messages import Call, Json, Message, Request, Text, ToolSchema
from workers.llm.replies import read_call

TEXTS = "prompts/constrained.j2"
# A small model does better with few choices, so if a request has all of these tools, it gets only these.
FILE_TOOLS = ("read_file", "write_file", "finish")
PLAN = "plan"  # An extra argument of write_file, which becomes the reply's text.
MAX_TOKENS = 1500  # Small models tend to repeat themselves.

_TOOL = re.compile(r'"tool"\s*:\s*"([^"]*)"')
_FILE_NAME = re.compile(r"(?<![\w./-])\w[\w./-]*\.[A-Za-z]\w*")
_TEST_FILE = re.compile(r"(^|[/_.])(tests?|spec|conftest)[/_.]")
_RELATIVE_PATH = "^[A-Za-z0-9_][A-Za-z0-9_./-]*$"

Turn = tuple[str, str]  # A role and its text.


def constrain(request: Request) -> Request:
    """Rewrite a request to use a response schema instead of native tools."""
    tools = {tool.name: tool for tool in request.tools}
    system, turns, temperature = request.system, [turn for m in request.messages for turn in _text_turns(m)], 0.2
    offered = list(request.tools)
    if all(name in tools for name in FILE_TOOLS):
        offered = _file_tools(tools, request.messages)
        if any(call.name == "finish" for message in request.messages for call in message.calls):
            temperature = 0.7  # The likeliest answer has failed, and a low temperature would repeat it.
        (_, system), *example = _worked_example()
        turns = [*example, *turns]
    elif tools:
        system = f"{system}\n\n{render_macro(TEXTS, 'any_tools', tools=offered)}".strip()
    return replace(
        request,
        system=system,
        messages=_alternating(turns),
        tools=(),
        schema=_schema(offered) if tools else None,
        temperature=temperature,
        max_tokens=min(request.max_tokens or MAX_TOKENS, MAX_TOKENS),
    )


def read(call_id: str, text: str, *, cut: bool) -> tuple[str, list[Call]]:
    """Parse a reply into its text and its call. There is no call if the server ignored the schema."""
    named = _TOOL.search(text)
    if not named:
        return text, []
    call = read_call(call_id, named[1], text, cut=cut)
    arguments = {name: value for name, value in call.arguments.items() if name != "tool"}
    words = str(arguments.pop(PLAN, "")) if call.name == "write_file" else ""
    return words, [replace(call, arguments=arguments)]


def _schema(tools: list[ToolSchema]) -> Json:
    choices, definitions = [], {}
    for tool in tools:
        definitions.update(tool.parameters.get("$defs", {}))  # References start from the root.
        choices.append(
            {
                "type": "object",
                "properties": {"tool": {"const": tool.name}, **tool.parameters.get("properties", {})},
                "required": ["tool", *tool.parameters.get("required", [])],
                "additionalProperties": False,
            }
        )
    return {"anyOf": choices, "$defs": definitions} if definitions else {"anyOf": choices}


def _file_tools(tools: dict[str, ToolSchema], messages: Sequence[Message]) -> list[ToolSchema]:
    """Return only the choices that make sense now. A small model invents paths, rewrites tests and repeats calls."""
    calls = [call for message in messages for call in message.calls]
    read = [call.arguments.get("path") for call in calls[-6:] if call.name == "read_file"]
    user_text = "\n".join(message.text for message in messages if message.role == "user")
    named = list(dict.fromkeys(_FILE_NAME.findall(user_text)))
    asked = _FILE_NAME.findall(user_text.partition("\n")[0])
    unread = [path for path in named if path not in read]
    writable = [path for path in named if path in asked or (path in read and not _TEST_FILE.search(path))]

    offered = [_narrowed(tools["read_file"], path={"enum": unread})] if unread else []
    if writable or not (read and unread):
        path: Json = {"enum": writable} if read and writable else {"type": "string", "pattern": _RELATIVE_PATH}
        offered.append(_with_plan(_narrowed(tools["write_file"], path=path)))
    # A finish that has a result was refused.
    if not (calls and calls[-1].name == "finish" and messages[-1].role == "tool"):
        offered.append(_narrowed(tools["finish"]))
    return offered


def _with_plan(tool: ToolSchema) -> ToolSchema:
    """Make the model say what it will change first. Without that, it writes the file back as it was."""
    properties = {PLAN: {"type": "string", "maxLength": 240}, **tool.parameters["properties"]}
    return replace(tool, parameters={"properties": properties, "required": list(properties)})


def _narrowed(tool: ToolSchema, **schemas: Json) -> ToolSchema:
    """Keep only the tool's required arguments, and replace their schemas by those in `schemas`."""
    properties = {name: schemas.get(name, tool.parameters["properties"][name]) for name in tool.parameters["required"]}
    return replace(tool, parameters={**tool.parameters, "properties": properties})


def _worked_example() -> list[Turn]:
    """Return the system prompt and the example. The template marks their turns with lines such as "[user]"."""
    parts = re.split(r"^\[(system|user|assistant)\]$", render_macro(TEXTS, "file_tools"), flags=re.MULTILINE)
    return [(role, text.strip()) for role, text in zip(parts[1::2], parts[2::2], strict=True)]


def _text_turns(message: Message) -> list[Turn]:
    texts = [_call_as_json(call, message.text) for call in message.calls] or [message.without_images("cannot_see").text]
    return [("assistant" if message.role == "assistant" else "user", text) for text in texts]


def _call_as_json(call: Call, words: str) -> str:
    # jsonb reorders arguments, but the schema makes the model write the path before the content.
    ordered = sorted(call.arguments.items(), key=lambda argument: (argument[0] != "path", argument[0]))
    plan = {PLAN: words} if words and call.name == "write_file" else {}
    return json.dumps({"tool": call.name, **plan, **dict(ordered)}, ensure_ascii=False)


def _alternating(turns: list[Turn]) -> list[Message]:
    """Join consecutive turns of the same role, which many chat templates refuse."""
    return [
        Message("user" if role == "user" else "assistant", (Text("\n\n".join(text for _, text in same)),))
        for role, same in groupby(turns, key=lambda turn: turn[0])
    ]
