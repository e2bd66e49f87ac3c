import os
from dataclasses import replace

import pytest

from tests.scripted_model import ScriptedModel
from workers.llm import complete, configured


@pytest.fixture(autouse=True)
def no_model_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "DEEPSEEK_", "SUPERAGENT_")):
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
        return {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": parameters}}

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
        messages = [{"role": "system", "content": "The long prompt."}, {"role": "user", "content": goal}, *later]
        return complete(replace(configured("worker"), **changes), messages, tools, call_prefix="step7", alive=alive)

    return ask
