import json
from dataclasses import asdict, replace
from decimal import Decimal

import pytest
from django.db import connection

from tests.scripted_model import DONE, call, chunk, counted, cut_off, finish, raw, raw_call, say, thinking, together
from workers.llm import Call, Message, Reply, Result, Usage, catalog


def replayed(reply):
    results = [Message.tool(Result(made.id, made.flaw or "ok")) for made in reply.calls]
    return [reply.as_message(), *results]


def test_words_and_calls_are_put_together_from_the_stream(ask):
    reply = ask(together(say("Looking."), call("read_file", path="é.py"), call("shell", command="ls")))

    assert (reply.text, reply.flaw, reply.warning) == ("Looking.", "", "")
    made = [(each.id, each.name, each.arguments) for each in reply.calls]
    assert made == [("step7_0", "read_file", {"path": "é.py"}), ("step7_1", "shell", {"command": "ls"})]
    assert asdict(reply)["calls"][1]["arguments"] == {"command": "ls"}


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (raw_call("shell", '{"command": "rm -r bu'), "cut off"),
        (cut_off(raw_call("shell", '{"command": "rm -r bu')), "length limit"),
        (cut_off(raw_call("shell", "")), "length limit"),
        (cut_off(raw_call("shell", '{"command": "rm -r bu"}')), "length limit"),
        (raw_call("shell", '{"command": "a"}{"command": "b"}'), "more than one"),
        (raw_call("shell", '["ls"]'), "not a JSON object"),
        (raw_call("shell", '{"timeout": NaN}'), "not valid JSON"),
        (raw_call("shell", '{"timeout": 1e999}'), "not valid JSON"),
        (raw_call("shell", '{"a":' * 5000), "not valid JSON"),
    ],
)
def test_broken_arguments_are_withheld_and_explained_and_the_history_stays_valid(ask, answer, why):
    reply = ask(answer)

    assert reply.calls[0].arguments == {}
    assert why in reply.calls[0].flaw
    assert ask(say("Sorry."), *replayed(reply)).text == "Sorry."


def test_the_length_limit_spoils_only_the_last_call(ask):
    reply = ask(cut_off(together(raw_call("wait", ""), raw_call("shell", '{"comm'))))

    assert [bool(made.flaw) for made in reply.calls] == [False, True]


@pytest.mark.parametrize("arguments", ["", " \n", "{}"])
def test_empty_arguments_are_an_empty_object(ask, arguments):
    assert ask(raw_call("wait", arguments, id="")).calls == [Call("step7_0", "wait", {})]


@pytest.mark.parametrize("id", ["", "same"])
def test_call_ids_are_ours_whatever_the_provider_sends(ask, id):
    reply = ask(together(raw_call("wait", "{}", id=id), raw_call("wait", "{}", id=id)))

    assert [made.id for made in reply.calls] == ["step7_0", "step7_1"]


@pytest.mark.parametrize("name", ["", "read.file", "shell\0", "x" * 200, "读"])
def test_an_illegal_tool_name_becomes_one_that_can_be_replayed_and_names_no_tool(ask, name):
    reply = ask(raw_call(name, "{}"))

    assert reply.calls[0].name.startswith("invalid_")
    assert ask(say("Sorry."), *replayed(reply)).text == "Sorry."


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_calls_with_one_index_or_none_stay_apart(ask, index):
    pieces = [{**index, "id": id, "function": {"name": "shell", "arguments": {"command": id}}} for id in "ab"]

    reply = ask(raw(b"".join(chunk({"tool_calls": [piece]}) for piece in pieces) + DONE))

    assert [made.arguments for made in reply.calls] == [{"command": "a"}, {"command": "b"}]


def test_a_server_that_does_not_stream_is_understood(ask):
    body = {"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]}

    assert ask(raw(b"\n\n" + json.dumps(body, indent=2).encode(), "application/json")).text == "Hello."


@pytest.mark.parametrize(
    ("answer", "flaw"),
    [
        (say(""), "empty"),
        (thinking(say(" \n"), "Hmm."), "empty"),
        (say("<think>Done, I suppose.</think>"), "empty"),
        (say('I will look.\n```json\n{"name": "shell", "arguments": {}}\n```'), "markup"),
        (say('{"type": "function", "name": "shell", "parameters": {}}'), "markup"),
        (say('[shell(command="ls")]'), "markup"),
        (cut_off(say("I have fixed the")), "cut"),
        (replace(say("I will."), finish_reason="function_call_filter: MALFORMED_FUNCTION_CALL"), "markup"),
        (replace(say("I will."), finish_reason="content_filter: PROHIBITED_CONTENT"), "refused"),
        (say('I will look.\n<tool_call>\n{"name": "shell"}\n</tool_call>'), "markup"),
        (say("<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>shell"), "markup"),
        (say('<｜DSML｜function_calls>\n<｜DSML｜invoke name="shell">'), "markup"),
        (say("<function=shell><parameter=command>ls</parameter></function>"), "markup"),
        (say('[TOOL_CALLS] [{"name": "shell"}]'), "markup"),
        (say('```json\n{"name": "shell", "arguments": {"command": "ls"}}\n```'), "markup"),
        (say("The parser now accepts `<tool_call>` tags."), ""),
        (say("It printed <function main at 0x7f>."), ""),
        (say('{"name": "shop", "version": "1.0"}'), ""),
    ],
)
def test_words_that_are_no_answer_are_marked_and_can_be_replayed(ask, answer, flaw):
    reply = ask(answer)

    assert reply.flaw == flaw
    assert ask(say("Sorry."), *replayed(reply), Message.user("Again.")).text == "Sorry."


def test_reasoning_is_kept_apart_from_the_words_and_sent_back(ask):
    reply = ask(thinking(call("shell", command="ls"), "First look around."))
    ask(finish(), *replayed(reply))

    assert reply.text == ""
    sent = ask.requests[0].messages[2]
    assert (sent["reasoning_content"], sent["content"]) == ("First look around.", "")


def test_nul_and_half_surrogates_from_the_provider_are_cleaned(ask):
    reply = ask(thinking(together(say("a\0b"), call("shell", command="c\ud83d\0")), "d\udc00"))

    assert (reply.text, reply.reasoning) == ("a\ufffdb", "d\ufffd")
    assert reply.calls[0].arguments == {"command": "c\ufffd\ufffd"}


def test_a_character_split_between_chunks_is_whole_again(ask):
    assert ask(raw(chunk({"content": "\ud83d"}) + chunk({"content": "\ude00"}) + DONE)).text == "😀"


def test_half_a_surrogate_in_the_history_is_cleaned_in_the_request_alone(ask):
    later = [Reply("Hm.").as_message(), Message.user("a\ud83d")]

    ask(finish(), *later)

    assert ask.requests[0].last == "a\ufffd"
    assert later[1].text == "a\ud83d"


@pytest.mark.django_db
def test_the_history_has_the_same_bytes_after_a_stay_in_jsonb(ask):
    (made,) = ask(raw_call("plan", '{"zz": [{"long": 1e22, "b": -0.0}], "a": 1e-7, "mmm": "é"}')).calls
    with connection.cursor() as cursor:
        cursor.execute("SELECT %s::jsonb::text", [json.dumps(asdict(made))])
        stored = Call(**json.loads(cursor.fetchone()[0]))

    assert stored.json == made.json


@pytest.mark.parametrize(
    "cached", [{"prompt_cache_hit_tokens": 800}, {"prompt_tokens_details": {"cached_tokens": 800}}]
)
def test_cached_tokens_are_charged_at_their_own_price(ask, cached):
    answer = counted(finish(), prompt_tokens=1000, completion_tokens=50, **cached)

    reply = ask(answer, price=catalog.own_price(2, 10, cached=0.5))

    assert reply.usage == Usage(1000, 50, 800, 0, Decimal("0.0013"))


def test_an_unknown_price_is_not_zero(ask):
    assert ask(finish()).usage.cost is None


def test_tokens_are_estimated_when_the_server_counts_none(ask):
    usage = ask(counted(say("word " * 80)), Message.user("word " * 8000)).usage

    assert 10_000 <= usage.prompt_tokens < 11_000
    assert usage.completion_tokens == 100


def test_a_server_that_reads_far_less_than_was_sent_earns_a_warning(ask):
    long = Message.user("word " * 10_000)

    assert "SUPERAGENT_CONTEXT_TOKENS" in ask(counted(finish(), prompt_tokens=4096), long).warning
    assert ask(counted(finish(), prompt_tokens=10_000), long).warning == ""
