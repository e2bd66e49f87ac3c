"""All that hooks tell, found by asking. A listing that has not changed answers 304, which costs no quota."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import partial
from itertools import takewhile
from typing import Any

import httpx2
from django.db import connection

from superagent.channels.base import Json, Polled
from superagent.channels.errors import Rejected, Unclear
from superagent.channels.forge.base import Forge
from superagent.channels.github import events
from superagent.channels.github.api import PAGE_SIZE, Api, decode
from tasks.actions.events import NewEvent

# A listing may show a thing later than a newer one. What is read twice has the same key.
OVERLAP = timedelta(minutes=2)


def poll(forge: Forge, api: Api, state: Json) -> Polled:
    pulls = forge.watched_pulls()
    connection.close()  # The calls are slow, and others need the pool.
    polls = [_Poll(forge, api, repo, state.get(repo, {})) for repo in forge.settings.repos]
    for each in polls:
        each.run(pulls[each.repo])
    now = datetime.now(UTC)
    return Polled(
        sorted((event for each in polls for event in each.found), key=lambda event: event.time or now),
        {each.repo: each.state for each in polls},
        " ".join(f"{each.repo}: {each.problems[0]}" for each in polls if each.problems),
    )


class _Poll:
    """One poll of one repository. Its state is when polling began, and a mark for each path that was read."""

    def __init__(self, forge: Forge, api: Api, repo: str, state: Json) -> None:
        self.forge, self.api, self.repo = forge, api, repo
        self.began: str = state.get("began", "")
        self.id: int = state.get("id", 0)
        self.old: dict[str, Json] = state.get("marks", {})
        self.new: dict[str, Json] = {}
        self.issues: dict[int, Json] = {}
        self.found: list[NewEvent] = []
        self.problems: list[str] = []

    @property
    def state(self) -> Json:
        return {"began": self.began, "id": self.id, "marks": self.old | self.new if self.problems else self.new}

    def run(self, pulls: list[int]) -> None:
        if not self.began:
            self._try(self._begin)
        if self.began:
            for step in (self._issues, self._acts, self._comments, self._review_comments):
                self._try(step)
            for number in pulls:
                self._try(partial(self._reviews, number))
                self._try(partial(self._our_pull, number))

    def _try(self, step: Callable[[], None]) -> None:
        """A step that fails keeps its old marks, and does not silence the others."""
        before = dict(self.new)
        try:
            step()
        except (Rejected, Unclear) as error:
            self.new = before
            self.problems.append(str(error))

    def _begin(self) -> None:
        """News is what happens from now on, by GitHub's clock."""
        response = self.api.read(self.repo, "")
        self.id = decode(response)["id"]
        date = response.headers.get("Date")
        self.began = _stamp(parsedate_to_datetime(date) if date else datetime.now(UTC))

    def _issues(self) -> None:
        for issue in self._updated("/issues", state="all"):
            self.issues[issue["number"]] = issue
            if issue["created_at"] >= self.began:
                self._hear_about(issue, "opened", sender=issue["user"])
            if issue.get("pull_request"):
                self._reviews(issue["number"])

    def _acts(self) -> None:
        path = "/issues/events"  # Newest first, with no `since`.
        since = self._since(path)
        acts = list(takewhile(lambda act: act["created_at"] >= since, self._changed(path)))
        self._advance(path, [act["created_at"] for act in acts])
        for act in reversed(acts):
            # Only a pull request itself says whether its close was a merge.
            if act.get("issue") and act["event"] not in ("closed", "opened"):
                details = {name: act[name] for name in ("label", "assignee", "requested_reviewer") if name in act}
                issue = {**act["issue"], "updated_at": act["created_at"]}
                self._hear_about(issue, act["event"], sender=act["actor"], **details)

    def _comments(self) -> None:
        for comment in self._updated("/issues/comments"):
            if comment["created_at"] >= self.began:
                issue = self._issue(_number_in(comment["issue_url"]))
                self._hear("issue_comment", "created", comment=comment, issue=issue, sender=comment["user"])

    def _review_comments(self) -> None:
        for comment in self._updated("/pulls/comments"):
            if comment["created_at"] >= self.began:
                pull = self._issue(_number_in(comment["pull_request_url"]))
                parts = {"comment": comment, "pull_request": pull, "sender": comment["user"]}
                self._hear("pull_request_review_comment", "created", **parts)

    def _reviews(self, number: int) -> None:
        path = f"/pulls/{number}/reviews"
        if path in self.new:
            return
        for review in self._changed(path, whole=True):
            if (review.get("submitted_at") or "") >= self.began:  # One that is pending has no time.
                parts = {"review": {**review, "state": review["state"].lower()}, "sender": review["user"]}
                self._hear("pull_request_review", "submitted", pull_request=self._issue(number), **parts)

    def _our_pull(self, number: int) -> None:
        path = f"/pulls/{number}"
        if response := self._read(path):
            pull = decode(response)
            self.new[path]["head"] = pull["head"]["sha"] if pull["state"] == "open" else ""
            if pull["state"] != "open":
                self._hear("pull_request", "closed", pull_request=pull, sender=pull.get("merged_by"))
        if head := self.new[path]["head"]:
            self._checks(number, head)

    def _checks(self, number: int, head: str) -> None:
        try:
            name, runs = "check_run", list(self._changed(f"/commits/{head}/check-runs", "check_runs", whole=True))
        except Rejected as error:
            if error.status != httpx2.codes.FORBIDDEN:
                raise
            # A fine-grained token may be able to read Actions, and not checks.
            name, runs = (
                "workflow_run",
                list(self.api.every(self.repo, "/actions/runs", under="workflow_runs", head_sha=head)),
            )
        pull = {"number": number, "head": {"sha": head}, "base": {"repo": {"id": self.id}}}
        for run in runs:
            self._hear(name, "completed", **{name: {**run, "pull_requests": [pull]}})

    def _issue(self, number: int) -> Json:
        return self.issues.get(number, {"number": number})

    def _hear_about(self, issue: Json, action: str, **parts: Any) -> None:
        if issue.get("pull_request"):
            self._hear("pull_request", action, pull_request=issue, **parts)
        else:
            self._hear("issues", action, issue=issue, **parts)

    def _hear(self, name: str, action: str, **parts: Any) -> None:
        payload = {"action": action, "repository": {"id": self.id, "full_name": self.repo}, **parts}
        self.found += events.read(self.forge, name, payload)

    def _read(self, path: str, **params: Any) -> httpx2.Response | None:
        """None if it is as it was at the last poll."""
        mark = self.old.get(path, {})
        response = self.api.read(self.repo, path, etag=mark.get("etag", ""), **params)
        unchanged = response.status_code == httpx2.codes.NOT_MODIFIED
        self.new[path] = {**mark} if unchanged else {**mark, "etag": response.headers.get("ETag", "")}
        return None if unchanged else response

    def _changed(self, path: str, under: str = "", *, whole: bool = False, **params: Any) -> Iterator[Json]:
        """A listing's items, or none if it has not changed. `whole` is for one whose news may be on any page."""
        if response := self._read(path, per_page=PAGE_SIZE, **params):
            for count, item in enumerate(self.api.follow(self.repo, path, response, under=under), 1):
                if whole and (count >= PAGE_SIZE or "next" in response.links):
                    self.new[path]["etag"] = ""  # It speaks only for the first page.
                yield item

    def _updated(self, path: str, **params: Any) -> list[Json]:
        """Read newest first: a change during the paging then repeats an item, and never hides one."""
        items = list(self._changed(path, since=self._since(path), sort="updated", direction="desc", **params))
        self._advance(path, [item["updated_at"] for item in items])
        return items[::-1]

    def _since(self, path: str) -> str:
        return self.old.get(path, {}).get("since", self.began)

    def _advance(self, path: str, times: list[str]) -> None:
        if times:
            self.new[path]["since"] = max(self._since(path), _stamp(datetime.fromisoformat(max(times)) - OVERLAP))


def _stamp(time: datetime) -> str:
    """As GitHub writes times, in which form they sort as text."""
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _number_in(url: str) -> int:
    return int(url.rpartition("/")[2])
