import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from superagent.channels import http
from superagent.channels.errors import Rejected
from superagent.stack import ports
from superagent.stack.home import cache_folder
from superagent.stack.locks import locked
from tasks.models import Event, Task, Verdict
from tests.channels import apply, connect, heard
from tests.stack import until


def alert(host, status="firing", since="2026-03-01T10:00:00Z", severity="critical", **annotations):
    labels = {"alertname": "DiskFull", "host": host, "severity": severity}
    return {"status": status, "labels": labels, "annotations": annotations, "startsAt": since}


def group(*alerts, name="DiskFull"):
    return {
        "version": "4",
        "groupKey": f'{{}}:{{alertname="{name}"}}',
        "status": "firing" if any(each["status"] == "firing" for each in alerts) else "resolved",
        "groupLabels": {"alertname": name},
        "commonLabels": {"alertname": name},
        "commonAnnotations": {"runbook": "https://wiki.example/disk"},
        "alerts": alerts,
    }


@pytest.fixture
def post(db, client):
    connect("alerts", "alertmanager", token="s3cret")

    def send(body, authorization="Bearer s3cret"):
        headers = {"Authorization": authorization}
        return client.post("/hooks/alerts/", json.dumps(body), "application/json", headers=headers).status_code

    return send


def test_a_firing_group_is_one_readable_event_from_a_bot(post):
    assert post(group(alert("db1", summary="97% used"), alert("db2", severity="warning"))) == 200
    event = Event.objects.get()
    assert (event.kind, event.priority, event.bot, event.conversation) == ("alert.firing", 50, True, "")
    assert event.subject.startswith("alerts:DiskFull/")
    assert event.text.splitlines() == [
        "Alert DiskFull (2 firing)",
        "runbook: https://wiki.example/disk",
        "- firing since 2026-03-01T10:00:00 host=db1, severity=critical",
        "  summary: 97% used",
        "- firing since 2026-03-01T10:00:00 host=db2, severity=warning",
    ]


def test_a_repeat_counts_once_though_its_order_and_values_differ(post):
    post(group(alert("db1", summary="97% used"), alert("db2")))
    assert post(group(alert("db2"), alert("db1", summary="98% used"))) == 200
    assert Event.objects.count() == 1


def test_each_change_of_a_group_reaches_the_task_that_a_rule_started_for_it(transactional_db, post):
    apply(rules=[{"name": "pages", "when": {"kind": "alert.firing"}, "then": "start"}])
    post(group(alert("db1")))
    post(group(alert("db1"), alert("db2")))
    post(group(alert("db1"), alert("db2", "resolved")))
    post(group(alert("db1")))
    post(group(alert("db1", "resolved")))
    post(group(alert("db1", since="2026-03-01T12:00:00Z")))
    events = heard()
    assert [event.verdict for event in events] == [Verdict.STARTED, *[Verdict.DELIVERED] * 4]
    assert [(event.kind, event.priority) for event in events[3:]] == [("alert.resolved", 0), ("alert.firing", 50)]
    assert {event.task for event in events} == {Task.objects.get()}


def test_the_repeat_after_one_of_its_alerts_resolved_is_no_news(transactional_db, post):
    post(group(alert("db1"), alert("db2")))
    post(group(alert("db1"), alert("db2", "resolved")))
    post(group(alert("db1")))
    assert [event.verdict == Verdict.IGNORED for event in heard()] == [False, False, True]


def test_two_groups_are_two_subjects(post):
    post(group(alert("db1")))
    post(group(alert("db1"), name="Slow"))
    assert len({event.subject for event in Event.objects.all()}) == 2


def test_a_large_group_lists_some_and_counts_the_rest(post):
    post(group(*(alert(f"db{number}") for number in range(30))) | {"truncatedAlerts": 5})
    assert Event.objects.get().text.endswith("… and 15 more.")


@pytest.mark.parametrize("authorization", ["", "Bearer wrong", "s3cret", "Bearer é"])
def test_a_wrong_token_stores_nothing(post, authorization):
    assert (post(group(alert("db1")), authorization), Event.objects.count()) == (401, 0)


def test_with_no_token_set_nothing_is_taken_and_doctor_says_so(post):
    channel = connect("alerts", "alertmanager", token="")
    assert post(group(alert("db1")), "Bearer ") == 401
    with pytest.raises(Rejected, match="no `token`"):
        channel.check()


@pytest.mark.parametrize("body", [[], {}, {"alerts": "x"}, {"status": "firing", "alerts": [1]}, group({"status": ""})])
def test_a_body_of_another_shape_is_refused(post, body):
    assert (post(body), Event.objects.count()) == (400, 0)


def alertmanager_program() -> Path:
    """conda-forge has none, so Debian's package is unpacked."""
    if found := shutil.which("alertmanager") or shutil.which("prometheus-alertmanager"):
        return Path(found)
    folder = cache_folder() / "programs" / "alertmanager"
    program = folder / "usr" / "bin" / "prometheus-alertmanager"
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock"):
        if not (folder / ".complete").exists():
            # With lists of its own, apt needs no root, and works on a machine that has never updated.
            (folder / "lists" / "partial").mkdir(parents=True, exist_ok=True)
            apt = ["apt-get", "-q", "-o", f"Dir::State::Lists={folder / 'lists'}", "-o", f"Dir::Cache={folder}"]
            subprocess.run([*apt, "update"], check=True)
            subprocess.run([*apt, "download", "prometheus-alertmanager"], cwd=folder, check=True)
            subprocess.run(["dpkg", "-x", max(folder.glob("*.deb")), folder], check=True)
            shutil.rmtree(folder / "lists")
            # Debian's build has the place of its templates compiled in. A relative path of that length replaces it.
            program.write_bytes(program.read_bytes().replace(b"/usr/share/prometheus", b"..///share/prometheus"))
            (folder / ".complete").touch()
    return program


@pytest.fixture
def alertmanager(live_server, tmp_path):
    hook = {"url": f"{live_server.url}/hooks/alerts/", "http_config": {"authorization": {"credentials": "s3cret"}}}
    timing = {"group_wait": "0s", "group_interval": "200ms", "repeat_interval": "200ms"}
    configuration = {
        "route": {"receiver": "agent", "group_by": ["alertname"], **timing},
        "receivers": [{"name": "agent", "webhook_configs": [hook]}],
    }
    (tmp_path / "alertmanager.yml").write_text(json.dumps(configuration))
    program, port = alertmanager_program(), next(ports.free_ports())
    command = [program, f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]
    command += [f"--config.file={tmp_path / 'alertmanager.yml'}", f"--storage.path={tmp_path}"]
    with subprocess.Popen(command, cwd=program.parent, env={}) as process:
        try:
            until("Alertmanager is ready", lambda: process.poll() is not None or ports.answers(port, "/-/ready"))
            assert process.poll() is None
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.mark.slow
def test_a_real_alertmanager_fires_repeats_resolves_and_fires_again(transactional_db, alertmanager):
    connect("alerts", "alertmanager", token="s3cret")

    def tell(**times):
        body = alert("db1", summary="97% used") | {name: moment.isoformat() for name, moment in times.items()}
        del body["status"]
        http.require_success(http.send("POST", f"{alertmanager}/api/v2/alerts", json=[body]))

    def sent():
        lines = http.send("GET", f"{alertmanager}/metrics").text.splitlines()
        counter = 'alertmanager_notifications_total{integration="webhook"'
        return sum(float(line.split()[-1]) for line in lines if line.startswith(counter))

    began = datetime.now(UTC) - timedelta(minutes=5)
    tell(startsAt=began)
    until("it has repeated itself", lambda: sent() >= 4)
    assert "summary: 97% used" in Event.objects.get().text
    tell(startsAt=began, endsAt=datetime.now(UTC))
    until("it is resolved", lambda: Event.objects.count() == 2)
    tell(startsAt=datetime.now(UTC))
    until("it fires again", lambda: Event.objects.count() == 3)
    events = heard()
    assert [event.kind for event in events] == ["alert.firing", "alert.resolved", "alert.firing"]
    assert len({event.subject for event in events}) == 1
    assert not {event.verdict for event in events} & {Verdict.IGNORED, Verdict.NOT_ALLOWED}
