"""Turn a Task's latest Steps into Actions for the detectors. Each process caches them, so it reads a Step once."""

import threading
from collections import deque
from collections.abc import Collection
from typing import Any

from django.db.models import Q

from tasks.models import Message, Step, Task
from tasks.states import WaitingFor
from tasks.steps import MessageStep, ReplyStep, ResultStep, StepData, WaitStep, parse
from watchdog.detectors import WINDOW, Action

# An action is two or three Steps.
_STEPS = 3 * WINDOW

Row = tuple[int, str, dict[str, Any]]


class RecentActions:
    def __init__(self) -> None:
        self.last_step = 0
        self.actions: deque[Action] = deque(maxlen=WINDOW)
        # For each action, the Step of the reply that made it, and its class of error.
        self.steps: deque[int] = deque(maxlen=WINDOW)
        self.errors: deque[str | None] = deque(maxlen=WINDOW)
        self._calls: dict[str | None, tuple[int, dict[str, Any]]] = {}
        self._tokens = 0
        self._prompt = 0
        # The Task is waiting for a Command, and nothing has woken it.
        self._sleeps = False

    def since(self, step: int) -> int:
        """Count the actions that the model chose after this Step."""
        return sum(made > step for made in self.steps)

    def add(self, number: int, step: StepData) -> None:
        self.last_step, slept, self._sleeps = number, self._sleeps, False
        match step:
            case ReplyStep():
                if slept:  # The wait timed out and the Command still runs, as a long build does.
                    self._append(
                        number, Action("wait", {"for": WaitingFor.COMMAND}, "It still runs.", False, waited=True)
                    )
                self._add_reply(number, step)
            case ResultStep(started_command=False):  # A Command's result comes later, as a message.
                made, arguments = self._calls.pop(step.call_id, (number, {}))
                if step.error or step.tool not in ("wait", "ask"):
                    self._append(made, Action(step.tool, arguments, step.text, step.failed, self._tokens), step.error)
            case MessageStep(kind=Message.Kind.COMMAND):
                made, arguments = self._calls.pop(step.call_id, (number, {"command": step.command}))
                action = Action(
                    "shell", arguments, f"{step.output}\n[{step.stopped or step.exit_code}]", step.exit_code != 0
                )
                self._append(made, action, "environment" if step.stopped else None)
            case MessageStep() if step.kind in Message.SPOKEN:
                self._append(number, Action("message", {"from": step.sender}, step.text, False, waited=True))
            case WaitStep(waiting_for=WaitingFor.COMMAND):
                self._sleeps = True
            case WaitStep(outage=0):
                self._append(number, Action("wait", {"for": step.waiting_for}, step.reason, False, waited=True))

    def _add_reply(self, number: int, reply: ReplyStep) -> None:
        # Count only the tokens that this call adds to the one before.
        prompt, completion = reply.usage.prompt_tokens, reply.usage.completion_tokens
        self._tokens += completion + max(prompt - (self._prompt or prompt), 0)
        self._prompt = prompt + completion
        self._calls |= {call.id: (number, call.arguments) for call in reply.calls}
        self._calls[None] = number, {}

    def _append(self, step: int, action: Action, error: str | None = None) -> None:
        self._tokens = 0
        self.actions.append(action)
        self.steps.append(step)
        self.errors.append(error)


_cache: dict[str, RecentActions] = {}
_lock = threading.Lock()


def unread(tasks: Collection[Task]) -> dict[str, list[Row]]:
    """Fetch the Steps that the cache lacks, to pass to `read`. The caller must have taken the Tasks' Watches."""
    wanted = Q()
    with _lock:
        for task in tasks:
            recent = _cache.get(task.id)
            if recent is None or not task.last_step - _STEPS <= recent.last_step <= task.last_step:
                recent = _cache[task.id] = RecentActions()
            wanted |= Q(
                task=task.id, number__range=(max(recent.last_step, task.last_step - _STEPS) + 1, task.last_step)
            )
    found: dict[str, list[Row]] = {task.id: [] for task in tasks}
    rows = Step.objects.filter(wanted).order_by("number").values_list("task", "number", "kind", "data")
    for task_id, number, kind, data in rows if tasks else ():
        found[task_id].append((number, kind, data))
    return found


def read(task_id: str, rows: list[Row]) -> RecentActions:
    with _lock:
        recent = _cache.setdefault(task_id, RecentActions())
    for number, kind, data in rows:
        recent.add(number, parse(kind, data))
    return recent


def keep_only(task_ids: Collection[str]) -> None:
    with _lock:
        for gone in _cache.keys() - task_ids:
            del _cache[gone]
