"""Which words came from outside the team, so that what a Task remembers after reading them waits for review."""

from collections.abc import Iterable

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce

from tasks.models import Artifact, Event, Task, Verdict


def _outsider_events() -> QuerySet[Event]:
    """What a bot wrote, or someone with no rights here whom a Rule or a Subscription let through."""
    heard = Event.objects.exclude(verdict__in=[Verdict.ECHO, Verdict.NOT_ALLOWED])
    return heard.filter(Q(bot=True) | Q(quotes_outsider=True) | Q(user=None, granted=0))


def has_read_outsiders(task: Task) -> bool:
    """Its goal and background come from its Thread, also when a person has retried, promoted or followed it up."""
    return (
        _outsider_events().filter(Q(thread=task.thread_id, verdict__isnull=False) | Q(id=task.origin_id or 0)).exists()
        or Task.objects.filter(thread=task.thread_id, read_outsiders=True).exists()
    )


def untrusted_among(references: Iterable[str]) -> set[str]:
    """Outsiders' Events, and the Tasks whose Thread heard or read outsiders, as those may repeat them."""
    parts = [reference.partition(":") for reference in references]
    began_outside = Exists(_outsider_events().filter(id=Coalesce(OuterRef("root__origin"), OuterRef("origin"))))
    heard = Exists(_outsider_events().filter(thread=OuterRef("thread"), task__isnull=False))
    swayed = Task.objects.filter(
        began_outside | heard | Exists(Task.objects.filter(thread=OuterRef("thread"), read_outsiders=True))
    )
    tables = {
        "event": _outsider_events(),
        "task": swayed,
        "artifact": Artifact.objects.filter(Exists(swayed.filter(id=OuterRef("task")))),
    }
    return {
        f"{kind}:{id}"
        for kind, rows in tables.items()
        for id in rows.filter(id__in=[id for each, _, id in parts if each == kind]).values_list("id", flat=True)
    }
