from celery import shared_task

from superagent import schedules
from superagent.channels import delivery, receiving
from superagent.router import notices, slow_path
from tasks import wakeups
from tasks.actions import batches


@shared_task(name=wakeups.ROUTE)
def route(project_id: str) -> None:
    slow_path.route(int(project_id))


@shared_task(name=wakeups.RECEIVE)
def receive() -> None:
    receiving.complete_due()
    receiving.poll_due()


@shared_task(name=wakeups.FLUSH, send_events=False)
def flush() -> None:
    batches.flush()


@shared_task(name=wakeups.DELIVER)
def deliver() -> None:
    notices.dispatch()
    delivery.deliver_due()


@shared_task(name=wakeups.FIRE_SCHEDULES, send_events=False)
def fire_schedules() -> None:
    schedules.fire_due()
