"""The beat process, which sends periodic jobs. It has no state, and its jobs may run twice, so two beats are safe."""

import logging
import signal
import time
from pathlib import Path
from typing import Any

from celery.beat import Scheduler

from superagent.celery import app
from superagent.processes import touch_health_file

logger = logging.getLogger(__name__)


class Beat(Scheduler):
    # Celery's own producer waits for Redis with pauses that grow to 30 s. Without it, each job takes one from the pool.
    producer = None  # type: ignore[assignment]

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        try:
            app.send_task(entry.task, entry.args, entry.kwargs, retry=False, **entry.options)
        except Exception as error:
            logger.warning("Could not send %s: %s", entry.task, error)


def run(health_file: Path | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    beat = Beat(app, max_interval=1)
    while True:
        pause = beat.tick()
        touch_health_file(health_file)
        time.sleep(max(pause, 0))
