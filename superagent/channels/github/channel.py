"""The GitHub channel: webhooks, look-ups of rights, and the calls of the pull-request flow."""

import base64
import binascii
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import quote

import httpx2

from superagent.channels.base import Completion, Hook, Json, Parsed, Polled, cached_lookup
from superagent.channels.errors import ChannelError, Rejected, suppress_rejected
from superagent.channels.forge import renames
from superagent.channels.forge.base import CI_FAILED, LOG_TRIES, Forge
from superagent.channels.forge.values import Comment, Issue, Item, LineComment, Merge, Pull
from superagent.channels.github import ci_logs, diffs, events, merging, polling
from superagent.channels.github.api import Api
from superagent.channels.github.settings import DETECTION, GitHubSettings
from superagent.channels.github.setup import AppSetup
from tasks.access import Level
from tasks.models import Event
from tasks.text.translation import phrase

OWN_NAME = "superagent"
RIGHTS_SECONDS = 60


class GitHub(Forge):
    Settings = GitHubSettings
    summary = phrase("Issues and pull requests on github.com or an Enterprise Server.")
    event_kinds = events.KINDS
    detection = DETECTION
    setup = AppSetup
    workflows = (".github/workflows/", ".github/actions/")
    workflow_refusal = "to create or update workflow|if workflow can be created or updated"

    def __init__(self, name: str, settings: GitHubSettings) -> None:
        super().__init__(name, settings)
        self.api = Api(settings)

    @property
    def other_names(self) -> dict[str, str]:
        return renames.other_names(self.poll_state, self.settings.repos)

    # Receiving.

    def verify(self, hook: Hook) -> None:
        hook.require_hmac("X-Hub-Signature-256", self.settings.secret, prefix="sha256=")

    def parse(self, hook: Hook) -> Parsed:
        if hook.body.startswith(b"payload="):  # GitHub's webhooks send a form by default.
            # Decoded as quoted-printable to save memory: `unquote` makes an object for each escape.
            quoted = hook.body.removeprefix(b"payload=").replace(b"+", b" ").replace(b"=", b"%3D").replace(b"%", b"=")
            hook = Hook(hook.headers, binascii.a2b_qp(quoted))
        return Parsed(events.read(self, hook.headers.get("X-GitHub-Event", ""), hook.json()))

    def poll(self, state: dict[str, Any]) -> Polled:
        return polling.poll(self, self.api, state)

    def has_visibility(self, payload: Json) -> bool:
        return "private" in payload.get("repository", {})

    def read_visibility(self, repo: str) -> bool:
        return not self.api.get(repo, "")["private"]

    def look_up(self, event: Event, repo: str) -> Completion:
        if event.kind == CI_FAILED:
            return Completion(text=self._with_logs(repo, event))
        if event.bot and self.settings.app_id and self._is_me(event.author):
            return Completion(own=True)
        if (requested := events.requested_login(event.payload)) and not self._is_me(requested):
            return Completion(ignore=f"The request is for {requested}, not for the agent.")
        allowed = self._may_command(repo, event.author, bot=event.bot)
        on_our_pull = event.kind in events.COMMENTS and self.is_own_pull(event.subject)
        # A stranger who comments on the agent's pull request may be talking to anyone, and gets no answer.
        addressed = bool(requested) or (on_our_pull and allowed) or self._is_mentioned(event)
        return Completion(addressed=addressed, granted=Level.OPERATOR if allowed else Level.NONE)

    def _with_logs(self, repo: str, event: Event) -> str:
        try:
            return f"{event.text}\n\n{ci_logs.describe(self.api, repo, event.payload)}".strip()
        except ChannelError as error:
            if not isinstance(error, Rejected) and event.tries < LOG_TRIES:
                raise
            return f"{event.text}\n\nIts log could not be read: {error}"

    def _is_mentioned(self, event: Event) -> bool:
        names = events.mentions(event.kind, event.payload)
        return OWN_NAME in names or any(self._is_me(name) or self._is_me(f"{name}[bot]") for name in names)

    def _is_me(self, login: str) -> bool:
        try:
            return login.lower() == self.api.login.lower()
        except Rejected:
            return False  # Some tokens are not allowed to look up their own user.

    def _may_command(self, repo: str, login: str, *, bot: bool) -> bool:
        return self.allows(login) or (not bot and self._may_write(repo, login))

    @cached_lookup(RIGHTS_SECONDS)
    def _may_write(self, repo: str, login: str) -> bool:
        with suppress_rejected(httpx2.codes.NOT_FOUND):
            found = self.api.get(repo, f"/collaborators/{quote(login, safe='')}/permission")
            return found["permission"] in ("admin", "write")
        return False

    # The calls of the pull-request flow.

    def git_url(self, repo: str) -> str:
        return f"{self.settings.web_url}/{repo}.git"

    def git_header(self, repo: str) -> str:
        return "Basic " + base64.b64encode(f"x-access-token:{self.api.token(repo).strip()}".encode()).decode()

    def find_pull(self, repo: str, branch: str, state: str = "open") -> Pull | None:
        def from_branch_of(name: str) -> list[Json]:
            return self.api.get(repo, "/pulls", state=state, head=f"{name.partition('/')[0]}:{branch}")

        found = from_branch_of(repo)
        if repo in self.api.moved:  # The filter needs the present owner.
            found = from_branch_of(self.api.name_of(repo))
        return Pull.from_json(found[0]) if found else None

    def create_pull(self, repo: str, branch: str, title: str, body: str, base: str = "") -> Pull:
        base = base or self.api.get(repo, "")["default_branch"]
        try:
            return Pull.from_json(
                self.api.write("POST", repo, "/pulls", title=title, body=body, head=branch, base=base)
            )
        except Rejected as error:
            # An earlier attempt that timed out may have created it after all.
            if error.status == httpx2.codes.UNPROCESSABLE_CONTENT and (pull := self.find_pull(repo, branch)):
                return pull
            raise

    def read_pull(self, repo: str, number: int) -> Pull:
        return Pull.from_json(self.api.get(repo, f"/pulls/{number}"))

    def read_issue(self, item: Item) -> Issue:
        repo, number = item.repo, item.number
        issue = self.api.get(repo, f"/issues/{number}")
        comments = list(self.api.every(repo, f"/issues/{number}/comments"))
        if pull := issue.get("pull_request"):
            reviews = self.api.every(repo, f"/pulls/{number}/reviews")
            comments += [review for review in reviews if review.get("body") and review.get("submitted_at")]
            lines = self.api.every(repo, f"/pulls/{number}/comments")
            comments += [{**each, "body": events.line_comment_text(each)} for each in lines]
        comments.sort(key=lambda each: each.get("submitted_at") or each["created_at"])
        users = {user["login"]: user for user in map(events.author, [issue, *comments])}
        trusted = {login for login, user in users.items() if self._trusts(repo, user)}
        logins = ((events.author(each)["login"], each.get("body") or "") for each in [issue, *comments])
        history = [Comment(login, text, login in trusted) for login, text in logins]
        return Issue(issue["title"], "merged" if pull and pull.get("merged_at") else issue["state"], history)

    def _trusts(self, repo: str, user: Json) -> bool:
        with suppress(ChannelError):
            return self._may_command(repo, user["login"], bot=user.get("type") == "Bot") or self._is_me(user["login"])
        return False

    def read_diff(self, repo: str, number: int) -> str:
        return diffs.read(self.api, repo, number)

    def comment(self, item: Item, place: str, text: str) -> str:
        repo, number = item.repo, item.number
        if place.isdecimal():
            # If the thread has been deleted, the answer goes on the pull request.
            with suppress_rejected(httpx2.codes.NOT_FOUND):
                reply = self.api.write("POST", repo, f"/pulls/{number}/comments/{place}/replies", body=text)
                return events.key("pull_request_review_comment", reply)
        return events.key("issue_comment", self.api.write("POST", repo, f"/issues/{number}/comments", body=text))

    def find_comment(self, item: Item, place: str, marker: str) -> str | None:
        repo, number = item.repo, item.number
        replies = self.api.every(repo, f"/pulls/{number}/comments") if place else ()
        return _find_marked("pull_request_review_comment", replies, marker) or _find_marked(
            "issue_comment", self.api.every(repo, f"/issues/{number}/comments"), marker
        )

    def review(self, repo: str, number: int, commit: str, text: str, comments: list[LineComment]) -> str:
        lines = [{"path": each.path, "line": each.line, "side": "RIGHT", "body": each.text} for each in comments]
        review = {"commit_id": commit, "event": "COMMENT", "body": text, "comments": lines}
        return events.key("pull_request_review", self.api.write("POST", repo, f"/pulls/{number}/reviews", **review))

    def find_review(self, repo: str, number: int, marker: str) -> str | None:
        return _find_marked("pull_request_review", self.api.every(repo, f"/pulls/{number}/reviews"), marker)

    def merge(self, repo: str, number: int, commit: str) -> Merge:
        return merging.merge(self.api, repo, number, commit)

    def was_dropped(self, repo: str, number: int, since: datetime) -> bool:
        return merging.was_dropped(self.api, repo, number, since)

    def check_api(self) -> str:
        login, renamed = self.api.login, []
        for repo in self.settings.repos:
            try:
                now = self.api.get(repo, "")["full_name"]
            except Rejected as error:
                raise Rejected(f"{login} cannot read {repo}: {error}", error.status) from None
            if now.lower() != repo.lower():
                renamed.append(renames.advice(repo, now))
        found = f"{login} reaches {', '.join(self.settings.repos)}"
        return f"{found}. {' '.join(renamed)}" if renamed else found


def _find_marked(name: str, items: Iterable[Json], marker: str) -> str | None:
    return next((events.key(name, item) for item in items if marker in (item.get("body") or "")), None)
