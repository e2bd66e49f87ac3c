import os
from dataclasses import replace

import pytest

from tests.scripted_model import ScriptedModel
from workers.llm import Message, Request, ToolSchema, complete, configured


@pytest.fixture(autouse=True)
def no_model_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "DEEPSEEK_", "GEMINI_", "OPENROUTER_", "SUPERAGENT_")):
            monkeypatch.delenv(name)


@pytest.fixture
def server(monkeypatch, no_model_variables):
    server = ScriptedModel()
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    yield server
    server.close()


@pytest.fixture
def tools():
    def tool(name, *required, **optional):
        properties = {name: {"type": "string"} for name in required} | optional
        parameters = {"type": "object", "properties": properties, "required": list(required)}
        return ToolSchema(name, "A tool.", parameters)

    return [
        tool("shell", "command"),
        tool("read_file", "path", limit={"type": "integer"}),
        tool("write_file", "path", "content"),
        tool("finish", "summary"),
    ]


@pytest.fixture
def ask(server, tools):
    """Make one call that `script` answers, with `changes` to the Model. `ask.requests` is what the server got."""

    def ask(script, *later, tools=tools, alive=lambda: None, **changes):
        goal = server.goal(script)
        ask.requests = server.requests[goal]
        request = Request("The long prompt.", [Message.user(goal), *later], tools, f"step{7 + len(later)}")
        return complete(replace(configured("worker"), **changes), request, alive)

    return ask
