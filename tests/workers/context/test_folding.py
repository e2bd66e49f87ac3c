import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasks.actions.tasks import inbox, pausing
from tasks.models import Step
from tasks.steps import MessageStep, ReplyStep, RollBackStep
from tests.record import new_task, person
from tests.scripted_model import call, finish, in_turn, refuse, together
from workers import llm
from workers.context import folding
from workers.context.transcript import Transcript
from workers.context.window import Item, Keep, folded, size

WINDOW = 12_000
INSTRUCTION = "Never touch the billing tables."


def note(n, characters=1500):
    return call("report", text=f"finding {n}: " + f"{n} " * (characters // 3))


def answer(made, text):
    return llm.Message.tool(llm.Result(made.id, text))


@pytest.fixture
def small(bench, monkeypatch):
    monkeypatch.setenv("SUPERAGENT_CONTEXT_TOKENS", str(WINDOW))
    bench.model.window = WINDOW
    return bench


def long_task(bench, *last):
    """Sixty steps with a restart in the middle, at which a person speaks."""
    task = bench.task(in_turn(*map(note, range(30)), call("wait"), *map(note, range(30, 60)), *last))
    bench.work()
    inbox.say(task.id, INSTRUCTION, actor=person())
    return bench.work(task)


def breaks_of_the_prefix(calls):
    return sum(old.messages != new.messages[: len(old.messages)] for old, new in itertools.pairwise(calls))


def test_a_long_task_keeps_its_goal_what_people_said_and_a_way_back_to_each_step(small):
    task = long_task(small, call("read_reference", reference="step:2", find="FINDING"))
    calls, folds = small.calls(task), task.steps.filter(kind=Step.Kind.FOLD)
    assert (task.status, small.model.requests["too long"]) == ("succeeded", [])
    assert calls[-1].messages[1]["content"].startswith(task.goal) and INSTRUCTION in calls[-1].heard
    assert 1 < breaks_of_the_prefix(calls) <= folds.count() < 15
    assert "finding 0:" in calls[-1].last


@pytest.mark.parametrize("summariser", [refuse(500), call("shell", command="ls")], ids=["fails", "calls a tool"])
def test_with_no_summary_the_history_shrinks_all_the_same(small, summariser):
    small.model.summariser = summariser
    task = small.work(small.task(in_turn(*(note(n, 200) for n in range(90)))))
    assert task.status == "succeeded" and small.model.requests["summary"]
    assert "your last calls were" in small.calls(task)[-1].heard


def test_a_window_that_is_smaller_than_was_said_is_learnt_from_refusals(bench):
    bench.model.window = WINDOW
    task = long_task(bench)
    assert task.status == "succeeded" and 0 < len(bench.model.requests["too long"]) <= 2


def test_a_history_of_twice_the_window_is_folded_at_once(bench, monkeypatch):
    task = bench.task(in_turn(*(note(n, 250) for n in range(140)), call("wait")))
    bench.work()
    monkeypatch.setenv("SUPERAGENT_CONTEXT_TOKENS", "8000")
    bench.model.window = 8000
    inbox.say(task.id, INSTRUCTION, actor=person())
    assert (bench.work(task).status, bench.model.requests["too long"]) == ("succeeded", [])


def test_a_goal_and_a_message_larger_than_the_window_are_spilled(small):
    script = in_turn(call("wait"), call("read_reference", reference="step:1", find="needle"))
    task = new_task(f"{small.model.goal(script)} {'hay ' * 6000} needle {'hay ' * 6000}")
    small.work()
    inbox.say(task.id, f"Begin. {'草' * 45_000} End.", actor=person())
    assert (small.work(task).status, small.model.requests["too long"]) == ("succeeded", [])
    last = small.model.requests[task.goal[:20]][-1]
    assert "Begin." in last.heard and "End." in last.heard and "needle" in last.last


def test_ten_results_each_under_the_cap_are_budgeted_together(small):
    read = call("read_reference", reference="step:2")
    task = small.work(small.task(in_turn(note(1, 6000), together(*[read] * 10), finish())))
    assert (task.status, small.model.requests["too long"]) == ("succeeded", [])


def test_a_window_too_small_for_the_tools_stops_the_task_and_says_so(bench):
    bench.model.window = 500
    task = bench.work(bench.task(in_turn()))
    assert task.status == "needs_human" and "larger window" in task.reason
    bench.model.window = None
    pausing.resume(task.id, actor=person())
    assert bench.work(task).status == "succeeded"


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(st.lists(st.integers(0, 9000), max_size=4), st.booleans()), min_size=1, max_size=25))
def test_a_fold_at_any_place_keeps_calls_with_results_and_all_that_people_said(turns):
    steps, room = itertools.count(1), 6000
    items, said = [Item(llm.Message.user("The goal."), next(steps), Keep.ALWAYS)], []
    for lengths, speaks in turns:
        step = next(steps)
        calls = [llm.Call(f"c{step}_{n}", "shell", {"command": "x" * length}) for n, length in enumerate(lengths)]
        items.append(Item(llm.Reply("Now.", calls=calls).as_message(), step))
        items += [Item(answer(c, "y" * n), next(steps)) for c, n in zip(calls, lengths, strict=True)]
        if speaks:
            said.append(f"Rule {step}.")
            items.append(Item(llm.Message.user(said[-1] + "z" * sum(lengths)), next(steps), Keep.ALWAYS))
        if size(items) > room:
            items = folded(items, folding.choose(items, room, lambda old, tokens: ""))
        messages = [item.message for item in items]
        called = [each.id for message in messages for each in message.calls]
        assert called == [message.result.call_id for message in messages if message.role == "tool"]
        assert size(items) <= room and messages[0].text == "The goal."
        assert [m.text.partition(".")[0] + "." for m in messages if m.text.startswith("Rule")] == said


@pytest.mark.parametrize(("width", "turns", "shown"), [(3, 40, True), (200, 1, False)])
def test_a_summariser_is_shown_whole_turns_and_the_last_summary_or_is_not_asked(width, turns, shown):
    old = [
        Item(llm.Message.user("The goal."), 1, Keep.ALWAYS),
        Item(llm.Message.user("What went before. " * 30), 2, Keep.SUMMARY),
    ]
    for step in range(3, 3 + turns):
        calls = [llm.Call(f"c{step}_{n}", "shell", {"command": "ls"}) for n in range(width)]
        old += [Item(llm.Reply(calls=calls).as_message(), step)]
        old += [Item(answer(each, "a.txt"), step) for each in calls]
    for room in range(1000, 2000, 37):
        kept = folding.for_summary(old, room)
        called = [each.id for item in kept for each in item.message.calls]
        assert called == [item.message.result.call_id for item in kept if item.message.role == "tool"]
        assert size(kept) <= room and [*kept[:2], *kept[-1:]] == [*old[:2], old[-1]] * shown


def test_a_long_watch_does_not_fill_the_window_with_what_bots_said():
    alerts = [step for n in range(300) for step in (MessageStep("bot", "monitor", f"Alert {n}."), ReplyStep("Seen."))]
    transcript = Transcript([MessageStep("person", "someone", INSTRUCTION), *alerts])
    items = folded(transcript.items, folding.choose(transcript.items, 4000, lambda old, tokens: "All was well."))
    assert size(items) <= 4000 and INSTRUCTION in items[0].message.text

    transcript.extend([RollBackStep(step=1, text="Try again.")])
    assert "Alert 299." in transcript.items[-2].message.text
