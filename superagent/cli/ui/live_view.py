"""The live view: a Task's Steps as they are stored, and its questions put to whoever watches."""

import os
import select
import sys
import termios
import time

from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from superagent.cli.client import RESTART_SECONDS, Client, Failure, Json, print_json, task_route
from superagent.cli.commands import approval
from superagent.cli.ui import outcome
from superagent.cli.ui.screen import Screen, one_line
from superagent.step_display import Narrator, count, duration
from tasks.states import SETTLED

_POLL_SECONDS = 0.25
_PROMPT = "Your answer: "


class Follower:
    def __init__(self, client: Client, task_id: str) -> None:
        self._client = client
        self._task_id = task_id
        self._screen = Screen(stderr=True)
        self._narrator = Narrator()
        self._last_step = 0
        self._asked = self._part_told = ""
        self._spinner = Spinner("dots", style="cyan")
        self._footer = Live(self._spinner, console=self._screen.console, transient=True, refresh_per_second=8)
        self._listening = _is_at_keyboard()

    def follow(self) -> Json:
        """Return the Task once nothing more will happen to it unaided."""
        self._client.patience = RESTART_SECONDS
        try:
            while True:
                task = self._catch_up()
                if task["status"] in SETTLED or outcome.awaits_review(task):
                    return task
                part = self._waiting_part(task) or task
                if outcome.waits_for_someone(part) and not (self._listening or self._client.stack_stays):
                    return task  # Nobody is here to answer, and the stack ends with this command.
                if outcome.waits_for_words(part):
                    self._ask(part)
                    continue
                if part["status"] == "waiting_approval":
                    self._show_approval(part)
                self._show_progress(task)
                time.sleep(_POLL_SECONDS)
        finally:
            self._footer.stop()

    def conclude(self, task: Json, *, as_json: bool) -> bool:
        """Give the account of a Task that `follow` returned, and say whether it succeeded or awaits review."""
        screen = self._screen if as_json else Screen()
        self._screen.say()
        outcome.show(screen, task)
        if task["status"] in SETTLED:
            outcome.hand_over_files(screen, self._client, task)
        screen.say()
        screen.say(outcome.usage(self._client, task), "dim")
        if outcome.awaits_review(task):
            self._screen.say(outcome.next_step(task, stack_stays=self._client.stack_stays))
        outcome.show_pull_request(screen, task)
        if as_json:
            print_json(task)
        if task["status"] == "succeeded" or outcome.awaits_review(task):
            return True
        self._screen.say()
        if outcome.waits_for_words(task):
            self._screen.say(
                "It waits for an answer, but there is no terminal to ask, and the stack ends with this run."
            )
        self._screen.say(task["reason"], "bold")
        self._screen.say(outcome.next_step(task, stack_stays=self._client.stack_stays), wrap=False)
        return False

    def _catch_up(self) -> Json:
        # The Task is read first, so a settled one's Steps are all there.
        task = self._client.get(task_route(self._task_id))
        if task["last_step"] > self._last_step:
            for step in self._client.each(task_route(self._task_id, "steps"), after=self._last_step):
                for line in self._narrator.tell(step["kind"], step["data"]):
                    self._screen.tell(line)
                self._last_step = step["number"]
        return task

    def _waiting_part(self, task: Json) -> Json | None:
        """A Task of its graph that needs someone, which is told of once."""
        if task["waiting_for"] != "child":
            return None
        statuses = ("waiting_input", "waiting_approval", "needs_human")
        parts = (each for status in statuses for each in self._client.each("tasks/", root=task["id"], status=status))
        part = next(filter(outcome.waits_for_someone, parts), None)
        if part and _moment(part) != self._part_told:
            self._part_told = _moment(part)
            self._screen.say(f"Its part, Task {part['id']}, needs someone: {part['reason']}", "bold magenta")
        return part

    def _show_progress(self, task: Json) -> None:
        if not self._screen.console.is_interactive:
            return
        doing = {"pending": "Waiting for a Worker", "running": "Working"}.get(task["status"]) or one_line(
            task["reason"]
        )
        used = task["usage"]
        facts = f" · {count(used['total_tokens'], 'token')} · {duration(used['seconds'])}"
        self._spinner.update(text=Text.assemble(doing.rstrip("."), (facts, "dim")))
        self._footer.start()

    def _show_approval(self, task: Json) -> None:
        if _moment(task) != self._asked:
            self._asked = _moment(task)
            for held in self._client.each("approvals/", task=task["id"], status="pending"):
                self._screen.say(f"It waits for an approval. {held['cause']}", "bold magenta", lead="? ")
                approval.show_call(self._screen, held)

    def _ask(self, task: Json) -> None:
        """Wait briefly for a typed line, as the answer may also come from the console or another terminal."""
        if _moment(task) != self._asked:
            self._asked = _moment(task)
            self._footer.stop()
            if self._listening:
                termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the question is no answer to it
                self._screen.console.print(_PROMPT, end="")
            else:
                self._screen.say(outcome.next_step(task), lead="  ", wrap=False)
        if select.select([sys.stdin] if self._listening else [], [], [], _POLL_SECONDS)[0]:
            self._pass_on(task, os.read(sys.stdin.fileno(), 65536))

    def _pass_on(self, task: Json, typed: bytes) -> None:
        if not typed:
            self._listening, self._asked = False, ""
            self._screen.say()
        elif not (text := os.fsdecode(typed).strip()):
            self._screen.console.print(_PROMPT, end="")
        else:
            try:
                self._client.post(task_route(task["id"], "messages"), {"text": text})
            except Failure as failure:
                self._screen.say(failure.message, "yellow")
                self._asked = ""


def _moment(task: Json) -> str:
    return f"{task['id']} {task['version']}"


def _is_at_keyboard() -> bool:
    """A job in the background would be stopped for reading its terminal."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False
