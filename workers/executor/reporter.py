"""The executor's reports to web: that it lives, which Tasks it holds, and which awaited commands have ended."""

import http.client
import json
import logging
import threading
import time
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .service import Executor

_BUSY_SECONDS = 0.5  # A cancelled Task's processes end at the next report.
_IDLE_SECONDS = 3
_STOCKTAKING_SECONDS = 30
_MOST_FINISHED = 16

logger = logging.getLogger(__name__)


class Reporter:
    def __init__(self, executor: Executor, *, name: str, own_url: str, web_url: str, token: str) -> None:
        self._executor = executor
        self._identity = {"name": name, "url": own_url, "isolation": executor.isolation, "problem": executor.problem}
        self._url = f"{web_url.rstrip('/')}/executors/report/"
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        loopback = urllib.parse.urlsplit(web_url).hostname in ("127.0.0.1", "localhost", "::1")
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if loopback else None))
        self._awaited: list[tuple[str, str]] = []
        self._news = threading.Event()
        self._remover = ThreadPoolExecutor(1, "remover")
        executor.on_finish = self._on_finish

    def run(self) -> None:
        stocktaking = reported = float("-inf")
        failing = False
        while True:
            self._news.clear()
            now, tasks = time.monotonic(), self._executor.active_tasks()
            if taking_stock := now > stocktaking + _STOCKTAKING_SECONDS:
                tasks = sorted({*tasks, *self._executor.tasks()})
            if tasks or self._awaited or taking_stock or now > reported + _IDLE_SECONDS:
                try:
                    self._obey(self._report(tasks))
                except (OSError, ValueError, http.client.HTTPException) as error:
                    if not failing:
                        logger.warning("Cannot report to %s, and will keep trying: %s", self._url, error)
                    failing = True
                else:
                    failing, reported, stocktaking = False, now, now if taking_stock else stocktaking
            self._news.wait(_BUSY_SECONDS)

    def _on_finish(self, task: str, id: str) -> None:
        if (task, id) in self._awaited:
            self._news.set()

    def _finished(self) -> list[dict[str, Any]]:
        finished = []
        for task, id in self._awaited:
            if answer := self._executor.answer(task, id):
                ending = answer["result"] if "result" in answer else {"stopped": answer["message"]}
                finished.append({"task": task, "id": id, "ending": ending})
        return finished[:_MOST_FINISHED]

    def _report(self, tasks: list[str]) -> dict[str, Any]:
        body = json.dumps({**self._identity, "tasks": tasks, "finished": self._finished()}).encode()
        with self._opener.open(urllib.request.Request(self._url, body, self._headers), timeout=10) as response:
            return dict(json.load(response))

    def _obey(self, orders: dict[str, Any]) -> None:
        for task in orders["ended"]:
            self._executor.stop(task)
            self._remover.submit(self._executor.forget, task)
        for task, fence in orders["idle"].items():
            self._executor.rest(task, fence)
        awaited = [(task, id) for task, id in orders["awaited"]]
        changed, self._awaited = set(awaited) != set(self._awaited), awaited
        if changed and self._finished():
            self._news.set()
