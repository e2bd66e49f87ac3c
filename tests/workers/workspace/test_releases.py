"""In a rolling upgrade, Workers, executors and web of two releases meet. No Task may need a person for that."""

import json
from types import SimpleNamespace

import pytest

from tasks.models import Executor, Task
from tests.scripted_model import call, in_turn
from workers.executor import protocol
from workers.executor.reporter import Reporter


@pytest.fixture
def report(client, settings):
    def post(name, **facts):
        body = {"name": name, "url": "", "isolation": "pod", "problem": "", "tasks": [], "finished": [], **facts}
        headers = {"Authorization": f"Bearer {settings.EXECUTOR_TOKEN}"}
        assert client.post("/executors/report/", body, "application/json", headers=headers).status_code == 200

    return post


def test_a_task_waits_for_an_executor_of_its_workers_release(bench, executor, report):
    report("old", version=protocol.VERSION - 1)
    task = bench.work(bench.task(in_turn(call("write_file", path="note", content="Kept."))))
    assert task.waiting_for == "machine" and "old and this Worker are of different releases" in task.reason

    report("old", version=protocol.VERSION - 1)
    assert Task.objects.get().waiting_for == "machine"

    executor.report_as("new 一")
    task = bench.work(task)
    assert (task.status, task.executor_id) == ("succeeded", "new 一")


def test_an_older_worker_is_told_to_try_again_and_not_to_ask_a_person(executor):
    request = protocol.request("task", 1, protocol.Spec(), "touch", "id", {}, wait=0)
    assert executor.handle(request | {"version": 1}, b"")[0]["refused"] == protocol.TAKEN


def test_the_last_release_still_tells_pods_from_other_executors(db, report):
    report("new", pod=False)
    report("new-pod", pod=True)
    report("old", network=None)
    report("old-pod", network=False)
    report("old-pod-with-network", network=True)
    stored = dict(Executor.objects.values_list("name", "pod"))
    assert stored == {"new": None, "new-pod": True, "old": None, "old-pod": False, "old-pod-with-network": True}


def test_an_executor_follows_the_orders_of_the_last_releases_web(executor):
    awaited = []

    def post(route, body, seconds):
        if finished := json.loads(body)["finished"]:
            awaited.extend(each["id"] for each in finished)
            raise SystemExit
        return json.dumps({"awaited": [["task", "call"]], "idle": {}, "ended": []})

    with pytest.raises(SystemExit):
        Reporter(executor, SimpleNamespace(url="", post=post), name="new", own_url="", labels=[]).run(retry_on=())
    assert awaited == ["call"]
