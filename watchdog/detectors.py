"""Tells from a Task's last actions that it is stuck."""

from collections.abc import Sequence
from dataclasses import dataclass

WINDOW = 40


@dataclass(frozen=True)
class Action:
    tool: str
    arguments: object
    result: str
    failed: bool | None = None
    tokens: int = 0
    waited: bool = False


@dataclass(frozen=True)
class Finding:
    detector: str
    exact: bool
    first: int
    count: int
    example: str


def detect(actions: Sequence[Action]) -> Finding | None:
    count = 0
    for action in reversed(actions[-WINDOW:]):
        last = actions[-1]
        if action.waited or (action.tool, action.arguments, action.result) != (last.tool, last.arguments, last.result):
            break
        count += 1
    if count < 4:
        return None
    return Finding("repeat", True, len(actions) - count, count, f"{last.tool} {last.arguments}"[:120])
