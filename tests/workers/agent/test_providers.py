"""Whole Tasks on each provider's API."""

import io
import json
from dataclasses import replace
from decimal import Decimal

import pytest
from django.db import transaction
from django.utils import timezone
from PIL import Image

from superagent import model_checks
from tasks.actions.execution import artifacts
from tasks.actions.tasks import inbox, pausing, rollback
from tasks.actions.tasks.transitions import lock
from tasks.models import Event, Step
from tests.channels import apply
from tests.record import person
from tests.scripted_model import (
    DONE,
    call,
    chunk,
    cut_off,
    finish,
    in_turn,
    raw,
    raw_call,
    refuse,
    say,
    thinking,
    together,
)
from tests.stand_ins.providers import PROVIDERS, READ, THOUGHT, WRITTEN, Anthropic, DeepSeek, OpenRouter, Responses
from tests.workers.tools.test_mcp import unruly

each_provider = pytest.mark.parametrize("kind", PROVIDERS)
each_api = pytest.mark.parametrize("kind", [DeepSeek, Responses, Anthropic])


@pytest.fixture
def serve(bench):
    """Start a provider, and make its model that of the default Role, or with `role=None` of none."""
    started = []

    def serve(kind, name="scripted-x", role="coder", **settings):
        started.append(server := kind())
        server._scripts = bench.model._scripts
        apply(models=[server.entry(name, **settings)], roles=[{"name": role, "model": name}] if role else [])
        return server

    yield serve
    for server in started:
        server.close()
    assert not [flaw for server in started for flaw in server.flaws]


def report(n=0, characters=0):
    return call("report", text=f"finding {n}: " + f"{n} " * (characters // 3))


def woken(bench, task):
    """A new Worker, which has only the stored Steps."""
    inbox.say(task.id, "Go on.", actor=person())
    return bench.work(task)


@each_provider
def test_reasoning_and_call_ids_come_back_as_they_were_also_after_a_restart(bench, serve, kind):
    server = serve(kind)
    first = together(say("Looking."), raw_call("report", '{"text": "a"}', id="theirs_1"), report(1))
    task = bench.work(bench.task(in_turn(first, raw_call("report", '{"text": "b'), call("wait"))))
    assert woken(bench, task).status == "succeeded"

    *_, before, after = server.requests[task.goal]
    assert all(signature in json.dumps(after.sent) for signature in server.signatures[:3])
    assert after.messages[2]["tool_calls"][0]["id"] == "theirs_1" and not server.refusals
    assert after.messages[:5] == before.messages[:5] or kind is Anthropic  # Its cache marks move.
    if kind is DeepSeek:
        assert after.messages[2]["reasoning_content"] == THOUGHT + server.signatures[0]


def test_empty_reasoning_content_is_sent_back(bench):
    made = {"index": 0, "id": "a", "function": {"name": "report", "arguments": '{"text": "x"}'}}
    task = bench.task(in_turn(raw(chunk({"reasoning_content": "", "tool_calls": [made]}) + DONE)))
    bench.work()
    assert bench.calls(task)[1].messages[2]["reasoning_content"] == ""


@each_provider
def test_a_provider_that_repeats_its_call_ids_gets_a_valid_history(bench, serve, kind):
    serve(kind)
    same = raw_call("report", '{"text": "a"}', id="same")
    assert bench.work(bench.task(in_turn(together(same, same), same))).status == "succeeded"


@each_provider
def test_a_fold_leaves_a_history_that_the_provider_accepts(bench, serve, kind):
    server = serve(kind, context_tokens=12_000)
    task = bench.work(bench.task(in_turn(*(report(n, 1500 * (n % 2)) for n in range(40)))))
    folds = task.steps.filter(kind=Step.Kind.FOLD).count()
    assert task.status == "succeeded" and folds and len(server.refusals) <= folds
    assert server.signatures[-2] in json.dumps(server.requests[task.goal][-1].sent)


@each_provider
def test_a_roll_back_leaves_a_history_that_the_provider_accepts(bench, serve, kind):
    server = serve(kind)
    task = bench.work(bench.task(in_turn(report(1), report(2), call("wait"))))
    with transaction.atomic():
        rollback.order(lock(task.id), 3, "", actor=person(), reason="Try again.")
    assert bench.work(task).status == "succeeded" and not server.refusals
    last = json.dumps(server.requests[task.goal][-1].sent)
    assert server.signatures[0] in last and server.signatures[1] not in last


def test_claude_goes_on_without_the_thinking_that_a_changed_prompt_has_voided(bench, serve):
    server = serve(Anthropic)
    task = bench.work(bench.task(in_turn(report(), call("wait"), report(1), report(2))))
    apply(roles=[{"name": "coder", "instructions": "Be brief."}])
    assert woken(bench, task).status == "succeeded" and len(server.refusals) == 1
    last = json.dumps(server.requests[task.goal][-1].sent)
    assert [signature in last for signature in server.signatures[:4]] == [False, False, True, True]


@pytest.mark.parametrize(("first", "second"), list(zip(PROVIDERS, [*PROVIDERS[1:], PROVIDERS[0]], strict=True)))
def test_a_fallback_gets_a_valid_history_and_none_of_the_other_models_reasoning(bench, serve, first, second):
    spare = serve(second, "scripted-spare", role=None)
    main = serve(first, fallback=["scripted-spare"])
    task = bench.work(bench.task(in_turn(report(1), refuse(503), report(2), report(3))))
    assert task.status == "succeeded"
    assert (len(main.signatures), len(spare.signatures)) == (3, 1)
    assert all(signature in json.dumps(main.requests[task.goal][-1].sent) for signature in main.signatures[:2])


@pytest.mark.parametrize("said", [{"context_tokens": 12_000}, {}], ids=["known", "learnt"])
def test_a_smaller_fallback_shrinks_the_window_only_while_it_answers(bench, serve, said):
    spare = serve(DeepSeek, "scripted-spare", role=None, **said)
    main = serve(DeepSeek, fallback=["scripted-spare"], context_tokens=200_000)
    spare.window, replies = 12_000, in_turn(*(report(n, 3000) for n in range(45)))

    def script(request):
        is_down = len(main.signatures) == 15 and not spare.requests[task.goal]
        return refuse(402) if is_down and request.body["model"] == "scripted-x" else replies(request)

    task = bench.task(script)
    assert bench.work(task).status == "succeeded"
    assert spare.requests[task.goal] and bool(spare.requests["too long"]) == (not said)
    assert main.requests[task.goal][-1].tokens > 2 * spare.window


@pytest.mark.parametrize("kind", [OpenRouter, Responses, Anthropic])
def test_cache_reads_and_writes_are_counted_and_charged(bench, serve, kind):
    serve(kind, input=10, cached=1, cache_write=20, output=100)
    task = bench.work(bench.task(in_turn(report())))
    assert (task.prompt_tokens, task.cached_tokens, task.cache_write_tokens) == (2000, 2 * READ, 2 * WRITTEN)
    assert task.cost == 2 * Decimal(100 * 10 + READ + WRITTEN * 20 + 20 * 100) / 10**6


@pytest.mark.parametrize("kind", [OpenRouter, Anthropic])
def test_claude_has_cache_marks_on_its_prompt_and_on_the_ends_of_this_request_and_the_last(bench, serve, kind):
    server = serve(kind, "scripted/claude")
    task = bench.work(bench.task(in_turn(report(1), report(2), report(3))))
    sent = server.requests[task.goal][-1].sent
    parts = [sent["system"], *sent["messages"]] if kind is Anthropic else sent["messages"]
    assert [n for n, part in enumerate(parts) if "cache_control" in json.dumps(part)] == [0, 5, 7]


def test_each_task_has_one_cache_key_at_openai(bench, serve):
    server = serve(Responses)
    tasks = [bench.work(bench.task(in_turn(report()))) for _ in range(2)]
    keys = [{request.sent["prompt_cache_key"] for request in server.requests[task.goal]} for task in tasks]
    assert keys == [{task.id} for task in tasks]


def test_a_common_model_has_its_price_and_window_so_a_cost_quota_works(bench, serve):
    server = serve(Anthropic, "claude-sonnet-4-6")
    server.reply_to = lambda request: report()
    apply(quotas=[{"scope": "task", "cost": 0.05}])
    task = bench.work(bench.task(None))
    assert task.status == "needs_human" and "Quota" in task.reason and "unknown" not in task.reason
    assert task.cost == task.model_calls * Decimal("0.001905") and 0 < task.cost <= Decimal("0.05")


@pytest.mark.parametrize(
    ("kind", "name", "fields"),
    [
        (DeepSeek, "scripted-x", {"reasoning_effort": "high"}),
        (Responses, "scripted-x", {"reasoning": {"effort": "high"}}),
        (Anthropic, "scripted-x", {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}),
        (Anthropic, "scripted-claude-haiku-4-5", {"thinking": {"type": "enabled", "budget_tokens": 16_384}}),
    ],
)
def test_a_roles_effort_replaces_its_models(bench, serve, kind, name, fields):
    server = serve(kind, name, effort="low", context_tokens=200_000)
    apply(roles=[{"name": "coder", "effort": "High"}])
    task = bench.work(bench.task(in_turn()))
    assert fields.items() <= server.requests[task.goal][0].sent.items()


@each_api
def test_a_refusal_stops_the_task_with_its_cause_and_runs_nothing(bench, serve, kind):
    serve(kind)
    task = bench.work(bench.task(in_turn(replace(report(), finish_reason="content_filter"))))
    assert (task.status, task.progress, task.model_calls) == ("needs_human", "", 1) and "refused" in task.reason
    pausing.resume(task.id, actor=person())
    assert bench.work(task).status == "succeeded"


def test_a_paused_turn_is_sent_back_to_go_on_and_is_no_answer(bench, serve):
    server = serve(Anthropic)
    paused = replace(say("So far"), finish_reason="pause_turn")
    task = bench.work(bench.task(in_turn(paused, finish("All of it."))))
    assert task.result == "All of it." and server.requests[task.goal][1].last == "So far"
    assert "paused" in task.steps.get(number=2).data["warning"]


@each_api
def test_a_stream_that_breaks_off_runs_nothing_and_is_asked_again(bench, serve, kind):
    server = serve(kind)
    server.cut_streams = 1
    task = bench.work(bench.task(in_turn(finish("Half."), finish("Whole."))))
    assert task.status == "waiting_input" and "broke off" in task.reason
    assert woken(bench, task).result == "Whole."


@each_api
def test_a_call_that_met_the_length_limit_does_not_run(bench, serve, kind):
    server = serve(kind)
    task = bench.work(bench.task(in_turn(cut_off(finish("Half")), finish("Whole."))))
    assert task.result == "Whole." and "length limit" in server.requests[task.goal][1].last


@each_api
def test_a_wrong_key_and_a_missing_api_are_named(bench, serve, kind):
    server = serve(kind, key="a-wrong-key")
    assert "refused the API key" in bench.work(bench.task(in_turn())).reason
    apply(models=[server.entry(api="responses" if kind is not Responses else "chat")])
    assert " API at http://127.0.0.1" in bench.work(bench.task(in_turn())).reason


def png(size):
    Image.new("RGB", size, "teal").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def sizes(request):
    return [Image.open(io.BytesIO(image)).size for image in request.images]


@each_api
def test_an_mcp_tools_image_is_scaled_and_shown(bench, serve, kind):
    server = serve(kind)
    apply(tool_servers=unruly(only=["screenshot"]))
    task = bench.work(bench.task(in_turn(together(call("u__screenshot"), report()), call("wait"))))
    assert woken(bench, task).status == "succeeded"
    assert sizes(server.requests[task.goal][-1]) == [(1568, 784)]


@each_api
def test_a_screenshot_that_comes_with_a_message_is_shown_and_a_damaged_one_is_named(bench, serve, kind):
    server = serve(kind)
    task = bench.work(bench.task(in_turn(call("wait"))))
    files = [artifacts.File("shot.png", png((40, 30))), artifacts.File("bad.jpg", b"no"), artifacts.File("a.log", b"x")]
    send(task, files)
    assert bench.work(task).status == "succeeded"
    last = server.requests[task.goal][-1]
    assert sizes(last) == [(40, 30)] and last.heard.count("cannot be shown") == 1


def send(task, files):
    with transaction.atomic():
        event = Event.objects.create(project=task.project, source="hook", key="shot", text="Look.", time=timezone.now())
        artifacts.attach(event, files)
        inbox.deliver(lock(task.id), event, actor=person())


@pytest.mark.parametrize("said", [{"vision": False}, {}], ids=["known", "learnt"])
def test_a_model_that_cannot_see_is_told_that_there_is_an_image(bench, serve, said):
    server = serve(DeepSeek, **said)
    apply(tool_servers=unruly(only=["screenshot"]))
    replies = in_turn(call("u__screenshot"), report())
    blind = refuse(400, "unknown variant `image_url`, expected `text`")
    task = bench.work(bench.task(lambda request: blind if request.images else replies(request)))
    asked = server.requests[task.goal]
    assert task.status == "succeeded" and "an image here, of 1568×784" in asked[-1].heard
    assert sum(bool(request.images) for request in asked) == (not said)


def test_images_that_a_server_refuses_for_their_number_leave_that_task_alone(bench, serve):
    server = serve(Responses)
    apply(tool_servers=unruly(only=["screenshot"]))
    replies, too_many = in_turn(*[call("u__screenshot")] * 3), refuse(400, "At most 1 image(s) may be provided.")
    task = bench.work(bench.task(lambda request: too_many if len(request.images) > 1 else replies(request)))
    assert task.status == "succeeded"
    assert [len(request.images) for request in server.requests[task.goal]] == [0, 1, 2, 0, 1]


@pytest.mark.parametrize(
    ("kind", "field", "words"),
    [
        (Responses, "prompt_cache_key", "Unrecognized request argument supplied: prompt_cache_key"),
        (Anthropic, "max_tokens", "max_tokens: 25000 > 8192, which is the maximum allowed number of output tokens"),
    ],
)
def test_a_field_that_a_server_refuses_is_learnt_once(bench, serve, kind, field, words):
    server, replies = serve(kind, context_tokens=200_000), in_turn(report())
    task = bench.task(lambda r: replies(r) if r.sent.get(field, 8192) == 8192 else refuse(400, words))
    assert (bench.work(task).status, len(server.requests[task.goal])) == ("succeeded", 3)


def test_a_fallback_that_is_down_too_costs_the_task_none_of_its_history(bench, serve):
    spare = serve(DeepSeek, "scripted-spare", role=None, context_tokens=12_000, key="a-wrong-key")
    serve(DeepSeek, fallback=["scripted-spare"], context_tokens=200_000)
    task = bench.work(bench.task(in_turn(*(report(n, 3000) for n in range(15)), refuse(503))))
    assert task.status == "waiting_input" and not spare.signatures
    assert not task.steps.filter(kind=Step.Kind.FOLD).exists()


def test_commentary_with_no_call_is_no_answer(bench, serve):
    serve(Responses)
    words = [{"type": "output_text", "text": "I will look.", "annotations": []}]
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": words}
    whole = {"status": "completed", "output": [{**item, "phase": "commentary"}]}
    task = bench.task(in_turn(raw(json.dumps(whole).encode(), "application/json"), finish("Looked.")))
    assert bench.work(task).result == "Looked."


@each_provider
def test_the_check_has_each_model_in_use_call_a_tool_and_read_its_result(bench, serve, kind):
    mute = serve(DeepSeek, "scripted-spare", role=None)
    server = serve(kind, fallback=["scripted-spare"])
    mute.fallback = thinking(say("I cannot read files."), "Hm.")
    server.fallback = lambda request: finish(request.last) if request.turns else call("read_file", path="number.txt")

    found = {finding.name: finding for finding in model_checks.in_use()}

    assert {name: each.ok for name, each in found.items()} == {
        "scripted": True,
        "scripted-x": True,
        "scripted-spare": False,
    }
    assert "read its result" in found["scripted-x"].detail and "had to call a tool" in found["scripted-spare"].detail
    assert server.signatures[0] in json.dumps(server.requests[""][1].sent)
