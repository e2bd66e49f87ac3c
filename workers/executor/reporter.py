"""The executor's heartbeat to the web process. It lists the executor's Tasks and the awaited commands that ended."""

import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .protocol import SETUP_FAILED, VERSION
from .service import Executor
from .watching import Watcher
from .web_client import CONNECTION_ERRORS, Rejected, WebClient

_BUSY_SECONDS = 0.5  # A cancelled Task's processes end at the next report.
_IDLE_SECONDS = 4
_FULL_REPORT_SECONDS = 30
_FINISHED_BYTES = 2_000_000
# Running commands' output is left out of a report that it would make larger than this.
_WATCHED_BYTES = 3_000_000
_WATCHED_TASKS = 8
# Deleting mostly waits for the disk. One thread falls behind on a disk that discards each freed block at once.
_REMOVERS = 8

logger = logging.getLogger(__name__)


class Reporter:
    def __init__(self, executor: Executor, web: WebClient, *, name: str, own_url: str, labels: list[str]) -> None:
        self._executor, self._web = executor, web
        self._identity = {"name": name, "url": own_url, "labels": labels, "version": VERSION}
        self._identity |= {"isolation": executor.isolation, "problem": executor.problem, "pod": executor.is_pod}
        self._awaited: list[tuple[str, str]] = []
        self._watcher = Watcher(executor)
        self._wake = threading.Event()
        # True if a Task was removed since the last report. That frees a pod, so it is reported at once.
        self._task_removed = False
        self._remover = ThreadPoolExecutor(_REMOVERS, "remover")
        self._removing: set[str] = set()
        executor.on_finish = self._on_finish

    def run(self, retry_on: tuple[type[Exception], ...] = (*CONNECTION_ERRORS, Rejected)) -> None:
        last_full = reported = float("-inf")
        failing = False
        while True:
            self._wake.clear()
            now, tasks = time.monotonic(), self._executor.active_tasks()
            if is_full := now > last_full + _FULL_REPORT_SECONDS:
                tasks = sorted({*tasks, *self._executor.tasks()})
            removed, self._task_removed = self._task_removed, False
            if tasks or removed or self._awaited or is_full or now > reported + _IDLE_SECONDS:
                try:
                    self._apply(self._report(tasks))
                except retry_on as error:
                    if not failing:
                        logger.warning("Cannot report to %s, and will keep trying: %s", self._web.url, error)
                    failing = True
                else:
                    if failing or reported < 0:
                        logger.info("Connected to %s", self._web.url)
                    failing, reported, last_full = False, now, now if is_full else last_full
            self._wake.wait(_BUSY_SECONDS)

    def _on_finish(self, task: str, id: str) -> None:
        if (task, id) in self._awaited:
            self._wake.set()

    def _finished(self) -> list[dict[str, Any]]:
        finished: list[dict[str, Any]] = []
        remaining = _FINISHED_BYTES
        for task, id in self._awaited:
            if remaining > 0 and (answer := self._executor.answer(task, id)):
                ending = answer["result"] if "result" in answer else {"stopped": answer["message"]}
                if "setup" in ending:
                    ending = {
                        **ending["setup"],
                        "blocked": ending["blocked"],
                        "exit_code": None,
                        "stopped": SETUP_FAILED,
                    }
                beside = {"whole": ending.pop("whole", ""), "blocked": ending.pop("blocked", [])}
                finished.append({"task": task, "id": id, "ending": ending, **beside})
                remaining -= len(json.dumps(finished[-1]))
        return finished

    def _report(self, tasks: list[str]) -> dict[str, Any]:
        state = {"tasks": tasks, "finished": self._finished(), "setups": self._executor.setup_outputs()}
        body = json.dumps(self._identity | state | {"outputs": self._watcher.take(_WATCHED_TASKS)}).encode()
        if len(body) > _WATCHED_BYTES:
            body = json.dumps(self._identity | state).encode()
        return dict(json.loads(self._web.post("report", body, 10)))

    def _apply(self, response: dict[str, Any]) -> None:
        for task in set(response["ended"]) - self._removing:
            self._executor.stop(task)
            self._removing.add(task)
            self._remover.submit(self._forget, task)
        for task, fence in response["idle"].items():
            self._executor.stop_parked(task, fence)
        if "paused" in response:  # In a rolling upgrade, web may be of the last release.
            self._executor.keep_suspended(set(response["paused"]))
        self._watcher.ask(response.get("watched", []))
        awaited = [(task, id) for task, id in response["awaited"]]
        changed, self._awaited = set(awaited) != set(self._awaited), awaited
        if changed and self._finished():
            self._wake.set()

    def _forget(self, task: str) -> None:
        try:
            self._executor.forget(task)
        except OSError as error:
            logger.warning("The files of Task %s could not be removed: %s", task, error)
        else:
            self._task_removed = True
            self._wake.set()
        finally:
            self._removing.discard(task)
