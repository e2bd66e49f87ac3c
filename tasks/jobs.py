"""The record's Celery jobs: the sweep, tallies, indexing and advancing graphs."""

from celery import shared_task

from tasks import wakeups
from tasks.actions import sweep
from tasks.actions.governance import tallies
from tasks.actions.graphs import scheduler
from tasks.actions.memory import indexing


@shared_task(name=wakeups.SWEEP, send_events=False)
def run_sweep() -> None:
    sweep.sweep()


@shared_task(name=wakeups.TALLY, send_events=False)
def tally() -> None:
    tallies.catch_up()


@shared_task(name=wakeups.INDEX, send_events=False)
def index() -> None:
    indexing.catch_up()


@shared_task(name=wakeups.ADVANCE)
def advance() -> None:
    scheduler.catch_up()
