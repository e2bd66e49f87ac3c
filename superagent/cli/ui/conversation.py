"""A person's side of a conversation: their lines go out in order and replies come in, whether or not web is up."""

import contextlib
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator

from superagent.cli.client import RESTART_SECONDS, Away, Client, Failure, Json
from superagent.cli.ui import outcome
from superagent.cli.ui.screen import Screen

_POLL_SECONDS = 0.3
_EARLIER_REPLIES = 3
# With these verdicts nothing will answer, so the reason is shown instead.
_UNHEARD = ("not_allowed", "echo", "unjudged")


class Conversation:
    def __init__(self, client: Client, name: str, project: str | None) -> None:
        self.name = name
        self._client, self._project = client, project
        self._screen, self._complaints = Screen(), Screen(stderr=True)
        self._typed = threading.Event()
        self._unsent: deque[Json] = deque()
        self._first_event = ""
        self.earlier = client.get("replies/", conversation=name, newest=True, limit=_EARLIER_REPLIES)["results"][::-1]
        self._last_reply = self.earlier[-1]["id"] if self.earlier else ""
        self.activity: Json = {"undecided": 0, "tasks": [], "replies_due": 0}
        self.trouble = ""
        self.all_heard = True
        client.patience = 0  # Each exchange is a new try, and meanwhile the trouble can be shown.

    @property
    def unsent(self) -> list[str]:
        return [event["text"] for event in self._unsent.copy()]

    def say(self, text: str) -> None:
        """Return at once. The line keeps its key through every try, so it is heard once."""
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

    def settle(self) -> None:
        """Exchange until nothing more will come unaided of the lines that were said."""
        answered = time.monotonic()
        while self._unsent or self._first_event:
            self.exchange(only_this_visit=True)
            if not self.trouble:
                if not self._is_busy():
                    return
                answered = time.monotonic()
            elif time.monotonic() > answered + RESTART_SECONDS:
                raise Failure(self.trouble)
            time.sleep(_POLL_SECONDS)

    def exchange(self, *, only_this_visit: bool = False) -> None:
        trouble = ""
        try:
            self._send()
        except Away as away:
            trouble = away.message
        try:
            self._listen(self._first_event if only_this_visit else "")
        except Failure as failure:
            trouble = failure.message
        self.trouble = trouble

    def _send(self) -> None:
        while self._unsent:
            try:
                event = self._client.post("events/", self._unsent[0], repeatable=True)
            except Away:
                raise
            except Failure as refusal:
                self._complain(refusal.message)
            else:
                self._first_event = self._first_event or event["id"]
                if event["verdict"] in _UNHEARD:
                    self._complain(event["reason"])
            self._unsent.popleft()

    def _listen(self, since: str) -> None:
        # This is read first, so once it owes nothing, the replies are all there.
        self.activity = self._client.get("activity/", conversation=self.name, since=since or 0)
        for reply in self._client.each("replies/", conversation=self.name, after=self._last_reply):
            self._screen.say(reply["text"].strip(), "cyan", lead="» ", wrap=False)
            self._last_reply = reply["id"]

    def _is_busy(self) -> bool:
        owed = self.activity
        return bool(owed["undecided"] or owed["replies_due"]) or not all(map(outcome.waits_for_someone, owed["tasks"]))

    def _complain(self, reason: str) -> None:
        self.all_heard = False
        self._complaints.say(f"That was not heard: {reason}", "yellow", lead="! ")
