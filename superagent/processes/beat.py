"""The clock. It keeps no state, and each job that it sends is safe to run twice, so two beats do no harm."""

import contextlib
import logging
import signal
import time
from pathlib import Path
from typing import Any

from celery.beat import Scheduler

from superagent.celery import app

logger = logging.getLogger(__name__)


class Clock(Scheduler):
    # Celery's own producer waits for Redis with pauses that grow to 30 s. Without it, each job takes one from the pool.
    producer = None  # type: ignore[assignment]

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        try:
            app.send_task(entry.task, entry.args, entry.kwargs, retry=False, **entry.options)
        except Exception as error:
            logger.warning("Could not send %s: %s", entry.task, error)


def run(health_file: Path | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    clock = Clock(app, max_interval=1)
    while True:
        pause = clock.tick()
        if health_file:
            with contextlib.suppress(OSError):
                health_file.touch()
        time.sleep(max(pause, 0))
