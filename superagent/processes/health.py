"""Touches a file each second while a Celery pool is well, so that a supervisor can restart one that is not."""

import contextlib
import threading
import time
from pathlib import Path

import redis
from celery.worker import state
from django.conf import settings
from redis.backoff import NoBackoff
from redis.retry import Retry


class PoolHealth:
    def __init__(self, file: Path, queues: list[str], threads: int) -> None:
        self._file = file
        self._queues = queues
        self._threads = threads
        self._redis = redis.Redis.from_url(settings.REDIS_URL, socket_timeout=2, retry=Retry(NoBackoff(), 0))
        self._turned = True
        self._jobs_taken = 0

    def start(self) -> None:
        self._file.touch()
        threading.Thread(target=self._report, name="health", daemon=True).start()

    def note_turn(self) -> None:
        self._turned = True

    def is_well(self) -> bool:
        """Judge the time since the last call."""
        turned, self._turned = self._turned, False
        taken_before, self._jobs_taken = self._jobs_taken, state.all_total_count[0]
        if self._jobs_taken > taken_before:
            return True
        try:
            backlog = self._redis.exists(*self._queues)  # Redis keeps no empty list
        except redis.RedisError:
            return True  # a restart would not bring Redis back, and would interrupt Tasks that go on without it
        return turned and (not backlog or len(state.active_requests) >= self._threads)

    def _report(self) -> None:
        while True:
            time.sleep(1)
            if self.is_well():
                with contextlib.suppress(OSError):
                    self._file.touch()
