import json

import pytest

from tests.scripted_model import cut_off, say
from workers.llm import Call, Message, Reply, Result, ToolSchema

FINISH = say('{"tool": "finish", "summary": "Done."}')
FILES = Message.user("Files: src/a.py, test_a.py\nCheck: python3.11 -m pytest")
ROUTE = ToolSchema(
    "route",
    "Decide about events.",
    {
        "properties": {"decisions": {"type": "array", "items": {"$ref": "#/$defs/Decision"}}},
        "required": ["decisions"],
        "$defs": {"Decision": {"type": "object"}},
    },
)


def schema(request):
    return request.body["response_format"]["json_schema"]["schema"]


def offered(request):
    return {
        choice["properties"]["tool"]["const"]: list(choice["properties"])[1:] for choice in schema(request)["anyOf"]
    }


def step(tool, result, **arguments):
    made = Call("earlier", tool, arguments)
    return [Reply(calls=[made]).as_message(), Message.tool(Result(made.id, result))]


def test_a_constrained_reply_is_the_same_call_as_a_native_one(ask):
    reply = ask(say('{"tool": "write_file", "path": "a.py", "content": "x = 1\\n"}'), constrained=True)

    assert (reply.text, reply.flaw) == ("", "")
    assert reply.calls == [Call("step7_0", "write_file", {"path": "a.py", "content": "x = 1\n"})]


def test_a_worker_gets_a_short_prompt_and_few_tools(ask):
    ask(FINISH, FILES, constrained=True)

    (request,) = ask.requests
    assert offered(request) == {"read_file": ["path"], "write_file": ["plan", "path", "content"], "finish": ["summary"]}
    assert request.tools == []
    assert "The long prompt." not in request.heard
    assert request.tokens < 800


def test_the_worked_example_obeys_the_schema(ask):
    ask(FINISH, FILES, constrained=True)

    (request,) = ask.requests
    examples = [json.loads(message["content"]) for message in request.messages if message["role"] == "assistant"]
    assert examples
    assert all(list(example)[1:] == offered(request)[example["tool"]] for example in examples)


def test_only_files_that_were_named_and_not_just_read_can_be_read(ask):
    first = step("read_file", "import os.path", path="test_a.py")

    ask(FINISH, FILES, *first, constrained=True)
    assert schema(ask.requests[0])["anyOf"][0]["properties"]["path"] == {"enum": ["src/a.py"]}

    ask(FINISH, FILES, *first, *step("read_file", "x = 1", path="src/a.py"), constrained=True)
    assert "read_file" not in offered(ask.requests[0])


def test_the_plan_of_a_write_is_kept_as_words_and_replayed(ask):
    written = '{"tool": "write_file", "plan": "Add x.", "path": "a.py", "content": "x"}'
    reply = ask(say(written), constrained=True)
    ask(FINISH, reply.as_message(), Message.tool(Result("step7_0", "ok")), constrained=True)

    assert (reply.text, reply.calls[0].arguments) == ("Add x.", {"path": "a.py", "content": "x"})
    assert ask.requests[0].messages[-2]["content"] == written


def test_a_test_that_was_read_is_not_offered_for_rewriting(ask):
    first = step("read_file", "assert x", path="test_a.py")

    ask(FINISH, FILES, *first, constrained=True)
    assert "write_file" not in offered(ask.requests[0])

    ask(FINISH, FILES, *first, *step("read_file", "x = 0", path="src/a.py"), constrained=True)
    assert schema(ask.requests[0])["anyOf"][0]["properties"]["path"] == {"enum": ["src/a.py"]}


def test_a_refused_finish_is_not_offered_again_at_once(ask):
    refused = step("finish", "This check failed.", summary="Done.")

    ask(FINISH, *refused, constrained=True)
    assert "finish" not in offered(ask.requests[0])

    ask(FINISH, *refused, *step("write_file", "Wrote a.py.", path="a.py", content=""), constrained=True)
    assert "finish" in offered(ask.requests[0])


def test_calls_and_results_are_replayed_as_alternating_plain_turns(ask):
    history = [*step("write_file", "Wrote a.py.", path="a.py", content="x"), Message.user("Hurry.")]

    ask(FINISH, *history, constrained=True)

    assert ask.requests[0].messages[-2:] == [
        {"role": "assistant", "content": '{"tool": "write_file", "path": "a.py", "content": "x"}'},
        {"role": "user", "content": "Wrote a.py.\n\nHurry."},
    ]


def test_a_caller_with_other_tools_keeps_its_prompt_and_its_tools(ask):
    reply = ask(say('{"tool": "route", "decisions": [{}]}'), tools=[ROUTE], constrained=True)

    (request,) = ask.requests
    assert reply.calls == [Call("step7_0", "route", {"decisions": [{}]})]
    assert [message["role"] for message in request.messages] == ["system", "user"]
    assert "The long prompt." in request.heard and "route: Decide about events." in request.heard
    assert "Decision" in schema(request)["$defs"]


def test_a_request_with_no_tools_is_answered_in_words(ask):
    reply = ask(say("A summary."), *step("read_file", "x = 1", path="a.py"), tools=[], constrained=True)

    assert (reply.text, reply.calls) == ("A summary.", [])
    assert "response_format" not in ask.requests[0].body


def test_a_call_that_is_cut_off_does_not_run(ask):
    (made,) = ask(cut_off(say('{"tool": "write_file", "path": "a.py", "content": "x =')), constrained=True).calls

    assert (made.name, made.arguments) == ("write_file", {})
    assert "length limit" in made.flaw


@pytest.mark.parametrize(("text", "flaw"), [("", "empty"), ("I fixed it.", "markup"), ('{"done": true}', "markup")])
def test_a_reply_that_ignores_the_schema_is_never_an_answer(ask, text, flaw):
    assert ask(say(text), constrained=True).flaw == flaw
