"""Tool calls from a model that has no good tool calling: a JSON Schema allows nothing but a call as the reply."""

import json
import re
from dataclasses import replace
from typing import Any

from tasks.texts import render_macro
from workers.llm.replies import Call, read_call

TEXTS = "prompts/constrained.j2"
# A small model does better with few choices, so a caller that offers all of these is offered nothing else.
FILE_TOOLS = ("read_file", "write_file", "finish")
PLAN = "plan"  # An extra key of write_file, kept as the reply's words.
MAX_TOKENS = 1500  # Small models fall into repeating themselves.

_TOOL = re.compile(r'"tool"\s*:\s*"([^"]*)"')
_FILE_NAME = re.compile(r"(?<![\w./-])\w[\w./-]*\.[A-Za-z]\w*")
_TEST_FILE = re.compile(r"(^|[/_.])(tests?|spec|conftest)[/_.]")
_RELATIVE_PATH = "^[A-Za-z0-9_][A-Za-z0-9_./-]*$"

Message = dict[str, Any]


def request(messages: list[Message], tools: list[dict[str, Any]]) -> dict[str, Any]:
    """The body of a request that says what the native one would."""
    functions = {tool["function"]["name"]: tool["function"] for tool in tools}
    turns = [turn for message in messages for turn in _plain(message)]
    body: dict[str, Any] = {"temperature": 0.2, "max_tokens": MAX_TOKENS}
    if not functions:
        return {**body, "messages": _alternating(turns)}
    if all(name in functions for name in FILE_TOOLS):
        offered = _file_tools(functions, messages)
        if any(
            call["function"]["name"] == "finish" for message in messages for call in message.get("tool_calls") or ()
        ):
            body["temperature"] = 0.7  # The likeliest answer has failed, and would come again.
        turns = [*_worked_example(), *(turn for turn in turns if turn["role"] != "system")]
    else:
        offered = list(functions.values())
        listing = {"role": "system", "content": render_macro(TEXTS, "any_tools", tools=offered)}
        turns = sorted([*turns, listing], key=lambda turn: turn["role"] != "system")
    schema = {"type": "json_schema", "json_schema": {"name": "call", "schema": _schema(offered)}}
    return {**body, "messages": _alternating(turns), "response_format": schema}


def read(call_id: str, text: str, *, cut: bool) -> tuple[str, list[Call]]:
    """A reply's words and its call. There is no call if the server ignored the schema."""
    named = _TOOL.search(text)
    if not named:
        return text, []
    call = read_call(call_id, named[1], text, cut=cut)
    arguments = {name: value for name, value in call.arguments.items() if name != "tool"}
    words = str(arguments.pop(PLAN, "")) if call.name == "write_file" else ""
    return words, [replace(call, arguments=arguments)]


def _schema(functions: list[dict[str, Any]]) -> dict[str, Any]:
    choices, definitions = [], {}
    for function in functions:
        parameters = function.get("parameters", {})
        definitions.update(parameters.get("$defs", {}))  # References start from the root.
        choices.append(
            {
                "type": "object",
                "properties": {"tool": {"const": function["name"]}, **parameters.get("properties", {})},
                "required": ["tool", *parameters.get("required", [])],
                "additionalProperties": False,
            }
        )
    return {"anyOf": choices, "$defs": definitions} if definitions else {"anyOf": choices}


def _file_tools(functions: dict[str, Any], messages: list[Message]) -> list[dict[str, Any]]:
    """The choices that make sense now. A small model invents paths, rewrites tests, and repeats its last call."""
    calls = [call["function"] for message in messages for call in message.get("tool_calls") or ()]
    read = {json.loads(call["arguments"]).get("path") for call in calls[-6:] if call["name"] == "read_file"}
    told = "\n".join(message["content"] for message in messages if message["role"] == "user")
    named = list(dict.fromkeys(_FILE_NAME.findall(told)))
    asked = _FILE_NAME.findall(told.partition("\n")[0])
    unread = [path for path in named if path not in read]
    writable = [path for path in named if path in asked or (path in read and not _TEST_FILE.search(path))]

    offered = [_narrowed(functions["read_file"], path={"enum": unread})] if unread else []
    if writable or not (read and unread):
        path = {"enum": writable} if read and writable else {"type": "string", "pattern": _RELATIVE_PATH}
        offered.append(_with_plan(_narrowed(functions["write_file"], path=path)))
    # A finish that has a result was refused.
    if not (calls and calls[-1]["name"] == "finish" and messages[-1]["role"] == "tool"):
        offered.append(_narrowed(functions["finish"]))
    return offered


def _with_plan(function: dict[str, Any]) -> dict[str, Any]:
    """Make the model say what it will change first. Without that, it writes the file back as it was."""
    properties = {PLAN: {"type": "string", "maxLength": 240}, **function["parameters"]["properties"]}
    return {**function, "parameters": {"properties": properties, "required": list(properties)}}


def _narrowed(function: dict[str, Any], **schemas: dict[str, Any]) -> dict[str, Any]:
    """The function with its required arguments alone, and with `schemas` in place of their own."""
    parameters = function["parameters"]
    properties = {name: schemas.get(name, parameters["properties"][name]) for name in parameters["required"]}
    return {**function, "parameters": {**parameters, "properties": properties}}


def _worked_example() -> list[Message]:
    """The system prompt and the example, whose turns the template marks with lines such as "[user]"."""
    parts = re.split(r"^\[(system|user|assistant)\]$", render_macro(TEXTS, "file_tools"), flags=re.MULTILINE)
    return [{"role": role, "content": text.strip()} for role, text in zip(parts[1::2], parts[2::2], strict=True)]


def _plain(message: Message) -> list[Message]:
    words = message.get("content") or ""
    texts = [_spell(call["function"], words) for call in message.get("tool_calls") or ()] or [words]
    return [{"role": "user" if message["role"] == "tool" else message["role"], "content": text} for text in texts]


def _spell(function: dict[str, str], words: str) -> str:
    # The history sorts arguments by name, but the schema makes the model write the path before the content.
    ordered = sorted(json.loads(function["arguments"]).items(), key=lambda argument: argument[0] != "path")
    plan = {PLAN: words} if words and function["name"] == "write_file" else {}
    return json.dumps({"tool": function["name"], **plan, **dict(ordered)}, ensure_ascii=False)


def _alternating(turns: list[Message]) -> list[Message]:
    """Join neighbours with the same role, which many chat templates refuse."""
    merged: list[Message] = []
    for turn in turns:
        if merged and merged[-1]["role"] == turn["role"]:
            merged[-1] = {**turn, "content": f"{merged[-1]['content']}\n\n{turn['content']}"}
        else:
            merged.append(turn)
    return merged
