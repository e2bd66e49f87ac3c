import json
import time
import tracemalloc

import pytest

from superagent.channels import json_body
from tasks import limits
from tasks.actions.execution.artifacts import open_for_people
from tasks.models import Event, Verdict
from tests.channels import apply, connect, heard, signature
from tests.scripted_model import finish

SECRET = "a-secret-0123456789"
TOKEN = "gh" + "p_" + "a1B2" * 9


@pytest.fixture
def post(transactional_db, client):
    connect("tools", "webhook", secret=SECRET)
    apply(rules=[{"name": "all", "when": {"payload": {"stage": "live"}}, "then": "start"}])

    def send(message):
        body, now = json.dumps(message).encode(), str(int(time.time()))
        headers = {"webhook-id": "1", "webhook-timestamp": now, "webhook-signature": signature(SECRET, "1", now, body)}
        return client.post("/hooks/tools/", body, "application/json", headers=headers)

    return send


def test_a_long_text_reaches_its_task_whole_and_says_where(post):
    text = "One, two, [three].\n" * 700_000 + TOKEN
    assert [post({"text": text, "payload": {"stage": "live"}}).status_code for _ in range(2)] == [200, 200]
    [event] = heard()
    assert (event.verdict, event.attachments.count()) == (Verdict.STARTED, 1)
    assert event.task.goal.endswith("more characters; the whole is in the attachment whole-message.txt]")
    artifact = event.task.artifacts.get()
    assert artifact.file.read().decode() == text
    assert open_for_people(artifact).read().decode() == text.replace(TOKEN, "[redacted]")


def test_a_text_at_the_limit_is_left_alone(post):
    post({"text": "x" * limits.MESSAGE_CHARACTERS})
    assert [(len(event.text), event.attachments.count()) for event in heard()] == [(limits.MESSAGE_CHARACTERS, 0)]


def test_a_large_payload_is_attached_and_rules_still_read_its_small_fields(post):
    payload = {"log": "x" * 2_000_000, "rows": [{"n": "y" * 50}] * 50_000, "stage": "live"}
    post({"text": "It failed.", "payload": payload})
    [event] = heard()
    assert (event.verdict, "whole-payload.json" in event.text) == (Verdict.STARTED, True)
    assert len(json.dumps(event.payload)) < limits.PAYLOAD_CHARACTERS
    assert json.load(event.attachments.get().file) == payload


def test_too_many_values_are_refused_before_they_are_parsed(post):
    assert post({"text": "Hi.", "payload": {"rows": [{}] * json_body.MAX_VALUES}}).status_code == 413
    assert not Event.objects.exists()
    body = b'{"a":[' + b"{}," * 7_000_000 + b"{}]}"
    tracemalloc.start()
    with pytest.raises(Exception, match="500,000 JSON values"):
        json_body.read(body)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * len(body)


def test_alerts_that_differ_only_past_the_stored_part_are_no_repeat(transactional_db, client):
    connect("alerts", "alertmanager", token=SECRET)
    for count in (3000, 3001):
        alerts = [{"labels": {"host": f"h{number}"}, "annotations": {"more": "x" * 400}} for number in range(count)]
        group = {"status": "firing", "alerts": alerts}
        client.post("/hooks/alerts/", group, "application/json", headers={"Authorization": f"Bearer {SECRET}"})
    assert [event.verdict for event in heard()] == [None, None]


def test_a_long_summary_is_kept_whole_and_the_result_says_where(bench):
    summary = "A finding. " * 6000 + "The end."
    task = bench.work(bench.task(finish(summary)))
    artifact = task.artifacts.get()
    assert (task.status, len(task.result) <= limits.MESSAGE_CHARACTERS) == ("succeeded", True)
    assert task.result.endswith(f"the whole is in artifact:{artifact.id}]")
    assert open_for_people(artifact).read().decode() == summary


def test_a_cut_does_not_leave_half_of_a_secret():
    assert "ghp_" not in limits.abridge(f"{'word ' * 30}{TOKEN} {'word ' * 30}", 190)
