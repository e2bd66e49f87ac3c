"""Record the start and end of Commands: shell commands that run for more than a few seconds."""

from base64 import b64decode
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now

from tasks.actions import audit
from tasks.actions.execution import artifacts
from tasks.actions.execution.task_leases import Lease, lock_leased
from tasks.actions.tasks import inbox, outcomes
from tasks.actions.tasks.transitions import lock, open_commands
from tasks.actors import EXECUTOR
from tasks.models import Command, Message
from tasks.states import WaitingFor
from tasks.text.cleaning import clean
from tasks.text.redaction import redact

STOPPED_BY_MODEL = "stop_command was called"


@dataclass(frozen=True)
class Ending:
    """How a command ended. If it did not exit by itself, `stopped` says why."""

    exit_code: int | None = None
    output: str = ""
    stopped: str = ""
    seconds: float = 0.0

    @classmethod
    def read(cls, sent: dict[str, Any]) -> "Ending":
        return cls(**{each.name: sent[each.name] for each in fields(cls) if each.name in sent})

    def spilled(self, task_id: str, call_id: str, whole: str) -> "Ending":
        """Store the full output as an artifact and refer to it. An executor sends it in base64 if it cut `output`."""
        if not whole:
            return self
        reference = artifacts.spill(task_id, call_id, b64decode(whole).decode(errors="replace"))
        return replace(self, output=f"{self.output.rstrip()}\n[The whole output is {reference}.]")


@transaction.atomic
def begin(lease: Lease, call_id: str, command: str) -> None:
    """Record that a call's command goes on. It is safe to repeat."""
    task = lock_leased(lease)
    if not find(task.id, call_id):
        shown = redact(clean(command), task.project_id)
        Command.objects.create(task=task, call_id=call_id, executor_id=task.executor_id, command=shown)


@transaction.atomic
def wait_for(lease: Lease, call_id: str, command: str, reason: str) -> bool:
    """Park a Task whose call waits for its command, unless that has ended or the model is needed."""
    begin(lease, call_id, command)
    if call_id not in open_ids(lease.task_id) or model_is_needed(lease.task_id, call_id):
        return False
    return outcomes.park(lease, WaitingFor.COMMAND, reason, despite_mail=True)


def model_is_needed(task_id: str, call_id: str) -> bool:
    """Say whether the inbox has news. A resume is none, nor is the end of this command or of one that was stopped."""
    # An approver's note is read after the command that it approved.
    can_wait = Q(kind=Message.Kind.RESUMED) | Q(data__has_key="approved")
    news = inbox.waiting(task_id).exclude(can_wait).values_list("data__call_id", "data__stopped")
    return any(id != call_id and stopped != STOPPED_BY_MODEL for id, stopped in news)


@transaction.atomic
def forget(lease: Lease, command: Command) -> None:
    """Delete a Command that never ran, and its ending, so that its call can be made again."""
    lock_leased(lease)
    if ending := unread_ending(command):
        ending.delete()
    command.delete()


def unread_ending(command: Command) -> Message | None:
    return inbox.waiting(command.task_id).filter(kind=Message.Kind.COMMAND, data__call_id=command.call_id).first()


def mark_read(ending: Message, step: int) -> None:
    Message.objects.filter(id=ending.id).update(state=Message.State.DELIVERED, step=step)


@transaction.atomic
def end(task_id: str, call_id: str, ending: Ending) -> None:
    """End the Command, put its result in the inbox and wake the Task. It needs no lease, and is safe to repeat."""
    task = lock(task_id)
    command = task.commands.filter(call_id=call_id, ended_at=None).first()
    if command is None:
        return
    Command.objects.filter(id=command.id).update(
        ended_at=Now(), exit_code=ending.exit_code, stopped=clean(ending.stopped)
    )
    audit.record("command.ended", actor=EXECUTOR, task_id=task.id, call=call_id, exit_code=ending.exit_code)
    data = {"call_id": call_id, "command": command.command, **asdict(ending)}
    inbox.put(task, Message.Kind.COMMAND, actor=EXECUTOR, data=data)


@transaction.atomic
def abandon(lease: Lease) -> int:
    """End the open Commands of a Task that called `finish`, and return how many there were."""
    return lock_leased(lease).commands.filter(ended_at=None).update(ended_at=Now(), stopped="its Task called finish")


def find(task_id: str, call_id: str) -> Command | None:
    return Command.objects.filter(task=task_id, call_id=clean(call_id)).first()


def open_ids(task_id: str) -> list[str]:
    return list(open_commands(task_id).order_by("id").values_list("call_id", flat=True))


def any_open(task_id: str) -> bool:
    return open_commands(task_id).exists()


def any_unread_ending(task_id: str) -> bool:
    return inbox.waiting(task_id).filter(kind=Message.Kind.COMMAND).exists()
