"""Turn Gitea's objects into Events. Webhooks and polls both use this, so an item always has one key."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from superagent.channels.base import Json
from superagent.channels.forge.base import CI_FAILED
from superagent.channels.forge.text import is_ours, title_and_body, visible
from tasks.actions.events import NewEvent

# A review's webhook lacks its id and its line comments, so it only triggers a look-up.
REVIEW_HINT = "pull_request_review.hinted"
FAILED = ("failure", "error")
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
        text = title_and_body(issue)
        return self._post(f"{self.name}:opened:{number}", kind, number, issue, issue["created_at"], text)

    def closed(self, pull: Json, *, merged: bool) -> NewEvent:
        number, how, time = pull["number"], "merged" if merged else "closed", datetime.fromisoformat(pull["closed_at"])
        # A closed pull request can be reopened and closed again.
        key = f"{self.name}:{how}:{number}{'' if merged else f':{time.timestamp():.0f}'}"
        text = f"The pull request was {how}: {visible(pull['title'])}"
        fields = {"text": text, "author": self.channel, "time": time, "closes": how}
        return self._event(key, "pull_request.closed", number, {"merged": merged}, **fields)

    def comment(self, number: int, comment: Json) -> NewEvent:
        key, text = self.comment_key(comment["id"]), visible(comment["body"])
        return self._post(key, "issue_comment.created", number, comment, comment["created_at"], text)

    def reviews(self, number: int, review: Json, lines: list[Json], since: datetime) -> list[NewEvent]:
        """Return an Event for a review and for each line comment, as each is answered in its own thread."""
        submitted, found = review["submitted_at"], []
        # A review with no text is skipped, unless it requests changes.
        if datetime.fromisoformat(submitted) >= since and (
            visible(review["body"]) or review["state"] == "REQUEST_CHANGES"
        ):
            text = f"{_VERDICTS.get(review['state'], '')} {visible(review['body'])}".strip()
            key, kind = self.review_key(review["id"]), "pull_request_review.submitted"
            found.append(self._post(key, kind, number, review, submitted, text))
        for line in lines:
            # A draft is older than its review, and a reply is newer.
            time = max(submitted, line["created_at"], key=datetime.fromisoformat)
            if datetime.fromisoformat(time) >= since:
                key, kind = self.comment_key(line["id"]), "pull_request_review_comment.created"
                found.append(self._post(key, kind, number, line, time, line_comment_text(line), str(line["id"])))
        return found

    def review_hint(self, pull: Json, sender: Json, body: bytes) -> NewEvent:
        key, time = f"{self.name}:hint:{hashlib.sha256(body).hexdigest()}", datetime.fromisoformat(pull["updated_at"])
        return self._event(key, REVIEW_HINT, pull["number"], text="", author=sender["login"], time=time)

    def failed_status(self, commit: str, status: Json) -> NewEvent:
        """Return a failed status's Event. Its id differs between webhook and API, so the key is commit and name."""
        link = status.get("target_url") or ""
        summary = f"The check `{status['context']}` failed on {commit[:12]}. {visible(status.get('description'))}"
        return NewEvent(
            key=f"{self.name}:status:{commit}:{status['context']}",
            kind=CI_FAILED,
            text=f"{summary}\n{link}".strip(),
            author="ci",
            bot=True,
            conversation=f"{self.channel}:{self.name}@{commit}",
            payload={"repo": self.name, "commit": commit, "check": status["context"], "url": link},
        )

    def _post(self, key: str, kind: str, number: int, item: Json, time: str, text: str, place: str = "") -> NewEvent:
        user = item["user"]
        # Built-in users, such as that of Actions, and the authors of imported items have ids below 1.
        is_person = user["id"] > 0 and not item.get("original_author")
        labels = [label["name"] for label in item.get("labels") or []]
        return self._event(
            key,
            kind,
            number,
            {"url": item.get("html_url", ""), "labels": labels, "words": visible(item["body"])},
            text=text,
            author=user["login"],
            account=str(user["id"]) if is_person else "",
            bot=not is_person or user["login"].lower() in self.bots,
            own=is_ours(item["body"]),
            time=datetime.fromisoformat(time),
            place=place,
        )

    def _event(self, key: str, kind: str, number: int, payload: Json | None = None, **fields: Any) -> NewEvent:
        subject = f"{self.channel}:{self.name}#{number}"
        payload = {"repo": self.name, "number": number, **(payload or {})}
        return NewEvent(key=key, kind=kind, subject=subject, conversation=subject, payload=payload, **fields)


def line_comment_text(line: Json) -> str:
    """Return a line comment with its file, line and diff hunk. A slash command is returned alone."""
    words = visible(line["body"])
    if words.startswith("/"):
        return words
    hunk = "\n".join(f"    {row}" for row in line["diff_hunk"].splitlines()[-HUNK_LINES:])
    return f"{words}\n\nOn {line['path']}, line {line['position'] or line['original_position']}:\n\n{hunk}".strip()
