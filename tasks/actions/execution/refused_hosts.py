"""Record the hosts that a Task's sandbox was refused, each with the setting that would allow it."""

from dataclasses import dataclass
from typing import Annotated

from django.db import transaction
from pydantic import Field

from tasks.actions import audit
from tasks.actions.tasks.transitions import lock
from tasks.actors import EXECUTOR
from tasks.models import Task
from tasks.models.roles import NETWORKS
from tasks.text.redaction import redact
from tasks.text.templates import render_macro

MOST_SHOWN = 20

_TEXTS = "prompts/network.j2"


@dataclass(frozen=True)
class Blocked:
    """A refused host, as an executor reports it."""

    host: Annotated[str, Field(pattern=r"^[-a-z0-9_.:\[\]]{1,300}$")]
    cause: Annotated[str, Field(max_length=50)]


def note(task_id: str, blocked: list[Blocked], output: str) -> str:
    """Record refused hosts on the Task, once each. Return the command's output with a line added for each."""
    if not blocked:
        return output
    with transaction.atomic():
        task = lock(task_id)
        hosts = [{"host": each.host, "remedy": _remedy(task, each)} for each in blocked[:MOST_SHOWN]]
        new = [each for each in redact(hosts, task.project_id) if each not in task.refused_hosts]
        if new:
            Task.objects.filter(id=task.id).update(refused_hosts=[*task.refused_hosts, *new][-MOST_SHOWN:])
            audit.record("network.refused", actor=EXECUTOR, task_id=task.id, hosts=[each["host"] for each in new])
    return render_macro(_TEXTS, "refused", output=output, hosts=hosts)


def _remedy(task: Task, blocked: Blocked) -> str:
    narrowest = min(task.roles, key=lambda role: NETWORKS.index(role.network_for(has_setup=bool(task.setup_command))))
    return render_macro(_TEXTS, "remedy", **vars(blocked), role=narrowest.name, speculative=task.speculative)
