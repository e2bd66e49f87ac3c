import pytest

from tests.scripted_model import finish, in_turn
from tests.stand_ins.site import serving


@pytest.fixture
def site():
    with serving() as served:
        yield served


@pytest.fixture
def results(bench):
    """Run a Task that makes these calls and finishes, and return what was stored for each."""

    def run(*calls, **fields):
        task = bench.work(bench.task(in_turn(*calls, finish("Done.")), **fields))
        assert task.status == "succeeded", task.reason
        run.task, run.offered = task, bench.calls(task)[0].tools
        return list(task.steps.filter(kind="result").order_by("number").values_list("data", flat=True))[:-1]

    return run
