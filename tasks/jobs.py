from celery import shared_task

from tasks import wakeups
from tasks.actions import sweep, tallies


@shared_task(name=wakeups.SWEEP)
def run_sweep() -> None:
    sweep.sweep()


@shared_task(name=wakeups.TALLY)
def tally() -> None:
    tallies.catch_up()
