import math
from datetime import timedelta

import pytest
from django.conf import settings as configured
from django.db.models.functions import Now
from prometheus_client.parser import text_string_to_metric_families

from tasks import limits
from tasks.actions.execution import commands, task_leases
from tasks.actions.governance import watches
from tasks.models import Event, Executor, Message, Platform
from watchdog import scan

pytestmark = pytest.mark.django_db

REPORT = {"name": "one", "url": "http://127.0.0.1:1", "isolation": "none", "problem": "", "tasks": [], "finished": []}


def report(client, token=configured.EXECUTOR_TOKEN, **fields):
    headers = {"Authorization": f"Bearer {token}"}
    return client.post("/executors/report/", REPORT | fields, content_type="application/json", headers=headers)


def test_web_is_ready_with_no_executor_unless_asked_for_one(client):
    assert [client.get(probe).status_code for probe in ("/healthz", "/readyz", "/readyz?executor")] == [200, 200, 503]
    assert report(client, tasks=["gone"]).json() == {"awaited": [], "idle": {}, "ended": ["gone"], "paused": []}
    assert client.get("/readyz?executor").status_code == 200


@pytest.mark.parametrize(("expected", "sent"), [("right", "wrong"), ("right", "\xff"), ("right", ""), ("", "")])
def test_a_report_needs_the_executor_token(client, settings, expected, sent):
    settings.EXECUTOR_TOKEN = expected
    assert (report(client, sent).status_code, Executor.objects.count()) == (401, 0)


def test_a_large_report_with_odd_output_ends_its_command(client, leased):
    lease = leased()
    report(client)
    task_leases.update(lease, executor="one")
    commands.begin(lease, "c1", "make")
    ending = {"exit_code": 2, "output": "\0\ud83d" + "x" * limits.REQUEST_BYTES, "stopped": "", "seconds": 9}
    assert report(client, finished=[{"task": lease.task_id, "id": "c1", "ending": ending}]).status_code == 200
    assert Message.objects.get().data["output"].startswith("\ufffd\ufffdx")


def test_a_wrong_or_oversized_report_is_refused(client):
    assert report(client, tasks="all").status_code == 400
    assert report(client, problem="x" * 5_000_000).status_code == 413


@pytest.fixture
def scrape(client):
    def read():
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    return read


def test_metrics_count_verdicts(scrape, api, starting):
    api.tell(), api.tell(kind="job", conversation="ops", addressed=True)
    Event.objects.undecided().update(due_at="2000-01-01T00:00Z")
    now = scrape()
    assert (now["superagent_events", "started"], now["superagent_events", "ignored"]) == (1, 0)
    assert now["superagent_events_undecided",] == now["superagent_backlog", "route"] == 1
    assert now["superagent_backlog_age_seconds", "route"] > 0


def test_metrics_count_tasks_and_the_backlog(scrape, api, leased):
    assert scrape()["superagent_backlog", "work.code"] == 0
    leased(), api.start(), api.start()
    now = scrape()
    assert (now["superagent_tasks", "running"], now["superagent_tasks", "failed"]) == (1, 0)
    assert now["superagent_backlog", "work.code"] == 2
    assert now["superagent_backlog_age_seconds", "work.code"] > 0


def test_metrics_show_how_long_the_scan_has_been_silent(scrape):
    age = ("superagent_watchdog_scan_age_seconds",)
    assert scrape()[age] == math.inf
    Platform.objects.update(scanned_at=Now() - timedelta(hours=1))
    assert scrape()[age] >= 3600
    scan.scan_tasks()
    assert 0 <= scrape()[age] < 3600


def test_metrics_count_alarms_until_they_are_cleared(scrape):
    watches.sync_alarms([watches.Fault("backlog", queue, "Add Workers.") for queue in ("work.a", "work.b")])
    now = scrape()
    assert (now["superagent_alarms", "backlog"], now["superagent_alarms", "no_executor"]) == (2, 0)
    watches.sync_alarms([])
    assert scrape()["superagent_alarms", "backlog"] == 0
