from celery import shared_task

from tasks import wakeups
from tasks.actions import retention
from workers import executors, loop, mirrors


@shared_task(name=wakeups.WORK)
def work(capability: str) -> None:
    loop.work(capability)
    mirrors.prune()  # Each host has its own, and a periodic job reaches only one.


@shared_task(name=wakeups.PRUNE)
def prune() -> None:
    retention.prune()
    mirrors.prune()


@shared_task(name=wakeups.CHECK_EXECUTORS, send_events=False)
def check_executors() -> None:
    executors.give_up_on_the_lost()
