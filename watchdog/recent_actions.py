"""A Task's latest Steps as the actions that detectors read. A process keeps each trail, so it reads a Step once."""

import threading
from collections import deque
from collections.abc import Collection
from typing import Any

from django.db.models import Q

from tasks.models import Message, Step, Task
from tasks.states import WaitingFor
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
        # It sleeps while a Command runs, and nothing has woken it.
        self._sleeps = False

    def since(self, step: int) -> int:
        """How many of its actions were chosen after this Step."""
        return sum(made > step for made in self.steps)

    def add(self, number: int, kind: str, data: dict[str, Any]) -> None:
        self.last_step = number
        if kind == Step.Kind.REPLY and self._sleeps:
            # Its time ran out and the Command runs on, as a long build does.
            self._note(number, Action("wait", {"for": WaitingFor.COMMAND}, "It still runs.", False, waited=True))
        self._sleeps = kind == Step.Kind.WAIT and data["waiting_for"] == WaitingFor.COMMAND
        if kind == Step.Kind.REPLY:
            self._add_reply(number, data)
        elif kind == Step.Kind.RESULT:
            self._add_result(number, data)
        elif kind == Step.Kind.MESSAGE and data["kind"] == Message.Kind.COMMAND:
            made, arguments = self._calls.pop(data["call_id"], (number, {"command": data["command"]}))
            ending = f"{data['output']}\n[{data['stopped'] or data['exit_code']}]"
            self._note(
                made,
                Action("shell", arguments, ending, data["exit_code"] != 0),
                "environment" if data["stopped"] else None,
            )
        elif kind == Step.Kind.MESSAGE and data["kind"] in Message.SPOKEN:
            self._note(number, Action("message", {"from": data["sender"]}, data["text"], False, waited=True))
        elif kind == Step.Kind.WAIT and data["waiting_for"] != WaitingFor.COMMAND and not data.get("outage"):
            self._note(number, Action("wait", {"for": data["waiting_for"]}, data["reason"], False, waited=True))

    def _add_reply(self, number: int, data: dict[str, Any]) -> None:
        # What is new in a call is what it adds to the one before.
        usage = data["usage"]
        self._tokens += usage["completion_tokens"] + max(
            usage["prompt_tokens"] - (self._prompt or usage["prompt_tokens"]), 0
        )
        self._prompt = usage["prompt_tokens"] + usage["completion_tokens"]
        self._calls |= {call["id"]: (number, call["arguments"]) for call in data["calls"]}
        self._calls[None] = number, {}

    def _add_result(self, number: int, data: dict[str, Any]) -> None:
        facts = data["data"]
        if facts.get("started"):
            return  # Its Command's end is its result.
        made, arguments = self._calls.pop(data["call_id"], (number, {}))
        if data["error"] or data["tool"] not in ("wait", "ask"):
            failed = bool(data["error"] or facts.get("exit_code") or facts.get("checks") == "failed")
            self._note(made, Action(data["tool"], arguments, data["text"], failed, self._tokens), data["error"])

    def _note(self, step: int, action: Action, error: str | None = None) -> None:
        self._tokens = 0
        self.actions.append(action)
        self.steps.append(step)
        self.errors.append(error)


_trails: dict[str, RecentActions] = {}
_lock = threading.Lock()


def unread(tasks: Collection[Task]) -> dict[str, list[Row]]:
    """What each Task's trail lacks. Only the scan that holds their Watches may call this, and then `read`."""
    wanted = Q()
    with _lock:
        for task in tasks:
            trail = _trails.get(task.id)
            if trail is None or not task.last_step - _STEPS <= trail.last_step <= task.last_step:
                trail = _trails[task.id] = RecentActions()
            wanted |= Q(task=task.id, number__range=(max(trail.last_step, task.last_step - _STEPS) + 1, task.last_step))
    found: dict[str, list[Row]] = {task.id: [] for task in tasks}
    rows = Step.objects.filter(wanted).order_by("number").values_list("task", "number", "kind", "data")
    for task_id, number, kind, data in rows if tasks else ():
        found[task_id].append((number, kind, data))
    return found


def read(task_id: str, rows: list[Row]) -> RecentActions:
    with _lock:
        trail = _trails.setdefault(task_id, RecentActions())
    for row in rows:
        trail.add(*row)
    return trail


def keep_only(task_ids: Collection[str]) -> None:
    with _lock:
        for gone in _trails.keys() - task_ids:
            del _trails[gone]
