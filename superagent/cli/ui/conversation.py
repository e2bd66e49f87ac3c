"""The client side of `chat`: sends lines in order and prints replies, and retries while the stack is unavailable."""

import contextlib
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator

from superagent.cli.client import RESTART_SECONDS, Client, Failure, Json, Unavailable
from superagent.cli.ui import outcome
from superagent.cli.ui.screen import Screen

_POLL_SECONDS = 0.3
_EARLIER_REPLIES = 3
# An Event with one of these verdicts gets no reply, so its reason is shown instead.
_DROPPED_VERDICTS = ("not_allowed", "echo", "unjudged")


class Conversation:
    def __init__(self, client: Client, name: str, project: str | None) -> None:
        self.name = name
        self._client, self._project = client, project
        self._screen, self._errors = Screen(), Screen(stderr=True)
        self._typed = threading.Event()
        self._unsent: deque[Json] = deque()
        self._first_event = ""
        self.earlier = client.get("replies/", conversation=name, newest=True, limit=_EARLIER_REPLIES)["results"][::-1]
        self._last_reply = self.earlier[-1]["id"] if self.earlier else ""
        self.activity: Json = {"undecided": 0, "tasks": [], "replies_due": 0}
        self.problem = ""
        self.all_accepted = True
        client.retry_seconds = 0  # Each exchange is a retry, and the error is shown between them.

    @property
    def unsent(self) -> list[str]:
        return [event["text"] for event in self._unsent.copy()]

    def send(self, text: str) -> None:
        """Queue a line and return at once. Its key stays the same on each retry, so it is stored only once."""
        if text := text.strip():
            event = {"key": uuid.uuid4().hex, "text": text, "conversation": self.name, "project": self._project}
            self._unsent.append(event | {"addressed": True, "private": True})
            self._typed.set()

    @contextlib.contextmanager
    def live(self) -> Iterator[None]:
        """Keep exchanging in the background, while the caller reads what is typed."""
        over = threading.Event()

        def keep_up() -> None:
            while not over.is_set():
                self._typed.clear()
                self.exchange()
                self._typed.wait(_POLL_SECONDS)

        thread = threading.Thread(target=keep_up, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            self._typed.set()
            thread.join()

    def wait_until_idle(self) -> None:
        """Exchange until all lines are handled, and their Tasks have ended or wait for a person."""
        answered = time.monotonic()
        while self._unsent or self._first_event:
            self.exchange(since=self._first_event)
            if not self.problem:
                if not self._is_busy():
                    return
                answered = time.monotonic()
            elif time.monotonic() > answered + RESTART_SECONDS:
                raise Failure(self.problem)
            time.sleep(_POLL_SECONDS)

    def exchange(self, since: str = "") -> None:
        """Send the queued lines and print new replies. `since` limits `activity` to Events from that id on."""
        problem = ""
        try:
            self._send_queued()
        except Unavailable as away:
            problem = away.message
        try:
            self._receive(since)
        except Failure as failure:
            problem = failure.message
        self.problem = problem

    def _send_queued(self) -> None:
        while self._unsent:
            try:
                event = self._client.post("events/", self._unsent[0], idempotent=True)
            except Unavailable:
                raise
            except Failure as refusal:
                self._report_rejection(refusal.message)
            else:
                self._first_event = self._first_event or event["id"]
                if event["verdict"] in _DROPPED_VERDICTS:
                    self._report_rejection(event["reason"])
            self._unsent.popleft()

    def _receive(self, since: str) -> None:
        # Read the activity first: if it shows nothing outstanding, the replies that are read next are complete.
        self.activity = self._client.get("activity/", conversation=self.name, since=since or 0)
        for reply in self._client.each("replies/", conversation=self.name, after=self._last_reply):
            self._screen.print(reply["text"].strip(), "cyan", lead="» ", wrap=False)
            self._last_reply = reply["id"]

    def _is_busy(self) -> bool:
        owed = self.activity
        return bool(owed["undecided"] or owed["replies_due"]) or not all(map(outcome.needs_person, owed["tasks"]))

    def _report_rejection(self, reason: str) -> None:
        self.all_accepted = False
        self._errors.print(f"That was not accepted: {reason}", "yellow", lead="! ")
