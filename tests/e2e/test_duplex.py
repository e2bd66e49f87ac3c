"""People and commands reach a Task while it works."""

import threading

import psutil
import pytest

from tests.processes import sleeper
from tests.scripted_model import call, finish, in_turn, say, together
from tests.stack import until


def tell(stack, task, text):
    stack.api.post(f"tasks/{task['id']}/messages/", json={"text": text}).raise_for_status()


def test_a_message_is_in_the_next_call_while_the_command_goes_on_and_finish_ends_it(stack):
    (command, copies), seen = sleeper(), []
    script = in_turn(
        call("shell", command=command), say("I will wait."), lambda request: seen.append(copies()) or finish()
    )
    task = stack.task(script)
    assert stack.reaches(task, "waiting_input")["waiting_for"] == "command"
    tell(stack, task, "Use the replica.")
    calls = stack.calls(stack.reaches(task, "succeeded"))
    assert calls[1].last.startswith("started") and calls[2].last.endswith("Use the replica.")
    assert (seen, copies()) == ([1], 0)


def test_a_long_commands_result_arrives_by_itself(stack):
    def waits(request):
        return finish() if "built-42" in request.last else call("wait")

    script = in_turn(call("shell", command="sleep 5; echo built-$((6 * 7)); exit 2"), waits)
    last = stack.calls(stack.reaches(stack.task(script), "succeeded"))[-1].last
    assert "built-42\n[exit code 2]" in last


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
