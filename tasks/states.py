"""A Task's eight statuses, and the allowed transitions between them."""

from enum import StrEnum


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    WAITING_INPUT = "waiting_input"
    WAITING_APPROVAL = "waiting_approval"
    NEEDS_HUMAN = "needs_human"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class WaitingFor(StrEnum):
    PERSON = "person"
    EVENT = "event"
    COMMAND = "command"
    CHILD = "child"
    RESOURCE = "resource"
    EFFECT = "effect"
    MACHINE = "machine"
    TIME = "time"
    QUOTA = "quota"


ENDED = frozenset({Status.SUCCEEDED, Status.FAILED, Status.CANCELLED})
# Nothing more happens to a Task in one of these unless a person acts.
SETTLED = ENDED | {Status.NEEDS_HUMAN}

_STOPS = {Status.CANCELLED, Status.FAILED, Status.NEEDS_HUMAN}
_NEXT = {
    Status.PENDING: {Status.RUNNING},
    Status.RUNNING: {Status.SUCCEEDED, Status.WAITING_INPUT, Status.WAITING_APPROVAL, Status.PENDING},
    Status.WAITING_INPUT: {Status.PENDING},
    Status.WAITING_APPROVAL: {Status.PENDING},
    Status.NEEDS_HUMAN: {Status.PENDING, Status.WAITING_INPUT},  # A pause may have stopped it in a wait.
}


def may_move(old: Status, new: Status) -> bool:
    return old not in ENDED and new != old and new in _NEXT[old] | _STOPS
