from celery import shared_task

from tasks import wakeups
from tasks.actions import graphs, indexing, sweep, tallies


@shared_task(name=wakeups.SWEEP)
def run_sweep() -> None:
    sweep.sweep()


@shared_task(name=wakeups.TALLY)
def tally() -> None:
    tallies.catch_up()


@shared_task(name=wakeups.INDEX)
def index() -> None:
    indexing.catch_up()


@shared_task(name=wakeups.ADVANCE)
def advance() -> None:
    graphs.catch_up()
