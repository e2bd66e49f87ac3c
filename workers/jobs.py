"""The Celery jobs that prune old data and check on executors."""

from celery import shared_task

from tasks import wakeups
from tasks.actions.governance import retention
from workers.git import pruning
from workers.workspace import executor_client


@shared_task(name=wakeups.PRUNE)
def prune() -> None:
    retention.prune()
    pruning.prune()


@shared_task(name=wakeups.CHECK_EXECUTORS, send_events=False)
def check_executors() -> None:
    executor_client.give_up_on_lost_executors()
