"""Track text from outside the team. A Memory that a Task writes after reading such text waits for review."""

from collections.abc import Iterable

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce

from tasks.models import Artifact, Event, Task, Verdict


def _outsider_events() -> QuerySet[Event]:
    """Select Events from bots, those that quote an outsider, and those whose author has no rights here."""
    received = Event.objects.exclude(verdict__in=[Verdict.ECHO, Verdict.NOT_ALLOWED])
    return received.filter(Q(bot=True) | Q(quotes_outsider=True) | Q(user=None, granted=0))


def has_read_outsiders(task: Task) -> bool:
    """Check the Task's whole Thread, since its goal and background come from there, even after a retry or follow-up."""
    return (
        _outsider_events().filter(Q(thread=task.thread_id, verdict__isnull=False) | Q(id=task.origin_id or 0)).exists()
        or Task.objects.filter(thread=task.thread_id, read_outsiders=True).exists()
    )


def untrusted_among(references: Iterable[str]) -> set[str]:
    """Return the references to outsiders' Events, and to Tasks and artifacts whose Thread received outsiders' text."""
    parts = [reference.partition(":") for reference in references]
    began_outside = Exists(_outsider_events().filter(id=Coalesce(OuterRef("root__origin"), OuterRef("origin"))))
    received = Exists(_outsider_events().filter(thread=OuterRef("thread"), task__isnull=False))
    exposed = Task.objects.filter(
        began_outside | received | Exists(Task.objects.filter(thread=OuterRef("thread"), read_outsiders=True))
    )
    tables = {
        "event": _outsider_events(),
        "task": exposed,
        "artifact": Artifact.objects.filter(Exists(exposed.filter(id=OuterRef("task")))),
    }
    return {
        f"{kind}:{id}"
        for kind, rows in tables.items()
        for id in rows.filter(id__in=[id for each, _, id in parts if each == kind]).values_list("id", flat=True)
    }
