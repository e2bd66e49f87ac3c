"""Gitea's objects as Events. Hooks and polls both come through here, so one thing always has one key."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from superagent.channels.base import Json
from superagent.channels.forge.base import CI_FAILED
from superagent.channels.forge.text import is_ours, visible
from tasks.actions.events import NewEvent

# The hook for a review has neither its id nor its comments on lines, so it only says where to look.
REVIEW_HINT = "pull_request_review.hinted"
RED = ("failure", "error")
HUNK_LINES = 12

_VERDICTS = {"APPROVED": "Approved.", "REQUEST_CHANGES": "Changes requested."}


@dataclass(frozen=True)
class Repository:
    channel: str
    name: str
    bots: frozenset[str]

    def comment_key(self, id: int) -> str:
        return f"{self.name}:comment:{id}"

    def review_key(self, id: int) -> str:
        return f"{self.name}:review:{id}"

    def opened(self, issue: Json, *, is_pull: bool) -> NewEvent:
        number, kind = issue["number"], "pull_request.opened" if is_pull else "issues.opened"
        text = f"{visible(issue['title'])}\n\n{visible(issue['body'])}".strip()
        return self._said(f"{self.name}:opened:{number}", kind, number, issue, issue["created_at"], text)

    def closed(self, pull: Json, *, merged: bool) -> NewEvent:
        number, how, time = pull["number"], "merged" if merged else "closed", datetime.fromisoformat(pull["closed_at"])
        # One that was closed can be opened and closed again.
        key = f"{self.name}:{how}:{number}{'' if merged else f':{time.timestamp():.0f}'}"
        text = f"The pull request was {how}: {visible(pull['title'])}"
        fields = {"text": text, "author": self.channel, "time": time, "closes": how}
        return self._event(key, "pull_request.closed", number, {"merged": merged}, **fields)

    def comment(self, number: int, comment: Json) -> NewEvent:
        key, text = self.comment_key(comment["id"]), visible(comment["body"])
        return self._said(key, "issue_comment.created", number, comment, comment["created_at"], text)

    def reviews(self, number: int, review: Json, lines: list[Json], since: datetime) -> list[NewEvent]:
        """A review and each of its comments are Events of their own, as each is answered in its own thread."""
        submitted, found = review["submitted_at"], []
        # An approval with no words asks for nothing, and a bare review of lines is only their envelope.
        if datetime.fromisoformat(submitted) >= since and (
            visible(review["body"]) or review["state"] == "REQUEST_CHANGES"
        ):
            text = f"{_VERDICTS.get(review['state'], '')} {visible(review['body'])}".strip()
            key, kind = self.review_key(review["id"]), "pull_request_review.submitted"
            found.append(self._said(key, kind, number, review, submitted, text))
        for line in lines:
            # A draft is older than its review, and a reply is newer.
            time = max(submitted, line["created_at"], key=datetime.fromisoformat)
            if datetime.fromisoformat(time) >= since:
                key, kind = self.comment_key(line["id"]), "pull_request_review_comment.created"
                found.append(self._said(key, kind, number, line, time, on_line(line), str(line["id"])))
        return found

    def review_hint(self, pull: Json, sender: Json, body: bytes) -> NewEvent:
        key, time = f"{self.name}:hint:{hashlib.sha256(body).hexdigest()}", datetime.fromisoformat(pull["updated_at"])
        return self._event(key, REVIEW_HINT, pull["number"], text="", author=sender["login"], time=time)

    def red_status(self, commit: str, status: Json) -> NewEvent:
        """A status has one id in a hook and another in the API, so its key is its commit and its name."""
        link = status.get("target_url") or ""
        said = f"The check `{status['context']}` failed on {commit[:12]}. {visible(status.get('description'))}"
        return NewEvent(
            key=f"{self.name}:status:{commit}:{status['context']}",
            kind=CI_FAILED,
            text=f"{said}\n{link}".strip(),
            author="ci",
            bot=True,
            conversation=f"{self.channel}:{self.name}@{commit}",
            payload={"repo": self.name, "commit": commit, "check": status["context"], "url": link},
        )

    def _said(self, key: str, kind: str, number: int, thing: Json, time: str, text: str, place: str = "") -> NewEvent:
        user = thing["user"]
        # Gitea's own users, such as that of Actions, have ids below 1, as have the authors of what was imported.
        is_person = user["id"] > 0 and not thing.get("original_author")
        labels = [label["name"] for label in thing.get("labels") or []]
        return self._event(
            key,
            kind,
            number,
            {"url": thing.get("html_url", ""), "labels": labels, "words": visible(thing["body"])},
            text=text,
            author=user["login"],
            account=str(user["id"]) if is_person else "",
            bot=not is_person or user["login"].lower() in self.bots,
            own=is_ours(thing["body"]),
            time=datetime.fromisoformat(time),
            place=place,
        )

    def _event(self, key: str, kind: str, number: int, payload: Json | None = None, **fields: Any) -> NewEvent:
        subject = f"{self.channel}:{self.name}#{number}"
        payload = {"repo": self.name, "number": number, **(payload or {})}
        return NewEvent(key=key, kind=kind, subject=subject, conversation=subject, payload=payload, **fields)


def on_line(line: Json) -> str:
    """The words come first, so that a command among them is still at the start."""
    words = visible(line["body"])
    if words.startswith("/"):
        return words
    hunk = "\n".join(f"    {row}" for row in line["diff_hunk"].splitlines()[-HUNK_LINES:])
    return f"{words}\n\nOn {line['path']}, line {line['position'] or line['original_position']}:\n\n{hunk}".strip()
