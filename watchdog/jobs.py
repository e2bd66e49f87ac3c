"""The Watchdog's Celery jobs."""

from celery import shared_task

from tasks import wakeups
from watchdog import scan


@shared_task(name=wakeups.SCAN_TASKS, send_events=False)
def scan_tasks() -> None:
    scan.scan_tasks()


@shared_task(name=wakeups.SCAN_FLEET, send_events=False)
def scan_fleet() -> None:
    scan.scan_fleet()
