import contextlib
import os
import pty
import select
import subprocess
import termios

import pytest

from tests.scripted_model import call, finish, in_turn
from tests.stack import until


@pytest.fixture(scope="module")
def request_for(stack):
    """Make a line that a Rule turns into a Task with this script, so that these tests need no Router."""
    stack.apply(rules=[{"name": "chat-tests", "when": {"text": r"\(from the chat\)"}, "then": "start"}])
    return lambda script: f"{stack.model.goal(script)} (from the chat)"


class Terminal:
    def __init__(self, stack, *arguments):
        self.keys, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 100))
        environment = stack.environment | {"TERM": "xterm"}
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        self.process = subprocess.Popen([*stack.command, *arguments], env=environment, **streams)
        os.close(theirs)
        self.shown = b""

    def type(self, text):
        os.write(self.keys, text.encode())

    def shows(self, text):
        """Wait for text that comes after what was last waited for."""

        def arrived():
            with contextlib.suppress(OSError):
                while select.select([self.keys], [], [], 0)[0] and (output := os.read(self.keys, 65536)):
                    self.shown += output
                    # The bottom line is drawn only once the terminal has said where its cursor is.
                    self.type("\x1b[5;1R" * output.count(b"\x1b[6n"))
            return text.encode() in self.shown

        until(f"the terminal to show {text!r}", arrived)
        before, _, self.shown = self.shown.partition(text.encode())
        return before

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.keys)


def test_piped_lines_are_said_and_the_chat_ends_when_all_is_told(stack, request_for):
    done, asking = request_for(in_turn(finish("It held 42."))), request_for(in_turn(call("ask", question="Which?")))
    chat = stack.cli("chat", input=f"\ufeff{done}\r\n\r\n{asking}")
    assert (chat.returncode, "It held 42." in chat.stdout, "Which?" in chat.stdout) == (0, True, True), chat
    assert f"[needs you: question] {asking}" in chat.stderr
    events = stack.list("events/?conversation=chat:admin")[:2]
    assert [(e["text"], e["addressed"], e["private"]) for e in events] == [(asking, True, True), (done, True, True)]

    stop = stack.cli("chat", input="/stop\n")
    assert ("Stopped" in stop.stdout, "It held 42." in stop.stdout, stop.stderr) == (True, False, "")


def test_a_piped_line_that_is_refused_fails_the_chat(stack):
    chat = stack.cli("chat", "--project", "nowhere", input="Hello.\n")
    assert (chat.returncode, "There is no Project named 'nowhere'" in chat.stderr) == (1, True)


def test_at_a_keyboard_replies_arrive_unasked_and_a_restart_of_web_loses_no_line(stack, request_for):
    with contextlib.closing(Terminal(stack, "chat", "--conversation", "keyboard")) as terminal:
        terminal.shows("No Task is running.")
        asking = request_for(in_turn(call("ask", question="Teal \x1b]0;title\x07or red?")))
        terminal.type(f"{asking}\r")
        assert b"]0;title" not in terminal.shows("Teal or red?")
        terminal.shows("[needs you: question]")

        stack.kill("web")
        terminal.type(request_for(in_turn(finish("Both are done."))) + "\r")
        terminal.shows("Both are done.")
        terminal.type("half a thought\x03")
        terminal.shows("half a thought")
        terminal.shows("[needs you: question]")
        terminal.type("\x04")
        terminal.shows("1 unfinished Task:")
        assert terminal.process.wait(30) == 0
    events = stack.list("events/?conversation=keyboard")
    assert len(events) == 2
    stack.api.post(f"tasks/{events[-1]['task']}/cancel/")


def test_run_says_how_to_decide_an_approval_and_goes_on_after_it(stack):
    stack.apply(roles=[{"name": "asking-first", "tools": {"shell": "approve", "finish": "allow"}}])
    goal = stack.model.goal(in_turn(call("shell", command="echo hello")))
    with contextlib.closing(Terminal(stack, "run", goal, "--role", "asking-first")) as terminal:
        terminal.shows("superagent approval decide ")
        approval = terminal.shows(" approve`").decode()
        assert stack.api.post(f"approvals/{approval}/decision/", json={"decision": "approve"}).is_success
        terminal.shows("succeeded")
        assert terminal.process.wait(30) == 0
