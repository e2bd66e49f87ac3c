"""Which Quotas bind whom, and what becomes of the Tasks that meet one. `metering` does the counting."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain

from django.db.models import Q, Value
from django.utils import timezone

from tasks.actions.locks import serialize
from tasks.actions.transitions import transition
from tasks.actors import Actor
from tasks.models import Meter, Quota, Task
from tasks.states import Status, WaitingFor

Scope, Period = Quota.Scope, Quota.Period
_BEGINNING = datetime(2000, 1, 1, tzinfo=UTC)
_COLUMNS = {Scope.ROLE: "role__name", Scope.PROJECT: "project__name", Scope.USER: "person"}


@dataclass(frozen=True)
class Payer:
    """Who a call counts against, by the name of each scope. A child's calls count against its first ancestor."""

    project: str
    role: str = ""
    user: str = ""
    task: str = ""

    @classmethod
    def of(cls, task: Task) -> "Payer":
        return cls(task.project.name, task.role.name, task.person, task.root_id or task.id)


def binding(quotas: Iterable[Quota], payer: Payer) -> list[Quota]:
    """A Quota that names the payer replaces the general one of its scope and period."""
    found: dict[tuple[str, str], Quota] = {}
    for quota in sorted(quotas, key=lambda quota: bool(quota.name)):
        if (name := getattr(payer, quota.scope)) and quota.name.casefold() in ("", name.casefold()):
            found[quota.scope, quota.period] = quota
    return list(found.values())


def span(period: str, now: datetime) -> tuple[datetime, datetime | None]:
    """When the present period began, and when it ends."""
    minute = now.astimezone(UTC).replace(second=0, microsecond=0)
    day = minute.replace(hour=0, minute=0)
    match period:
        case Period.MINUTE:
            return minute, minute + timedelta(minutes=1)
        case Period.HOUR:
            return minute.replace(minute=0), minute.replace(minute=0) + timedelta(hours=1)
        case Period.DAY:
            return day, day + timedelta(days=1)
        case Period.WEEK:
            return day - timedelta(days=day.weekday()), day + timedelta(days=7 - day.weekday())
        case Period.MONTH:
            return day.replace(day=1), (day.replace(day=1) + timedelta(days=31)).replace(day=1)
    return _BEGINNING, None


def tasks_of(scope: str, name: str) -> Q:
    return Q(id=name) | Q(root=name) if scope == Scope.TASK else Q(**{_COLUMNS[Scope(scope)]: name})


def at_their_limit(quotas: Collection[Quota]) -> Q:
    """The Tasks that may not start now. Claims then go one at a time, so that two cannot take the last place."""
    if all(quota.concurrent is None for quota in quotas):
        return Q()
    serialize("claim")
    running: Counter[tuple[Quota, str]] = Counter()
    rows = Task.objects.filter(status=Status.RUNNING)
    for project, role, person, root, id in rows.values_list("project__name", "role__name", "person", "root", "id"):
        payer = Payer(project, role, person, root or id)
        running.update((quota, getattr(payer, quota.scope)) for quota in binding(quotas, payer))
    full = Q()
    for (quota, name), count in running.items():
        if quota.concurrent is not None and count >= quota.concurrent:
            full |= tasks_of(quota.scope, name)
    return full


def resume_parked(changed: Quota | None, *, actor: Actor) -> None:
    """Let the Tasks that a changed Quota may have parked try again. One that still has no room parks at no cost."""
    parked = Task.objects.filter(status=Status.NEEDS_HUMAN, waiting_for=WaitingFor.QUOTA)
    if changed and changed.name:
        parked = parked.filter(tasks_of(changed.scope, changed.name))
    for task in parked.select_for_update(of=["self"], no_key=True).select_related("role").order_by("id"):
        transition(task, Status.PENDING, actor=actor, reason=f"{actor.name} changed what it may use.")


def standing() -> list[tuple[Quota, list[Meter]]]:
    """Each Quota, with the fullest few of its Meters in the present period."""
    quotas, now, parts = list(Quota.objects.all()), timezone.now(), []
    for quota in quotas:
        meters = Meter.objects.filter(scope=quota.scope, period=quota.period, starts=span(quota.period, now)[0])
        if quota.name:
            meters = meters.filter(name=quota.name)
        else:
            meters = meters.exclude(
                name__in=[q.name for q in quotas if (q.scope, q.period) == (quota.scope, quota.period)]
            )
        if quota.scope == Scope.TASK:
            meters = meters.filter(name__in=Task.objects.unfinished().values("id"))
        meters = meters.annotate(quota=Value(quota.id)).order_by("-used")
        parts += [meters.filter(measure=measure)[:5] for measure in quota.limits]
    read: list[Meter] = list(parts[0].union(*parts[1:], all=True) if len(parts) > 1 else chain(*parts))
    found = []
    for quota in quotas:
        limits, its = quota.limits, [meter for meter in read if vars(meter)["quota"] == quota.id]
        found.append((quota, sorted(its, key=lambda m: -m.used / (limits[m.measure] or 1e-9))[:5]))
    return found
