import socket
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from tests.scripted_model import (
    DONE,
    chunk,
    dropped,
    event,
    finish,
    heartbeats,
    in_turn,
    raw,
    refuse,
    say,
    silence,
    trickle,
)
from workers.llm import ContextOverflow, ModelBusy, ModelRefused, ModelUnreachable, check, configured


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize("fault", [silence(), silence(after=chunk({"content": "So"})), heartbeats()])
def test_silence_ends_the_call_and_a_heartbeat_is_not_progress(ask, fault):
    with pytest.raises(ModelBusy, match=r"silent for 0\.3 s.*SUPERAGENT_MODEL_DEADLINES"):
        ask(fault, idle_seconds=0.3)


def test_a_reply_that_trickles_for_ever_meets_the_total_deadline(ask):
    with pytest.raises(ModelBusy, match="did not finish its reply in 3 s"):
        ask(trickle(), idle_seconds=2, total_seconds=3)


def test_a_stream_that_stays_open_after_its_end_is_not_waited_for(ask):
    assert ask(silence(after=chunk({"content": "Hello."}) + DONE)).text == "Hello."


def test_the_caller_can_abort_a_reply_as_it_arrives(ask):
    def alive():
        raise LookupError("the lease is lost")

    with pytest.raises(LookupError, match="lease"):
        ask(trickle(), alive=alive)
    assert len(ask.requests) == 1


@pytest.mark.parametrize(
    "fault",
    [
        refuse(429),
        refuse(503),
        raw(b"<html>Bad gateway</html>", "text/html", 502),
        dropped(),
        raw(chunk({"content": "All is"}, "aborted") + DONE),
        raw(b"data: {broken\n\n"),
        raw(b"data: [1]\n\n"),
        raw(event({"choices": [], "usage": {"prompt_tokens": "many"}}) + DONE),
        raw(chunk({"content": 5}) + DONE),
        raw(event({"error": {"message": "overloaded"}})),
    ],
)
def test_a_passing_failure_is_retried_in_place(ask, fault):
    assert ask(in_turn(fault, say("Hello."))).text == "Hello."


def test_a_short_retry_after_is_waited_out(ask):
    ask(in_turn(refuse(429, retry_after=1)))

    first, second = ask.requests
    assert second.arrived - first.arrived >= 1


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_retry_after_is_handed_to_the_caller(ask, as_date):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=600), usegmt=True)

    with pytest.raises(ModelBusy) as raised:
        ask(refuse(429, retry_after=date if as_date else 600))

    assert raised.value.retry_after == pytest.approx(600, abs=60)
    assert len(ask.requests) == 1


def test_a_lasting_failure_is_handed_to_the_caller(ask):
    with pytest.raises(ModelBusy, match="500: it broke") as raised:
        ask(refuse(500, "it\nbroke.", retry_after="soon"))

    assert raised.value.retry_after is None
    assert len(ask.requests) <= 3


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        (refuse(401), ModelRefused, "OPENAI_API_KEY"),
        (refuse(402, "Insufficient Balance"), ModelRefused, "no credit"),
        (refuse(429, "You exceeded your current quota", "insufficient_quota"), ModelRefused, "no credit"),
        (refuse(403, "Region not supported"), ModelRefused, "Region not supported"),
        (refuse(400, "Model Not Exist"), ModelRefused, "no model named"),
        (refuse(400, "gemma does not support tools"), ModelRefused, "SUPERAGENT_TOOL_CALLING"),
        (refuse(404, "No endpoints found that support tool use"), ModelRefused, "cannot call tools"),
        (refuse(400, "Function tools are not supported here. Please use /v1/responses"), ModelRefused, "`api` to resp"),
        (raw(b'[{"error": {"message": "API key not valid"}}]', "application/json", 400), ModelRefused, "the API key"),
        (raw(event({"error": {"message": "No", "code": "invalid_prompt"}})), ModelRefused, "refused the request"),
        (refuse(400, "The input token count (9) exceeds the maximum number"), ContextOverflow, "too long"),
        (refuse(422, "bad field"), ModelRefused, "bad field"),
        (refuse(404, "page not found"), ModelRefused, "/v1"),
        (raw(b"<html>Welcome</html>", "text/html"), ModelRefused, "web page"),
        (refuse(400, "Too long", "context_length_exceeded"), ContextOverflow, "SUPERAGENT_CONTEXT_TOKENS"),
        (refuse(400, "This model's maximum context length is 8 tokens"), ContextOverflow, "8 tokens"),
        (refuse(429, "Request too large for gpt on tokens per min"), ContextOverflow, "too long"),
        (refuse(413), ContextOverflow, "too long"),
    ],
)
def test_what_waiting_cannot_mend_stops_at_once_with_its_cause(ask, fault, error, words):
    with pytest.raises(error, match=words):
        ask(fault)
    assert len(ask.requests) == 1


def test_no_error_holds_the_key_even_when_the_server_quotes_it(ask, server):
    wrong_key = f"{server.key}-wrong"
    with pytest.raises(ModelRefused, match="refused the API key") as wrong:
        ask(finish(), api_key=wrong_key)
    with pytest.raises(ModelRefused) as quoted:
        ask(refuse(400, f"{server.key} is odd"))

    assert server.key not in "".join(traceback.format_exception(wrong.value) + traceback.format_exception(quoted.value))


def test_a_server_that_is_not_there_is_named_without_its_password(ask, closed_port):
    with pytest.raises(ModelUnreachable, match=f"at http://127.0.0.1:{closed_port}/v1"):
        ask(finish(), base_url=f"http://me:secret@127.0.0.1:{closed_port}/v1")


def test_a_proxy_is_not_used_for_loopback(ask, monkeypatch, closed_port):
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{closed_port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)

    assert ask(say("Hello.")).text == "Hello."


def test_a_server_that_needs_no_key_gets_by_without_one(ask, server):
    server.key = ""

    assert ask(say("Hello."), api_key="").text == "Hello."


def test_check_makes_a_real_call_and_lists_the_models_for_an_unknown_name(server):
    check(configured("worker"))
    assert len(server.requests[""]) == 2

    with pytest.raises(ModelRefused, match=r"no model named skripted.*\(scripted\)"):
        check(configured("worker", "skripted"))


def test_hundreds_of_calls_are_open_at_once(ask):
    all_arrived = threading.Barrier(300, timeout=120)

    def one(number):
        def script(request):
            all_arrived.wait()
            return say(str(number))

        return ask(script).text

    with ThreadPoolExecutor(300) as pool:
        assert list(pool.map(one, range(300))) == [str(number) for number in range(300)]


def test_no_sdk_is_loaded_until_a_call_needs_it():
    code = "import sys, workers.llm; print(bool({'openai', 'anthropic', 'genai_prices'} & {*sys.modules}))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
