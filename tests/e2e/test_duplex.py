"""People and commands reach a Task while it works."""

import re
import threading

import psutil
import pytest

from tests.processes import sleeper
from tests.scripted_model import call, finish, in_turn, say, together
from tests.stack import git, make_repo, until


def tell(stack, task, text):
    stack.api.post(f"tasks/{task['id']}/messages/", json={"text": text}).raise_for_status()


def started_id(request):
    return re.findall(r"started: it goes on as (\S+),", request.heard)[-1]


def test_a_message_is_in_the_next_call_while_the_command_goes_on_and_finish_ends_it(stack):
    (command, copies), seen = sleeper(), []
    both = together(call("shell", command=command), call("shell", command="echo too-$((6 * 7))"))
    task = stack.task(in_turn(both, lambda request: seen.append(copies()) or finish()))
    assert stack.reaches(task, "waiting_input")["waiting_for"] == "command"
    assert len(stack.calls(task)) == 1
    tell(stack, task, "Use the replica.")
    started, later, message = stack.calls(stack.reaches(task, "succeeded"))[1].messages[-3:]
    assert started["content"].startswith("started") and "was not run" in later["content"]
    assert message["content"].endswith("Use the replica.") and (seen, copies()) == ([1], 0)


def test_a_long_commands_ending_is_its_calls_result_and_later_calls_follow_it(stack):
    stack.apply(roles=[{"name": "thrifty"}], quotas=[{"scope": "role", "name": "thrifty", "calls": {"shell": 2}}])
    slow = call("shell", command="sleep 5; echo built-$((6 * 7)) | tee made; exit 2")
    task = stack.task(in_turn(together(slow, call("shell", command="cat made"))), role="thrifty")
    _, last = stack.calls(stack.reaches(task, "succeeded"))
    assert [each["content"] for each in last.messages[3:]] == ["built-42\n[exit code 2]", "built-42\n[exit code 0]"]


def test_a_background_commands_result_arrives_by_itself_and_interrupts_the_wait_for_another(stack):
    quick = call("shell", command="sleep 6; echo built-$((6 * 7))", background=True)
    task = stack.task(in_turn(together(quick, call("shell", command=sleeper()[0]))))
    _, last = stack.calls(stack.reaches(task, "succeeded"))
    assert [each["content"][:7] for each in last.messages[3:5]] == ["started"] * 2 and "built-42" in last.last


def test_the_model_sees_a_commands_output_so_far_and_stops_it(stack):
    (command, copies), seen = sleeper(), []

    def look(request):
        until("the command", copies)
        return together(call("command_output", id=started_id(request)), call("command_output", id="call_0"))

    script = in_turn(
        call("shell", command=f"echo serving-$((6 * 7)); {command}", background=True),
        look,
        lambda request: together(call("stop_command", id=started_id(request)), call("shell", command="sleep 5")),
        lambda request: seen.append(copies()) or finish(),
    )
    calls = stack.calls(stack.reaches(stack.task(script), "succeeded"))
    assert calls[2].messages[-2]["content"].startswith("serving-42\n[")
    assert f"these are running: {started_id(calls[2])}" in calls[2].last
    assert calls[3].messages[-2]["content"] == "[exit code 0]" and seen == [0]
    assert "serving-42\n[stopped: stop_command was called]" in calls[3].last


def test_a_setup_that_fails_late_stops_the_task_and_a_resume_runs_the_command_that_waited(stack):
    stack.apply(projects=[{"name": "late", "setup": "sleep 6; echo no such package; exit 9"}])
    task = stack.task(in_turn(call("shell", command="sleep 5; echo ran-$((6 * 7))")), project="late")
    assert stack.reaches(task, "needs_human")["reason"] == "The setup command failed (exit code 9): no such package"
    stack.apply(projects=[{"name": "late", "setup": "true"}])
    stack.api.post(f"tasks/{task['id']}/resume/").raise_for_status()
    _, last = stack.calls(stack.reaches(task, "succeeded"))
    assert last.messages[3]["content"] == "ran-42\n[exit code 0]"


def test_a_take_over_keeps_what_the_first_command_has_written_so_far(stack, tmp_path):
    repo = make_repo(tmp_path, {"a": "a"})
    task = stack.task(in_turn(call("shell", command=f"echo half > made; {sleeper()[0]}"), say("Done.")), repo=repo)
    stack.reaches(task, "waiting_input")
    stack.api.post(f"tasks/{task['id']}/take-over/").raise_for_status()
    stack.reaches(task, "needs_human")
    assert git(repo, "show", f"{git(repo, 'rev-parse', '--branches=superagent*')}:made") == "half"
    stack.api.post(f"tasks/{task['id']}/resume/").raise_for_status()
    assert "interrupted while it ran" in stack.calls(stack.reaches(task, "succeeded"))[1].results


def test_every_call_has_its_result_before_a_message_or_a_pause_comes_between(stack):
    command, copies = sleeper()
    task = stack.task(in_turn(together(call("shell", command=command), call("shell", command="echo second"))))
    until("the first command", copies)
    tell(stack, task, "Hello.")
    for action in ("pause", "resume"):
        stack.api.post(f"tasks/{task['id']}/{action}/").raise_for_status()
    until("the next call", lambda: len(stack.calls(task)) > 1)
    assert [message["role"] for message in stack.calls(task)[1].messages[3:]] == ["tool", "tool", "user", "user"]
    stack.reaches(task, "succeeded")


def test_a_message_sent_while_the_model_decides_to_finish_is_heard_first(stack):
    sent = threading.Event()
    task = stack.task(in_turn(lambda request: sent.wait(60) and finish("Too soon."), finish("Heard.")))
    until("the first call", lambda: stack.calls(task))
    tell(stack, task, "One more thing.")
    sent.set()
    assert stack.reaches(task, "succeeded")["result"] == "Heard."
    assert stack.calls(task)[-1].heard.count("One more thing.") == 1


def test_a_question_parks_the_task_stops_its_sandbox_and_the_answer_wakes_it(stack):
    command, copies = sleeper()
    before, after = call("shell", command=f"{command} & echo kept > file"), call("read_file", path="file")
    task = stack.task(in_turn(before, call("ask", question="Which region?"), after))
    waiting = stack.reaches(task, "waiting_input")
    assert (waiting["waiting_for"], waiting["reason"]) == ("person", "Which region?")
    until("the sandbox to stop", lambda: not copies())
    tell(stack, task, "The northern one.")
    calls = stack.calls(stack.reaches(task, "succeeded"))
    assert "The northern one." in calls[2].last and calls[3].last == "kept\n"


def test_cancel_ends_the_processes_and_removes_the_workspace(stack):
    command, copies = sleeper()
    task = stack.task(in_turn(call("shell", command=f"trap '' TERM; setsid {command} & {command}"), call("wait")))
    until("the commands", lambda: copies() == 2)
    stack.api.post(f"tasks/{task['id']}/cancel/").raise_for_status()
    until("the commands to end", lambda: not copies())
    until("the workspace to go", lambda: not (stack.home / "executor" / task["id"]).exists())


@pytest.mark.parametrize("everything", [False, True])
def test_a_pause_suspends_a_childs_command_and_resume_lets_it_go_on(stack, everything):
    child = stack.model.goal(in_turn(call("shell", command=(command := sleeper()[0])), call("wait")))
    task = stack.task(in_turn(call("plan", tasks=[{"id": "a", "goal": child}]), call("wait")))

    def states():
        return [p.status() for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == command.split()]

    until("the command", states)
    stack.api.post("pause/" if everything else f"tasks/{task['id']}/pause/").raise_for_status()
    try:
        until("it to be suspended", lambda: states() == ["stopped"])
    finally:
        stack.api.delete("pause/") if everything else stack.api.post(f"tasks/{task['id']}/resume/")
    until("it to go on", lambda: states() == ["sleeping"])
    stack.api.post(f"tasks/{task['id']}/cancel/").raise_for_status()
