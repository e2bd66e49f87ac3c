"""Counting against Quotas. A call reserves what it may use before it is made, so many at once cannot overshoot."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from django.db.models import Exists, F, FloatField, Func, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from tasks.actions import quotas
from tasks.actions.leases import Lease
from tasks.models import Meter, Quota, Reservation, Task
from tasks.models.quotas import COST, TOKENS
from tasks.postgres.prepared import Prepared, insert, run
from tasks.renewing import renewing
from tasks.states import Status

# A caller with no lease renews its reservation, as nothing else would show its death.
UNRENEWED = timedelta(seconds=30)

Amounts = Mapping[str, float]


@dataclass(frozen=True)
class Gauge:
    """One limit of one Quota, and the Meter that it binds."""

    quota: Quota
    name: str
    measure: str
    limit: float
    ends: datetime | None
    meter: int


@dataclass(frozen=True)
class Reading:
    """A Meter just before a reservation."""

    gauge: Gauge
    used: float
    held: float

    @property
    def unspent(self) -> float:
        return self.gauge.limit - self.used

    @property
    def free(self) -> float:
        return self.unspent - self.held


@dataclass(frozen=True)
class Grant:
    reservation: int | None  # None if some Meter has no room.
    readings: list[Reading]


class OutOfQuota(Exception):
    """`until` is when waiting would help. It is `brief` if that is too soon to trouble a person."""

    def __init__(self, reason: str, until: datetime | None = None, *, brief: bool = False) -> None:
        super().__init__(reason)
        self.until, self.brief = until, brief

    @classmethod
    def at(cls, reading: Reading) -> "OutOfQuota":
        gauge = reading.gauge
        tool = gauge.measure.partition(":")[2]
        amount = (
            f"${gauge.limit:,.4g}"
            if gauge.measure == COST
            else f"{gauge.limit:,.0f} {'calls of ' + tool if tool else TOKENS}"
        )
        whose = "" if gauge.quota.name or gauge.quota.scope == Quota.Scope.TASK else f" in {gauge.name}"
        wait = f", or wait until {gauge.ends:%Y-%m-%d %H:%M} UTC" if gauge.ends else ""
        reason = f"The Quota of {amount} for {gauge.quota} has no room left{whose}: raise it{wait}."
        return cls(reason, gauge.ends, brief=gauge.quota.period == Quota.Period.MINUTE)


# Every Worker of a Project shares one Meter, so its lock must not be held while the disk flushes. The Step that follows
# is flushed, and takes this along. Locks are taken in the order of ids, so two calls cannot deadlock.
_RESERVE = """
WITH meter AS (
    SELECT meter.id, used, held, wanted.amount, wanted.most
    FROM tasks_meter meter
    JOIN unnest(%(meters)s::bigint[], %(amounts)s::float8[], %(limits)s::float8[])
        AS wanted (id, amount, most) USING (id)
    ORDER BY meter.id FOR NO KEY UPDATE OF meter
), room AS (
    SELECT FROM meter HAVING bool_and(used + held + amount <= most + 1e-9)
), holding AS (
    UPDATE tasks_meter SET held = tasks_meter.held + meter.amount FROM meter, room WHERE tasks_meter.id = meter.id
), made AS (
    INSERT INTO tasks_reservation (meters, amounts, task_id, fence, expires_at)
    SELECT %(meters)s::bigint[], %(amounts)s::float8[], %(task)s, %(fence)s, now() + %(life)s FROM room RETURNING id
)
SELECT id, used, held, (SELECT id FROM made), set_config('synchronous_commit', 'off', true) FROM meter
"""
_SETTLE = """
WITH ended AS (
    DELETE FROM tasks_reservation WHERE id = %(reservation)s RETURNING meters, amounts
), meter AS (
    SELECT meter.id, part.amount, coalesce(part.used, part.amount) AS used
    FROM ended, unnest(ended.meters, ended.amounts, %(used)s::float8[]) AS part (id, amount, used)
    JOIN tasks_meter meter USING (id)
    ORDER BY meter.id FOR NO KEY UPDATE OF meter
)
UPDATE tasks_meter SET held = greatest(held - meter.amount, 0), used = tasks_meter.used + meter.used
FROM meter WHERE tasks_meter.id = meter.id RETURNING set_config('synchronous_commit', 'off', true)
"""


class Budget:
    """One payer's Meters. It is made anew when the Quotas change."""

    def __init__(self, all_quotas: Iterable[Quota], payer: quotas.Payer, lease: Lease | None = None) -> None:
        self._payer, self._lease = payer, lease or Lease("", 0)
        self._limits = [(q, measure, n) for q in quotas.binding(all_quotas, payer) for measure, n in q.limits.items()]
        self._meters: dict[tuple[int, str, datetime], int] = {}

    def limits(self, measure: str) -> bool:
        return any(measure == limited for _, limited, _ in self._limits)

    def reserve(self, amounts: Amounts) -> Grant:
        """Hold these amounts on every Meter that they count against, or on none. Call it outside a transaction."""
        gauges = [self._gauge(*limit) for limit in self._limits if limit[1] in amounts]
        if not gauges:
            return Grant(0, [])
        parameters: dict[str, Any] = {
            "meters": [gauge.meter for gauge in gauges],
            "amounts": [float(amounts[gauge.measure]) for gauge in gauges],
            "limits": [gauge.limit for gauge in gauges],
            "task": self._lease.task_id,
            "fence": self._lease.fence,
            "life": UNRENEWED,
        }
        rows = {row[0]: row for row in run(_RESERVE, parameters)}
        return Grant(rows[gauges[0].meter][3], [Reading(gauge, *rows[gauge.meter][1:3]) for gauge in gauges])

    def keeping(self, grant: Grant) -> AbstractContextManager[None]:
        """Hold a reservation for as long as its call takes."""
        if self._lease.task_id or not grant.reservation:
            return nullcontext()
        held = Reservation.objects.filter(id=grant.reservation)
        return renewing(lambda: held.update(expires_at=Now() + UNRENEWED))

    def count_call(self, tool: str) -> None:
        grant = self.reserve({f"calls:{tool}": 1})
        if grant.reservation is None:
            raise OutOfQuota.at(min(grant.readings, key=lambda reading: reading.free))
        settle(grant, {f"calls:{tool}": 1})

    def _gauge(self, quota: Quota, measure: str, limit: float) -> Gauge:
        name, (starts, ends) = getattr(self._payer, quota.scope), quotas.span(quota.period, timezone.now())
        if (quota.id, measure, starts) not in self._meters:
            self._meters[quota.id, measure, starts] = _meter(quota, name, measure, starts)
        return Gauge(quota, name, measure, limit, ends, self._meters[quota.id, measure, starts])


_METER_KEY = ("scope", "name", "period", "measure", "starts")
_found = Prepared(
    lambda *key: Meter.objects.filter(**dict(zip(_METER_KEY, key, strict=True))).values_list("id", flat=True)
)
_COLUMNS = {TOKENS: F("prompt_tokens") + F("completion_tokens"), COST: F("cost")}


def _meter(quota: Quota, name: str, measure: str, starts: datetime) -> int:
    """A new Meter starts from what the period's Tasks have used, as a Quota may be set in the middle of a period."""
    key = quota.scope, name, quota.period, measure, starts
    if found := _found.first(*key):
        return found
    used = _used(quota.scope, measure).first(name, starts) if measure in _COLUMNS else 0
    meter = Meter(**dict(zip(_METER_KEY, key, strict=True)), used=used or 0)
    return meter.id if insert(meter, unless_present=True) else _found.all(*key)[0]


@cache
def _used(scope: str, measure: str) -> Prepared[float | None]:
    total = Func(_COLUMNS[measure], function="SUM", output_field=FloatField())
    return Prepared(
        lambda name, since: Task.objects.filter(quotas.tasks_of(scope, name), created_at__gte=since).values_list(
            total, flat=True
        )
    )


def settle(grant: Grant, used: Amounts) -> None:
    """Replace what a call held with what it used."""
    if grant.reservation:
        _settle(grant.reservation, [float(used.get(reading.gauge.measure, 0)) for reading in grant.readings])


def _settle(reservation: int, used: list[float]) -> None:
    run(_SETTLE, {"reservation": reservation, "used": used})


@Prepared
def _abandoned() -> QuerySet[Reservation, int]:
    leased = Task.objects.filter(id=OuterRef("task_id"), fence=OuterRef("fence"), status=Status.RUNNING)
    abandoned = Q(task_id="", expires_at__lt=Now()) | ~Q(task_id="") & ~Exists(leased)
    return Reservation.objects.filter(abandoned).values_list("id", flat=True)[:500]


def settle_abandoned() -> None:
    """Nobody knows what the call of a dead caller used, so it counts as all that it reserved."""
    for reservation in _abandoned.all():
        _settle(reservation, [])
