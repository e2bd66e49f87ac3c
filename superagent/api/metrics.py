"""Prometheus metrics. They are read from the record at each scrape, so every web process gives the same numbers."""

from collections.abc import Iterator

from django.db.models import Count, Min
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from tasks import wakeups
from tasks.actions import executors
from tasks.models import Role, Task
from tasks.states import Status


class Record(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = dict(Task.objects.values_list("status").annotate(count=Count("*")))
        tasks = GaugeMetricFamily("superagent_tasks", "Tasks by status.", labels=["status"])
        for status in Status:
            tasks.add_metric([status], counts.get(status, 0))
        yield tasks
        yield from _backlog()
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


def scrape(request: HttpRequest) -> HttpResponse:
    return HttpResponse(generate_latest(Record()), content_type=CONTENT_TYPE_PLAIN_0_0_4)
