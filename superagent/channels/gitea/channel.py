"""Hearing Gitea: its hooks, its polls, and the look-ups that complete an Event."""

import hashlib
import hmac
import re
from dataclasses import replace
from datetime import timedelta
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

from django.db import connection

from superagent.channels.base import Completion, Hook, Parsed, Polled
from superagent.channels.errors import BadSignature, Rejected
from superagent.channels.gitea import polling
from superagent.channels.gitea.api import Json
from superagent.channels.gitea.calls import Calls
from superagent.channels.gitea.events import CI_FAILED, RED, REVIEW_HINT, Repository, time_of
from tasks.access import Level
from tasks.actions.events import NewEvent
from tasks.models import Event, PullRequest

# A row bears the time at which its transaction began, so each look goes back a little over the last.
OVERLAP = timedelta(seconds=30)
LOG_CHARACTERS = 4000

_QUOTED = re.compile(r"```.*?```|`[^`\n]*`|^ *>[^\n]*", re.DOTALL | re.MULTILINE)


def _is_public(repository: Json) -> bool:
    """An `internal` repository is a private organisation's."""
    return not (repository["private"] or repository.get("internal"))


class Gitea(Calls):
    def verify(self, hook: Hook) -> None:
        if not self.settings.secret:
            raise BadSignature(f"The channel {self.name} has no `secret`, so it takes no hooks.")
        signature = hmac.new(self.settings.secret.encode(), hook.body, hashlib.sha256).hexdigest()
        hook.require("X-Gitea-Signature", signature)

    def parse(self, hook: Hook) -> Parsed:
        data = hook.json()
        repo = self.known((data.get("repository") or {}).get("full_name", ""))
        event = _event_of(self.repository(repo), hook, data) if repo else None
        if event and "private" in data["repository"]:
            public = _is_public(data["repository"])
            event = replace(event, public=public, payload=event.payload | {"public": public})
        return Parsed([event] if event else [])

    def complete(self, event: Event) -> Completion:
        repo = event.payload["repo"]
        found = self._complete(event, repo)
        # A hook says, and a poll does not.
        return found if "public" in event.payload else replace(found, public=self.is_public(repo))

    def read_visibility(self, repo: str) -> bool:
        return _is_public(self.api.get(f"repos/{repo}"))

    def _complete(self, event: Event, repo: str) -> Completion:
        project = self.project_of(repo)
        is_own_pull = PullRequest.objects.filter(subject=event.subject).exists()
        connection.close()
        if event.closes:
            return Completion(project=project)
        if event.kind == CI_FAILED:
            return self._place_failure(event, project)
        if event.kind == REVIEW_HINT:
            found = polling.reviews(self.api, self.repository(repo), event.payload["number"], event.time - OVERLAP)
            return Completion(project=project, events=list(found), ignore="The review is an Event of its own.")
        allowed = self.may_command(repo, event.author) if event.account else self.allows(event.author)
        # A stranger who comments on the agent's pull request may be talking to anyone, and gets no answer.
        addressed = (is_own_pull and allowed) or self._is_mentioned(event.payload["words"])
        return Completion(granted=Level.OPERATOR if allowed else Level.NONE, project=project, addressed=addressed)

    @cached_property
    def login(self) -> str:
        return self.api.get("user")["login"]

    def _is_mentioned(self, text: str) -> bool:
        if "@" not in text:
            return False
        name = re.escape(self.settings.mention.removeprefix("@") or self.login)
        return bool(re.search(rf"(?<![\w/@])@{name}(?![\w/-]|\.\w)", _QUOTED.sub("", text), re.IGNORECASE | re.ASCII))

    def _place_failure(self, event: Event, project: str) -> Completion:
        """Only someone who may write to a repository can set a status in it."""
        repo, commit = event.payload["repo"], event.payload["commit"]
        pull = next((p for p in self.api.each(f"repos/{repo}/pulls", state="open") if p["head"]["sha"] == commit), None)
        if pull is None:
            return Completion(project=project, ignore="Its commit is not the head of an open pull request.")
        if pull["head"]["repo_id"] != pull["base"]["repo_id"]:
            return Completion(project=project, ignore="It ran on a fork, whose author decides what its log says.")
        subject = self.subject(repo, pull["number"])
        text = f"{event.text}\n\n{self._log(repo, commit, event.payload['check'])}".strip()
        return Completion(granted=Level.OPERATOR, project=project, subject=subject, conversation=subject, text=text)

    def _log(self, repo: str, commit: str, check: str) -> str:
        """A job of Actions sets a status named `WORKFLOW / JOB (EVENT)`. Any other CI keeps its logs to itself."""
        if " / " not in check:
            return ""
        try:
            jobs = self.api.get(f"repos/{repo}/actions/jobs", status="failure", limit=50)["jobs"] or []
            job = next((job for job in jobs if job["head_sha"] == commit and f" / {job['name']} (" in check), None)
            return (
                self.api.call("GET", f"repos/{repo}/actions/jobs/{job['id']}/logs").text[-LOG_CHARACTERS:]
                if job
                else ""
            )
        except Rejected:
            return ""  # Only a repository's owner may list its jobs, and the failure is news without a log too.

    def poll(self, state: dict[str, Any]) -> Polled:
        """The state holds, for each repository, the time from which to look, by the server's clock."""
        watched = PullRequest.objects.filter(subject__startswith=f"{self.name}:", task__ended_at=None)
        pulls = list(watched.values_list("subject", "number"))
        connection.close()
        now = parsedate_to_datetime(self.api.call("GET", "version").headers["Date"])
        events: list[NewEvent] = []
        after, problems = {}, []
        for name in self.settings.repos:
            repo, since = self.repository(name), time_of(state[name]) if name in state else now
            try:
                numbers = {number for subject, number in pulls if subject == self.subject(name, number)}
                events += [*polling.news(self.api, repo, since), *polling.red_statuses(self.api, repo, numbers)]
                since = max(since, now - OVERLAP)
            except Rejected as error:
                problems.append(f"{name}: {error}")
            after[name] = since.isoformat()
        return Polled(events, after, " ".join(problems))

    def check(self) -> str:
        found = f"the token is {self.api.get('user')['login']}'s"
        for repo in self.settings.repos:
            rights = self.api.get(f"repos/{repo}")["permissions"]
            if not rights["push"]:
                raise Rejected(f"The token cannot push to {repo}; give its account write access.")
            found += f"; it can push to {repo}{'' if rights['admin'] else ', where only `allow` gives rights'}"
        return found


def _event_of(repo: Repository, hook: Hook, data: Json) -> NewEvent | None:
    match hook.headers.get("X-Gitea-Event"), data.get("action"):
        case "issues", "opened":
            return repo.opened(data["issue"], is_pull=False)
        case "pull_request", "opened":
            return repo.opened(data["pull_request"], is_pull=True)
        case "pull_request", "closed":
            return repo.closed(data["pull_request"], merged=data["pull_request"]["merged"])
        # A reply under a comment on a line comes as a plain comment, which does not name the line.
        case "issue_comment", "created" if "/files#" in data["comment"]["html_url"]:
            return repo.review_hint(data["issue"], data["sender"], hook.body)
        case "issue_comment", "created":
            return repo.comment(data["issue"]["number"], data["comment"])
        case _, "reviewed":
            return repo.review_hint(data["pull_request"], data["sender"], hook.body)
        case "status", _ if data["state"] in RED:
            return repo.red_status(data["sha"], data)
    return None
