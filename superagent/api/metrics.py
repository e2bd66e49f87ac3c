"""Prometheus metrics. They are read from the record at each scrape, so every web process gives the same numbers."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Count, Min
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from superagent.api.effects import UNDELIVERED
from tasks import wakeups
from tasks.actions import executors
from tasks.models import Effect, Event, Notice, Role, Task, Verdict
from tasks.states import Status


class Record(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = dict(Task.objects.values_list("status").annotate(count=Count("*")))
        tasks = GaugeMetricFamily("superagent_tasks", "Tasks by status.", labels=["status"])
        for status in Status:
            tasks.add_metric([status], counts.get(status, 0))
        yield tasks
        yield from _backlog()
        yield from _events()
        yield _interruptions()
        yield _undelivered()
        yield GaugeMetricFamily("superagent_executors", "Executors that reported lately.", executors.present().count())


def _backlog() -> Iterator[GaugeMetricFamily]:
    pending = Task.objects.filter(status=Status.PENDING).values_list("role__capability")
    rows = pending.annotate(count=Count("*"), age=Now() - Min("updated_at"))
    waiting = {capability: (count, age.total_seconds()) for capability, count, age in rows}
    sizes = GaugeMetricFamily("superagent_backlog", "Tasks that wait for a Worker.", labels=["queue"])
    ages = GaugeMetricFamily("superagent_backlog_age_seconds", "How long the oldest has waited.", labels=["queue"])
    # An empty queue says 0, since a missing series would leave an autoscaler at its last value.
    for capability in sorted(set(Role.objects.values_list("capability", flat=True))):
        count, age = waiting.get(capability, (0, 0))
        sizes.add_metric([wakeups.work_queue(capability)], count)
        ages.add_metric([wakeups.work_queue(capability)], age)
    yield from (sizes, ages)


def _events() -> Iterator[GaugeMetricFamily]:
    decided = Event.objects.filter(decided_at__gt=Now() - timedelta(hours=1))
    counts = dict(decided.values_list("verdict").annotate(count=Count("*")))
    verdicts = GaugeMetricFamily("superagent_events", "Events decided in the last hour.", labels=["verdict"])
    for verdict in Verdict.values:
        verdicts.add_metric([verdict], counts.get(verdict, 0))
    yield verdicts
    yield GaugeMetricFamily("superagent_events_undecided", "Events with no verdict.", Event.objects.undecided().count())


def _interruptions() -> GaugeMetricFamily:
    tasks = Task.objects.filter(created_at__gt=Now() - timedelta(days=1))
    told = Notice.objects.filter(task__in=tasks, effect__isnull=False).values("task", "effect").distinct()
    meaning = "Messages sent to people for each Task, on average over the Tasks of the last day."
    return GaugeMetricFamily("superagent_interruptions_per_task", meaning, told.count() / max(tasks.count(), 1))


def _undelivered() -> GaugeMetricFamily:
    counts = dict(Effect.objects.filter(state__in=UNDELIVERED).values_list("state").annotate(count=Count("*")))
    effects = GaugeMetricFamily("superagent_effects_undelivered", "Effects that were given up on.", labels=["state"])
    for state in UNDELIVERED:
        effects.add_metric([state.value], counts.get(state, 0))
    return effects


def scrape(request: HttpRequest) -> HttpResponse:
    return HttpResponse(generate_latest(Record()), content_type=CONTENT_TYPE_PLAIN_0_0_4)
