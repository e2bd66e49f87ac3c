from celery import shared_task

from superagent import schedules
from superagent.channels.forge import lookup
from superagent.ingest import channel_events
from superagent.notifications import delivery, notice_policy
from superagent.router import routing
from tasks import wakeups
from tasks.actions.routing import batches
from workers.agent import loop
from workers.git import pruning


@shared_task(name=wakeups.WORK)
def work(capability: str) -> None:
    loop.work(capability, forges=lookup)
    pruning.prune()  # Each host has its own mirrors, and a periodic job reaches only one host.


@shared_task(name=wakeups.ROUTE)
def route(project_id: str) -> None:
    routing.route(int(project_id))


@shared_task(name=wakeups.RECEIVE)
def receive() -> None:
    channel_events.complete_due()
    channel_events.poll_due()


@shared_task(name=wakeups.FLUSH, send_events=False)
def flush() -> None:
    batches.flush()


@shared_task(name=wakeups.DELIVER)
def deliver() -> None:
    notice_policy.dispatch()
    delivery.deliver_due()


@shared_task(name=wakeups.FIRE_SCHEDULES, send_events=False)
def fire_schedules() -> None:
    schedules.fire_due()
