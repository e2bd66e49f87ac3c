"""The example of docs/guides/add-a-channel.md, installed and configured as that page says."""

import json
import re
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from superagent.notifications import notice_policy
from tasks.configuration.document import channel_kinds
from tasks.models import Effect, Notice, Verdict
from tests.channels import apply, delivered, heard
from tests.stand_ins.receiver import receiving

PAGE = Path(__file__).parents[3] / "docs" / "guides" / "add-a-channel.md"


@pytest.fixture
def pager(transactional_db, tmp_path, monkeypatch):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL))
    [(group, points)] = tomllib.loads(blocks["toml"])["project"]["entry-points"].items()
    (tmp_path / "pager.py").write_text(blocks["python"])
    (installed := tmp_path / "pager-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: pager\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\npager = {points['pager']}\n")
    monkeypatch.syspath_prepend(tmp_path)
    channel_kinds.cache_clear()
    try:
        with receiving() as server:
            [channel] = yaml.safe_load(blocks["yaml"])["channels"]
            apply(channels=[channel | {"url": server.url, "token": "s3cret"}], rules=[{"name": "all", "then": "start"}])
            yield server
    finally:
        channel_kinds.cache_clear()
        sys.modules.pop("pager", None)


def test_the_example_channel_hears_a_request_and_answers_it_through_an_outage(pager, client):
    def post(id, user, token="s3cret"):
        said = {"type": "message", "id": id, "user": user, "room": user, "text": "@superagent fix the build"}
        return client.post("/hooks/office/", said, "application/json", headers={"X-Pager-Token": token}).status_code

    assert [post("1", "ana", "wrong"), post("1", "ana"), post("1", "ana")] == [401, 200, 200]
    assert [event.verdict for event in heard()] == [Verdict.STARTED]

    notice_policy.dispatch()
    Notice.objects.update(due_at="2000-01-01T00:00Z")
    notice_policy.dispatch()
    pager.statuses.append(502)
    [sent] = delivered(*delivered(Effect.objects.get()))
    assert sent.state == Effect.State.DONE
    assert [headers["idempotency-key"] for headers, _ in pager.requests] == [sent.marker] * 2
    message = json.loads(pager.requests[-1][1])
    assert (message["room"], message["text"][:5]) == ("ana", "On it")

    post("2", "stranger")
    assert heard()[-1].verdict == Verdict.NOT_ALLOWED
