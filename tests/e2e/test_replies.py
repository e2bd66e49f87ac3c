"""What the Worker makes of all that a model may answer."""

import itertools
import threading

from tests.scripted_model import call, counted, finish, in_turn, raw_call, refuse, say, thinking, together
from tests.stack import make_repo, until


def told(stack, *replies, **fields):
    """Run a Task to success, and return its model's last request."""
    return stack.calls(stack.reaches(stack.task(in_turn(*replies), **fields), "succeeded"))[-1]


def results(stack, task):
    return [step["data"] for step in stack.list(f"tasks/{task['id']}/steps/") if step["kind"] == "result"]


def test_the_first_message_is_the_goal_then_the_checks_and_the_repositorys_own_rules(stack, tmp_path):
    repo = make_repo(tmp_path, {"AGENTS.md": "Use <tabs> & {{ nothing }} else.", "src/a.py": ""})
    task = stack.reaches(stack.task(in_turn(), repo=repo, checks=["test -d src"]), "succeeded")
    system, first = stack.calls(task)[0].messages
    assert system["role"] == "system" and first["content"].startswith(task["goal"])
    assert all(part in first["content"] for part in ("Use <tabs> & {{ nothing }} else.", "test -d src", "src/a.py"))


def test_each_request_is_a_prefix_of_the_next_also_across_leases(stack):
    replies = thinking(call("write_file", path="é", content="1"), "First a file."), call("wait", seconds=0), say("")
    calls = stack.calls(stack.reaches(stack.task(in_turn(*replies)), "succeeded"))
    for old, new in itertools.pairwise(calls):
        assert (new.messages[: len(old.messages)], new.body["tools"]) == (old.messages, old.body["tools"])
    assert calls[-1].messages[2]["reasoning_content"] == "First a file."


def test_a_bad_call_does_not_run_and_its_result_says_why_and_of_what_class(stack):
    replies = [
        raw_call("shell", '{"command": "touch ran'),
        raw_call("shell", '{"command": "touch ran"}{"command": "true"}'),
        raw_call("", "{}"),
        call("shell", cmd="touch ran"),
        call("write_file", path="/usr/ran", content=""),
        call("shell", command="sleep 600", timeout=0.1),
    ]
    task = stack.reaches(stack.task(in_turn(*replies), checks=["test ! -e ran"]), "succeeded")
    found = results(stack, task)
    assert [result["error"] for result in found] == [*["input"] * 4, "permission", "environment", None]
    assert "read_file, write_file" in found[2]["text"] and "takes: command, timeout" in found[3]["text"]


def test_calls_with_the_same_or_no_id_each_run(stack):
    calls = [raw_call("shell", f'{{"command": "echo got-$((0 + {n}))"}}', id=id) for n, id in enumerate(["a", "a", ""])]
    heard = told(stack, together(*calls), calls[0]).results
    assert [heard.count(f"got-{n}") for n in range(3)] == [2, 1, 1]


def test_nul_and_half_surrogates_pass_through_arguments_and_output(stack):
    request = told(stack, raw_call("shell", r'{"command": "printf \"a\\0b\ud83d\u0000\"; exit 4"}'))
    assert request.last == "a\ufffdb\ufffd\ufffd\n[exit code 4]"


def test_reads_in_one_reply_are_stored_together_and_see_the_write_before_them(stack):
    writes = [call("write_file", path=name, content=f"in {name}") for name in "abc"]
    task = stack.task(in_turn(together(*writes, *(call("read_file", path=name) for name in "abc"))))
    steps = [s for s in stack.list(f"tasks/{stack.reaches(task, 'succeeded')['id']}/steps/") if s["kind"] == "result"]
    assert [step["data"]["text"] for step in steps[3:6]] == ["in a", "in b", "in c"]
    assert len({step["created_at"] for step in steps[:6]}) == 4


def test_nothing_runs_after_finish_and_finish_does_not_hide_a_failure_before_it(stack):
    hasty = together(call("edit_file", path="missing", old="a", new="b"), finish("Fixed."))
    late = together(finish("Nothing to fix."), call("write_file", path="late", content=""))
    task = stack.reaches(stack.task(in_turn(hasty, late)), "succeeded")
    assert task["result"] == "Nothing to fix." and not stack.list(f"tasks/{task['id']}/artifacts/")
    assert [result["error"] for result in results(stack, task)] == ["input", "input", None, "input"]


def test_plain_words_finish_and_are_checked(stack):
    script = in_turn(say("Done already."), call("write_file", path="made", content=""), say("Made it."))
    task = stack.reaches(stack.task(script, checks=["test -e made"]), "succeeded")
    assert (task["result"], task["verified"]) == ("Made it.", True)


def test_empty_replies_and_markup_are_never_success(stack):
    replies = itertools.cycle([say(""), say('<tool_call>{"name": "finish"}</tool_call>')])
    task = stack.reaches(stack.task(lambda request: next(replies)), "needs_human")
    assert "tool parser" in task["reason"] and len(stack.calls(task)) == 4


def test_an_outage_is_waited_out_with_no_worker_and_retry_after_is_honoured(stack):
    task = stack.task(in_turn(refuse(429, "slow down", retry_after=4), *[refuse(503)] * 3))
    assert stack.reaches(task, "waiting_input")["waiting_for"] == "time"
    calls = stack.calls(stack.reaches(task, "succeeded"))
    assert calls[1].arrived - calls[0].arrived >= 4


def test_a_wrong_key_stops_at_once_and_resume_goes_on(stack):
    task = stack.reaches(stack.task(in_turn(refuse(401, "Incorrect API key"))), "needs_human")
    assert "OPENAI_API_KEY" in task["reason"] and len(stack.calls(task)) == 1
    stack.api.post(f"tasks/{task['id']}/resume/").raise_for_status()
    stack.reaches(task, "succeeded")


def test_the_caps_on_steps_and_tokens_stop_a_task(stack):
    def dear(request):
        return counted(call("report", text="Still here."), prompt_tokens=2000, completion_tokens=500)

    steps, tokens = stack.task(dear, max_steps=3), stack.task(dear, max_tokens=5000)
    assert "cap of 3 steps" in stack.reaches(steps, "needs_human")["reason"]
    assert "cap of 5,000 tokens" in stack.reaches(tokens, "needs_human")["reason"]
    assert (len(stack.calls(steps)), len(stack.calls(tokens))) == (3, 2)


def test_a_role_that_is_narrowed_while_the_model_thinks_binds_that_very_reply(stack):
    stack.apply(roles=[{"name": "narrowed"}])
    narrowed = threading.Event()
    task = stack.task(
        in_turn(lambda request: narrowed.wait(60) and call("shell", command="echo ran-$((6 * 7))")), role="narrowed"
    )
    until("the first call", lambda: stack.calls(task))
    stack.apply(roles=[{"name": "narrowed", "tools": {"read_file": "allow", "finish": "allow"}}])
    narrowed.set()
    last = stack.calls(stack.reaches(task, "succeeded"))[-1]
    assert last.last.startswith("Error (permission)") and last.tools == ["read_file", "finish"]
