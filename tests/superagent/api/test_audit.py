import csv
import io
import json
from datetime import UTC, datetime

import pytest

from tasks import audit_log
from tasks.actions import audit
from tasks.actors import Actor
from tasks.models import AuditEntry


def actions(client, query=""):
    return [entry["action"] for entry in client.rows(f"audit/?{query}")]


@pytest.mark.parametrize(
    ("words", "found"),
    [("LEAK", True), ("app.py memory", True), ("src/app.py", True), ("内存", True), ("bo rejected", True)]
    + [(words, False) for words in ("leak disk", "存内", "lea", "';--%25")],
)
def test_a_search_finds_entries_that_hold_all_of_its_words(api, words, found):
    audit.record("approval.rejected", actor=Actor("bo"), reason="A memory\nleak in src/app.py：这会造成内存泄漏。")
    assert actions(api, f"q={words}") == ["approval.rejected"] * found


def test_entries_are_filtered_by_actor_action_task_project_and_dates(api, shop):
    task = api.start(project="shop")["id"]
    AuditEntry.objects.create(actor="bo", action="long.ago", created_at=datetime(2020, 5, 5, 12, tzinfo=UTC))
    for query in ("actor=root", "action=task.created", f"task={task}", "project=shop"):
        assert actions(api, query) == ["task.created"]
    assert actions(api, "since=2020-05-05&until=2020-05-06") == ["long.ago"]
    assert actions(api, "since=2020-05-05T13:00Z&newest=true") == ["task.created", "token.issued"]
    assert actions(api, "until=2020-05-05T00:00-23:00") == ["long.ago"]
    assert {api.read(f"audit/?since={time}").status_code for time in ("soon", "0001-01-01T00:00%2B05:00")} == {400}


def test_members_get_only_their_projects_entries_and_none_of_anothers_private_task(api, anas_api, shop, starting):
    api.start(), api.start(project="shop")
    api.tell(kind="job", conversation="chat:root", addressed=True, private=True)
    for project in ("default", "shop"):
        audit.record(f"{project}.changed", actor=Actor("root"), project=project)
    assert actions(anas_api) == ["task.created", "default.changed"]
    exported = anas_api.read("audit/export/").getvalue().splitlines()
    assert [json.loads(line)["action"] for line in exported] == ["task.created", "default.changed"]


def test_an_export_streams_every_entry_once_though_they_share_a_time(api):
    count, time = audit_log.BATCH + 5, datetime(2020, 1, 1, tzinfo=UTC)
    entries = (
        AuditEntry(actor="bo", action="a", detail={"n": n, "text": "a\u2028b"}, created_at=time) for n in range(count)
    )
    AuditEntry.objects.bulk_create(entries)
    response = api.read("audit/export/?actor=bo")
    assert response.streaming
    assert [json.loads(line)["detail"]["n"] for line in response.getvalue().decode().splitlines()] == list(range(count))
    assert actions(api, "actor=root") == ["audit.exported"]


def test_a_spreadsheet_gets_text_and_no_formula(api):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "＝1", '李明, "x"\n=2']
    for name in names:
        audit.record("said", actor=Actor(name), text="部署")
    data = api.read("audit/export/?format=csv&action=said").getvalue()
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    assert data.startswith(b"\xef\xbb\xbfid,")
    assert [row["actor"] for row in rows] == [*(f"'{name}" for name in names[:-1]), names[-1]]
    assert rows[0]["detail"] == '{"text": "部署"}'
    assert api.read("audit/export/?format=xlsx").json() == {"detail": "format: It must be jsonl or csv."}
