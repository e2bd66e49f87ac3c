"""The journal, which runs each request once and stores its answer for repeats of the same id."""

import json
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .protocol import Refusal

INTERRUPTED = {"refused": "environment", "message": "it was interrupted when its executor stopped"}

logger = logging.getLogger(__name__)


def answer_of(work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Run `work`, and return its result or its error as an answer of the protocol."""
    try:
        return {"result": work()}
    except Refusal as refusal:
        return {"refused": refusal.code, "message": str(refusal)}
    except Exception as error:
        logger.exception("A request failed")
        return {"refused": "environment", "message": f"the executor failed ({error})"}


class Journal:
    """One file for each request id. It is empty while the work runs, and then contains the answer."""

    def __init__(self, folder: Path, on_finish: Callable[[str], None]) -> None:
        self._folder = folder
        self._on_finish = on_finish
        self._lock = threading.Lock()
        self._running: dict[str, threading.Thread] = {}
        # The answers that a full disk had no room for.
        self._unwritten: dict[str, dict[str, Any]] = {}

    def start(self, id: str, work: Callable[[], dict[str, Any]]) -> None:
        with self._lock:
            if id not in self._running and not (self._folder / id).exists():
                self._folder.mkdir(parents=True, exist_ok=True)
                (self._folder / id).touch()
                self._running[id] = threading.Thread(target=self._run, args=(id, work), daemon=True)
                self._running[id].start()

    def answer(self, id: str, wait: float = 0) -> dict[str, Any] | None:
        """Return the answer, or None if the work still runs after `wait` seconds."""
        with self._lock:
            thread = self._running.get(id)
        if thread:
            thread.join(wait)
            if id in self._running:
                return None
        try:
            return dict(json.loads((self._folder / id).read_bytes()))
        except (OSError, ValueError):
            return self._unwritten.get(id, INTERRUPTED)

    def has(self, id: str) -> bool:
        return (self._folder / id).exists()

    def forget(self, id: str) -> None:
        """Let a request that did nothing be made again under the same id."""
        (self._folder / id).unlink(missing_ok=True)

    def _run(self, id: str, work: Callable[[], dict[str, Any]]) -> None:
        answer = answer_of(work)
        try:
            (self._folder / id).write_text(json.dumps(answer))
        except OSError as error:
            logger.info("The answer to %s could not be stored: %s", id, error)
            self._unwritten[id] = answer
        finally:
            with self._lock:
                del self._running[id]
            self._on_finish(id)
