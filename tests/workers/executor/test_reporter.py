"""How an executor removes the files of ended Tasks."""

import json
import threading
from types import SimpleNamespace

import pytest

from tests.stack import until
from workers.executor import folders, service
from workers.executor.reporter import Reporter


@pytest.fixture
def served(tmp_path):
    for task in ("slow", "quick"):
        (tmp_path / task / "work").mkdir(parents=True)
        (tmp_path / task / "fence").write_text("1")
    return service.Executor(tmp_path, None, ())


def test_a_slow_removal_delays_no_other_and_is_begun_once(served, tmp_path, monkeypatch):
    begun, may_end, real, orders = [], threading.Event(), served.forget, iter([["slow"], ["slow", "quick"]])

    def forget(task):
        begun.append(task)
        if task == "slow":
            may_end.wait(60)
        real(task)

    def post(route, body, seconds):
        return json.dumps({"awaited": [], "idle": {}, "ended": next(orders)})

    monkeypatch.setattr(served, "forget", forget)
    monkeypatch.setattr(served, "active_tasks", served.tasks)
    with pytest.raises(StopIteration):
        Reporter(served, SimpleNamespace(url="", post=post), name="it", own_url="", labels=[]).run(retry_on=())
    until("the quick one to go", lambda: served.tasks() == ["slow"])
    may_end.set()
    until("the slow one to go", lambda: not (tmp_path / "slow").exists())
    assert sorted(begun) == ["quick", "slow"]


def test_a_task_whose_removal_was_interrupted_is_still_reported(served, monkeypatch):
    def die_half_way(folder):
        (folder / "fence").unlink(missing_ok=True)
        raise SystemExit

    monkeypatch.setattr(folders, "remove", die_half_way)
    with pytest.raises(SystemExit):
        served.forget("slow")
    assert "slow" in served.tasks()
