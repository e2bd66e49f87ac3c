"""What a Task and an idle stack ask of the database. Django's work on each query is most of the platform's cost."""

from superagent import jobs
from superagent.celery import app
from superagent.channels.forge import lookup
from tasks import wakeups
from tests.scripted_model import call, in_turn
from tests.statements import statements
from workers.agent import loop


def test_a_step_is_four_statements_and_a_task_a_few_dozen_more(bench):
    def cost(steps):
        task = bench.task(in_turn(*[call("no_such_tool")] * steps))
        with statements() as queries:
            loop.work("code", lookup)
        assert len(bench.calls(task)) == steps + 1
        return queries

    cost(0)
    bare, long = cost(0), cost(10)
    assert len(bare) <= 32, "\n".join(sql[:150] for sql in bare)
    assert len(long) - len(bare) == 10 * 4, "\n".join(sql[:150] for sql in long)


def test_an_idle_tick_reads_no_whole_rows(transactional_db):
    with statements() as queries:
        for tick in (jobs.receive.name, wakeups.FLUSH, jobs.deliver.name, wakeups.SWEEP, wakeups.INDEX):
            app.tasks[tick].run()
    assert len(queries) <= 17 and not [sql for sql in queries if '."goal"' in sql or '."payload"' in sql]


def test_each_job_that_can_be_woken_exists():
    names = {value for name, value in vars(wakeups).items() if name.isupper() and "." in str(value)}
    assert len(names) > 10 and names <= set(app.tasks)
