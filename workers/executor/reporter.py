"""The executor's reports to web: that it lives, which Tasks it holds, and which awaited commands have ended."""

import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .protocol import VERSION
from .service import Executor
from .web import UNREACHED, Dismissed, Web

_BUSY_SECONDS = 0.5  # A cancelled Task's processes end at the next report.
_IDLE_SECONDS = 3
_STOCKTAKING_SECONDS = 30
_FINISHED_BYTES = 2_000_000

logger = logging.getLogger(__name__)


class Reporter:
    def __init__(self, executor: Executor, web: Web, *, name: str, own_url: str, labels: list[str]) -> None:
        self._executor, self._web = executor, web
        self._identity = {"name": name, "url": own_url, "labels": labels, "version": VERSION}
        self._identity |= {"isolation": executor.isolation, "problem": executor.problem, "pod": executor.is_pod}
        self._awaited: list[tuple[str, str]] = []
        self._news = threading.Event()
        # A Task has gone since the last report. That frees a pod, so web should hear at once.
        self._left = False
        self._remover = ThreadPoolExecutor(1, "remover")
        executor.on_finish = self._on_finish

    def run(self, endure: tuple[type[Exception], ...] = (*UNREACHED, Dismissed)) -> None:
        stocktaking = reported = float("-inf")
        failing = False
        while True:
            self._news.clear()
            now, tasks = time.monotonic(), self._executor.active_tasks()
            if taking_stock := now > stocktaking + _STOCKTAKING_SECONDS:
                tasks = sorted({*tasks, *self._executor.tasks()})
            left, self._left = self._left, False
            if tasks or left or self._awaited or taking_stock or now > reported + _IDLE_SECONDS:
                try:
                    self._obey(self._report(tasks))
                except endure as error:
                    if not failing:
                        logger.warning("Cannot report to %s, and will keep trying: %s", self._web.url, error)
                    failing = True
                else:
                    if failing or reported < 0:
                        logger.info("Connected to %s", self._web.url)
                    failing, reported, stocktaking = False, now, now if taking_stock else stocktaking
            self._news.wait(_BUSY_SECONDS)

    def _on_finish(self, task: str, id: str) -> None:
        if (task, id) in self._awaited:
            self._news.set()

    def _finished(self) -> list[dict[str, Any]]:
        finished: list[dict[str, Any]] = []
        room = _FINISHED_BYTES
        for task, id in self._awaited:
            if room > 0 and (answer := self._executor.answer(task, id)):
                ending = answer["result"] if "result" in answer else {"stopped": answer["message"]}
                beside = {"whole": ending.pop("whole", ""), "blocked": ending.pop("blocked", [])}
                finished.append({"task": task, "id": id, "ending": ending, **beside})
                room -= len(json.dumps(finished[-1]))
        return finished

    def _report(self, tasks: list[str]) -> dict[str, Any]:
        body = json.dumps({**self._identity, "tasks": tasks, "finished": self._finished()}).encode()
        return dict(json.loads(self._web.post("report", body, 10)))

    def _obey(self, orders: dict[str, Any]) -> None:
        for task in orders["ended"]:
            self._executor.stop(task)
            self._remover.submit(self._forget, task)
        for task, fence in orders["idle"].items():
            self._executor.rest(task, fence)
        self._executor.keep_suspended(set(orders["paused"]))
        awaited = [(task, id) for task, id in orders["awaited"]]
        changed, self._awaited = set(awaited) != set(self._awaited), awaited
        if changed and self._finished():
            self._news.set()

    def _forget(self, task: str) -> None:
        try:
            self._executor.forget(task)
        except OSError as error:
            logger.warning("The files of Task %s could not be removed: %s", task, error)
        else:
            self._left = True
            self._news.set()
