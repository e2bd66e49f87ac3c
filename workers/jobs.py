from celery import shared_task

from tasks import wakeups
from workers import executors, loop


@shared_task(name=wakeups.WORK)
def work(capability: str) -> None:
    loop.work(capability)


@shared_task(name=wakeups.CHECK_EXECUTORS)
def check_executors() -> None:
    executors.give_up_on_the_lost()
