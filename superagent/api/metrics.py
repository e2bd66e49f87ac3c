"""Prometheus metrics. They are read from the record at each scrape, so every web process gives the same numbers."""

import math
from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Count, F, Min
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse, JsonResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from superagent.api.authentication import BearerAuthentication, bearer_token
from superagent.api.effects import UNDELIVERED
from superagent.metrics import report
from superagent.metrics.definitions import FIGURES, Sums
from tasks import wakeups
from tasks.actions.execution import placement
from tasks.actions.governance import platform
from tasks.actions.outbox import effects
from tasks.actors import Actor
from tasks.models import Alarm, Effect, Event, Platform, Role, Task, Verdict
from tasks.states import Status
from watchdog import platform_health

_ANYONE = Actor("prometheus", is_platform=True)


class Record(Collector):
    def __init__(self, reader: Actor | None) -> None:
        self.reader = reader

    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = dict(Task.objects.values_list("status").annotate(count=Count("*")))
        tasks = GaugeMetricFamily("superagent_tasks", "Tasks by status.", labels=["status"])
        for status in Status:
            tasks.add_metric([status], counts.get(status, 0))
        yield tasks
        yield from _backlog()
        yield from _events()
        yield from _figures(self.reader)
        yield _undelivered()
        yield from _watchdog()
        yield GaugeMetricFamily("superagent_paused", "1 if all is paused.", bool(platform.current().paused_at))
        yield GaugeMetricFamily("superagent_executors", "Executors that reported lately.", placement.present().count())


def _backlog() -> Iterator[GaugeMetricFamily]:
    pending = Task.objects.filter(status=Status.PENDING).values_list("role__capability")
    rows = pending.annotate(count=Count("*"), age=Now() - Min("updated_at"))
    waiting = {capability: (count, age.total_seconds()) for capability, count, age in rows}
    sizes = GaugeMetricFamily("superagent_backlog", "Tasks, Events or Effects that are due.", labels=["queue"])
    ages = GaugeMetricFamily("superagent_backlog_age_seconds", "How long the oldest has waited.", labels=["queue"])
    # An empty queue says 0, since a missing series would leave an autoscaler at its last value.
    for capability in sorted(set(Role.objects.values_list("capability", flat=True))):
        count, age = waiting.get(capability, (0, 0))
        sizes.add_metric([wakeups.work_queue(capability)], count)
        ages.add_metric([wakeups.work_queue(capability)], age)
    events = Event.objects.undecided().filter(due_at__lte=Now())
    for queue, due in ((wakeups.ROUTE_QUEUE, events), (wakeups.DELIVER_QUEUE, effects.due.queryset())):
        found = due.aggregate(count=Count("*"), age=Now() - Min("due_at"))
        sizes.add_metric([queue], found["count"])
        ages.add_metric([queue], found["age"].total_seconds() if found["age"] else 0)
    yield from (sizes, ages)


def _events() -> Iterator[GaugeMetricFamily]:
    decided = Event.objects.filter(decided_at__gt=Now() - timedelta(hours=1))
    counts = dict(decided.values_list("verdict").annotate(count=Count("*")))
    verdicts = GaugeMetricFamily("superagent_events", "Events decided in the last hour.", labels=["verdict"])
    for verdict in Verdict.values:
        verdicts.add_metric([verdict], counts.get(verdict, 0))
    yield verdicts
    yield GaugeMetricFamily("superagent_events_undecided", "Events with no verdict.", Event.objects.undecided().count())


def _figures(reader: Actor | None) -> Iterator[GaugeMetricFamily]:
    """The last 24 hours'. Anyone may scrape, so Projects and Roles are named only to a reader with a token."""
    made = report.make(reader or _ANYONE, report.Period.DAY)
    groups: list[tuple[str, str, dict[str, Sums]]] = [("", "", {"": made.whole})]
    if reader:
        groups += [("_by_project", "project", made.projects), ("_by_role", "role", made.roles)]
    for suffix, label, members in groups:
        ended = GaugeMetricFamily(f"superagent_tasks_ended{suffix}", "Tasks that ended in the last 24 hours.")
        families = {f: GaugeMetricFamily(f"superagent_{f.name}{suffix}", str(f.meaning)) for f in FIGURES}
        for name, sums in members.items():
            labels = {label: name} if label else {}
            ended.add_sample(ended.name, labels, sums["tasks"])
            for figure, family in families.items():
                reading = figure.read(sums)
                # NaN stays NaN in a sum, where a zero or a missing series would pass for a known value.
                for part, value in (reading.parts or {"": reading.value}).items():
                    with_part = labels | {"part": part} if part else labels
                    family.add_sample(family.name, with_part, math.nan if value is None else value)
        yield from (ended, *families.values())


def _undelivered() -> GaugeMetricFamily:
    counts = dict(Effect.objects.filter(state__in=UNDELIVERED).values_list("state").annotate(count=Count("*")))
    effects = GaugeMetricFamily("superagent_effects_undelivered", "Effects that were given up on.", labels=["state"])
    for state in UNDELIVERED:
        effects.add_metric([state.value], counts.get(state, 0))
    return effects


def _watchdog() -> Iterator[GaugeMetricFamily]:
    age = Platform.objects.annotate(age=Now() - F("scanned_at")).values_list("age", flat=True).get()
    seconds = math.inf if age is None else age.total_seconds()
    yield GaugeMetricFamily("superagent_watchdog_scan_age_seconds", "Since the Watchdog's last scan.", seconds)
    # Not by what each is about, which may name a Project.
    counts = dict(Alarm.objects.filter(cleared_at=None).values_list("kind").annotate(count=Count("*")))
    alarms = GaugeMetricFamily("superagent_alarms", "Open Alarms.", labels=["kind"])
    for kind in platform_health.Kind:
        alarms.add_metric([kind.value], counts.get(kind, 0))
    yield alarms


def scrape(request: HttpRequest) -> HttpResponse:
    try:
        reader = BearerAuthentication().authenticate(Request(request))[1] if bearer_token(request) else None
    except AuthenticationFailed as refusal:
        return JsonResponse({"detail": refusal.detail}, status=401)
    return HttpResponse(generate_latest(Record(reader)), content_type=CONTENT_TYPE_PLAIN_0_0_4)
