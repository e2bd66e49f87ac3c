"""A hook's payload becomes Events. Polling builds the same payloads, so a thing has one key however it arrives."""

import re
from dataclasses import dataclass
from datetime import datetime
from textwrap import indent
from typing import Any

from superagent.channels.base import Json
from superagent.channels.command_syntax import DECIDE, LINK, STOP
from superagent.channels.forge.base import CI_FAILED, Forge
from superagent.channels.forge.text import as_code, is_ours, visible
from tasks.access import Level
from tasks.actions.events import NewEvent

RED = ("failure", "timed_out", "startup_failure")
REMARKS = ("issue_comment.created", "pull_request_review.submitted", "pull_request_review_comment.created")
OPENINGS = ("issues.opened", "pull_request.opened")
HUNK_LINES = 20

# What people do without words. A label on a pull request is left out, as it would wake that one's Task for nothing.
_ACTS = {
    "issues.assigned": "Assigned to {}",
    "issues.labeled": "Labeled {}",
    "issues.reopened": "Reopened",
    "pull_request.assigned": "Assigned to {}",
    "pull_request.review_requested": "A review is requested from {}",
    "pull_request.ready_for_review": "Ready for review",
    "pull_request.reopened": "Reopened",
}
_VERDICTS = {"approved": "Approved.", "changes_requested": "Changes are requested."}
_QUOTED = re.compile(r"```.*?```|`[^`\n]*`|^ {0,3}>[^\n]*", re.DOTALL | re.MULTILINE)
# What GitHub calls a deleted account.
_GHOST = {"login": "ghost"}


def read(forge: Forge, name: str, payload: Json) -> list[NewEvent]:
    """`name` is the hook's X-GitHub-Event."""
    repo = forge.known((payload.get("repository") or {}).get("full_name") or "")
    if repo is None:
        return []
    reading = _Reading(forge, repo, f"{name}.{payload.get('action')}", payload)
    if reading.kind in ("check_run.completed", "check_suite.completed", "workflow_run.completed"):
        return reading.failures(payload[name])
    event = reading.event()
    return [event] if event else []


def key(name: str, thing: Json) -> str:
    """Of a comment or a review, by the name of its hook."""
    return f"{name}:{thing['id']}"


def author(thing: Json) -> Json:
    return thing.get("user") or _GHOST


def asked(payload: Json) -> str:
    """The login of whoever was assigned, or asked for a review."""
    field = {"assigned": "assignee", "review_requested": "requested_reviewer"}.get(payload["action"], "")
    return (payload.get(field) or {}).get("login", "")


def mentions(kind: str, payload: Json) -> set[str]:
    """The names that its author calls, in lower case. Those in code or in a quotation are not called."""
    if kind not in (*REMARKS, *OPENINGS):
        return set()
    said = payload.get("comment") or payload.get("review") or _topic(payload)
    words = _QUOTED.sub(" ", f"{said.get('title', '')}\n{said.get('body') or ''}")
    return set(re.findall(r"(?<![\w/])@([\w-]+)(?![\w/-])", words.lower(), re.ASCII))


def on_line(comment: Json) -> str:
    """A review comment with its file, line and hunk. The hunk ends at that line."""
    line = comment.get("line") or comment.get("original_line")
    first = comment.get("start_line")
    lines = f", lines {first}-{line}" if line and first and first != line else f", line {line}" if line else ""
    old = " of the old file" if line and comment.get("side") == "LEFT" else ""
    hunk = "\n".join(each[:300] for each in as_code(comment.get("diff_hunk")).splitlines()[-HUNK_LINES:])
    return f"{visible(comment['body'])}\n\nOn {comment['path']}{lines}{old}:\n\n{indent(hunk, '    ')}".strip()


def _topic(payload: Json) -> Json:
    return payload.get("pull_request") or payload["issue"]


def _is_command(words: str) -> bool:
    """A command counts only if it is the whole text, so nothing may be added to it."""
    return any(command.fullmatch(words) for command in (STOP, DECIDE, LINK))


def _trimmed(value: Any) -> Any:
    """The payload that is kept for Rules, without the API's links and without hidden text."""
    if isinstance(value, dict):
        kept = (name for name in value if name == "html_url" or not name.endswith(("url", "_links")))
        return {name: _trimmed(value[name]) for name in kept}
    if isinstance(value, list):
        return [_trimmed(item) for item in value]
    return visible(value) if isinstance(value, str) else value


@dataclass(frozen=True)
class _Reading:
    forge: Forge
    repo: str
    kind: str
    payload: Json

    def event(self) -> NewEvent | None:
        if self.kind in REMARKS:
            return self._remark()
        if self.kind in OPENINGS:
            return self._opening()
        if self.kind in _ACTS:
            return self._act()
        return self._closing() if self.kind == "pull_request.closed" else None

    def failures(self, run: Json) -> list[NewEvent]:
        """A run, its suite and its workflow each report the one failure, so the suite names it."""
        if run["conclusion"] not in RED:
            return []
        suite = suite_of(self.payload)
        # GitHub also lists pull requests into other repositories, and those that have since moved on.
        numbers = [
            pull["number"]
            for pull in run.get("pull_requests") or []
            if pull["base"]["repo"]["id"] == self.payload["repository"]["id"] and pull["head"]["sha"] == run["head_sha"]
        ]
        return [
            self._new(
                number,
                run.get("completed_at") or run.get("updated_at"),
                key=f"{self.repo.lower()}#{number}:failed:{suite}",
                kind=CI_FAILED,
                text=f"CI failed on pull request #{number}, at commit {run['head_sha'][:12]}.",
                author="CI",
                bot=True,
                granted=Level.OPERATOR,
            )
            for number in numbers
        ]

    def _opening(self) -> NewEvent:
        topic = _topic(self.payload)
        text = f"{visible(topic['title'])}\n\n{visible(topic.get('body'))}".strip()
        own = is_ours(topic.get("body"))
        return self._by(author(topic), topic["created_at"], key=self._key("opened"), text=text, own=own)

    def _remark(self) -> NewEvent | None:
        name = self.kind.partition(".")[0]
        said = self.payload["review" if name == "pull_request_review" else "comment"]
        text, place = visible(said.get("body")), ""
        if name == "pull_request_review_comment":
            place = str(said.get("in_reply_to_id") or said["id"])
            text = text if _is_command(text) else on_line(said)
        elif name == "pull_request_review":
            state = said["state"].lower()
            if (text or state == "changes_requested") and not _is_command(text):
                text = f"{_VERDICTS.get(state, '')}\n\n{text}".strip()
        if not text:
            return None
        time = said.get("submitted_at") or said.get("created_at")
        own = is_ours(said.get("body"))
        return self._by(author(said), time, key=key(name, said), text=text, place=place, own=own)

    def _act(self) -> NewEvent | None:
        topic, action = _topic(self.payload), self.payload["action"]
        detail = (self.payload.get("label") or {}).get("name", "") if action == "labeled" else asked(self.payload)
        if "{}" in _ACTS[self.kind] and not detail:
            return None  # Such as a request to a team.
        # Whoever acts is not whoever wrote it, and must not seem to have said those words.
        written = indent(f"{visible(topic['title'])}\n\n{visible(topic.get('body'))}".strip(), "> ", lambda _: True)
        what = "issue" if self.kind.startswith("issues.") else "pull request"
        text = (
            f"{_ACTS[self.kind].format(detail)}: {what} #{topic['number']}, "
            f"in which {author(topic)['login']} wrote:\n\n{written}"
        )
        # A hook and a poll share no id and no time for an act, so its key has neither.
        name = self._key(f"{action}:{detail.lower()}")
        sender = self.payload.get("sender") or _GHOST
        by_the_team = topic.get("author_association") in ("OWNER", "MEMBER", "COLLABORATOR") or author(topic) == sender
        return self._by(sender, topic.get("updated_at"), key=name, text=text, quotes_outsider=not by_the_team)

    def _closing(self) -> NewEvent:
        pull = _topic(self.payload)
        closes = "merged" if pull.get("merged_at") or pull.get("merged") else "closed"
        return self._by(
            self.payload.get("sender") or _GHOST,
            pull["closed_at"],
            key=self._key(f"{closes}:{pull['closed_at']}"),
            text=f"Pull request #{pull['number']} was {closes}.",
            closes=closes,
        )

    def _key(self, what: str) -> str:
        return f"{self.repo.lower()}#{_topic(self.payload)['number']}:{what}"

    def _by(self, user: Json, time: str | None, **fields: Any) -> NewEvent:
        return self._new(
            _topic(self.payload)["number"],
            time,
            kind=self.kind,
            author=user["login"],
            # A login can be given up and taken by someone else; the number cannot.
            account=str(user.get("id", "")),
            bot=user.get("type") == "Bot",
            granted=Level.OPERATOR if self.forge.allows(user["login"]) else Level.NONE,
            **fields,
        )

    def _new(self, number: int, time: str | None, **fields: Any) -> NewEvent:
        subject = self.forge.subject(self.repo, int(number))
        when = datetime.fromisoformat(time) if time else None
        fields["public"] = not self.payload.get("repository", {}).get("private", True)
        return NewEvent(subject=subject, conversation=subject, time=when, payload=_trimmed(self.payload), **fields)


def suite_of(payload: Json) -> int:
    if "workflow_run" in payload:
        return int(payload["workflow_run"]["check_suite_id"])
    return int(payload.get("check_run", payload)["check_suite"]["id"])
