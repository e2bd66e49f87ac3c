"""The Forge base class: the calls that each forge implements, and the Effects that are built from them."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

from django.db.models import Exists, OuterRef, Q

from superagent.channels.base import Channel, Completion, Json, Receipt, cached_lookup, split_text
from superagent.channels.errors import Busy, ChannelError, Rejected
from superagent.channels.forge import pushing
from superagent.channels.forge.settings import Detection
from superagent.channels.forge.text import defuse, marker
from superagent.channels.forge.values import Issue, Item, LineComment, Merge, Pull
from tasks import models
from tasks.actions.routing import arrivals
from tasks.limits import abridge
from tasks.models import PUSH, SAY, Effect, Event, Project, PullRequest, Subscription
from tasks.models.lifecycle import known_as
from tasks.text.references import NUMBERED_SUBJECT
from workers.git.commands import GitFailed
from workers.git.mirrors import Mirror
from workers.git.sources import is_local

CI_FAILED = "ci.failed"
# After this many attempts, a CI failure is reported without its log. An outage raises `tries` no higher.
LOG_TRIES = arrivals.COUNTED_TRIES + 1
REVIEW = "review"
MERGE = "merge"
COMMENT_CHARACTERS = 60_000


class Forge(Channel, ABC):
    """A Git host. An issue or pull request is a subject and a conversation. A `place` names a thread in it."""

    long_form = True
    # Folders whose files make the forge run code.
    workflows: ClassVar[tuple[str, ...]]
    # A pattern for git's error when the credentials may not push such files.
    workflow_refusal: ClassVar[str] = ""
    detection: ClassVar[Detection]
    # The sign before a pull request's number. A forge that numbers them apart from its issues has "!".
    pull_sign: ClassVar[str] = "#"

    @abstractmethod
    def look_up(self, event: Event, repo: str) -> Completion:
        """Do this forge's part of `complete`: everything except the Project. `public` defaults to the repository's."""

    @abstractmethod
    def has_visibility(self, payload: Json) -> bool:
        """Say whether an Event's payload states its repository's visibility. Webhooks do, and polls do not."""

    @abstractmethod
    def read_visibility(self, repo: str) -> bool:
        """Ask the forge whether people outside the team can read a repository."""

    @abstractmethod
    def git_url(self, repo: str) -> str:
        """Return a repository's git URL. Build it from the settings, never from a payload."""

    @abstractmethod
    def git_header(self, repo: str) -> str:
        """Return the value of the Authorization header for git."""

    @abstractmethod
    def find_pull(self, repo: str, branch: str, state: str = "open") -> Pull | None:
        """Return the newest pull request from this branch in a state: `open`, or `closed`, which includes merged."""

    @abstractmethod
    def create_pull(self, repo: str, branch: str, title: str, body: str, base: str = "") -> Pull:
        """Open a pull request against the branch `base`, or with "" the default branch."""

    @abstractmethod
    def read_pull(self, repo: str, number: int) -> Pull: ...

    @abstractmethod
    def read_issue(self, item: Item) -> Issue: ...

    @abstractmethod
    def read_diff(self, repo: str, number: int) -> str: ...

    @abstractmethod
    def comment(self, item: Item, place: str, text: str) -> str:
        """Post a comment, in a review comment's own thread if `place` names one. Return the key of its Event."""

    @abstractmethod
    def find_comment(self, item: Item, place: str, marker: str) -> str | None: ...

    @abstractmethod
    def review(self, repo: str, number: int, commit: str, text: str, comments: list[LineComment]) -> str:
        """Post one review that neither approves nor blocks. Return the key of its Event."""

    @abstractmethod
    def find_review(self, repo: str, number: int, marker: str) -> str | None: ...

    @abstractmethod
    def merge(self, repo: str, number: int, commit: str) -> Merge | None:
        """Merge or join the merge queue, but only if the head is still this commit. None means merged."""

    def was_dropped(self, repo: str, number: int, since: datetime) -> bool:
        """Say whether a pull request has joined a merge queue since then, and left it. If so, it is not added again."""
        return False

    @abstractmethod
    def check_api(self) -> str:
        """Do this forge's part of `check`: everything except git."""

    @property
    def other_names(self) -> dict[str, str]:
        """Map the other names of renamed repositories to their listed names. It must not call the forge."""
        return {}

    def check(self) -> str:
        found = self.check_api()
        for repo in self.settings.repos:
            pushing.check_rights(repo, self.git_url(repo), self.git_header(repo))
        return found

    @cached_lookup()
    def is_public(self, repo: str) -> bool:
        return self.read_visibility(repo)

    def complete(self, event: Event) -> Completion:
        repo = self.repo_of(event)
        project = self.project_of(repo)
        try:
            # A close needs no rights. It is not an echo even if the agent merged, as it ends the Task.
            found = Completion() if event.closes else self.look_up(event, repo)
        except Rejected as error:
            if error.status != HTTPStatus.UNAUTHORIZED:
                raise
            # Tokens expire, and a poll does not bring back an Event that was refused meanwhile. So wait for a new one.
            raise Busy(str(error)) from None
        is_known = found.public is not None or self.has_visibility(event.payload)
        return replace(found, project=project, public=found.public if is_known else self.is_public(repo))

    def repo_of(self, event: Event) -> str:
        return self.item_of(event.subject).repo

    def is_own_pull(self, subject: str) -> bool:
        return PullRequest.objects.filter(subject=subject).exists()

    def watched_pulls(self) -> dict[str, list[int]]:
        """Return the numbers of the pull requests of unfinished Tasks, for each repository."""
        rows = PullRequest.objects.filter(task__ended_at=None, subject__startswith=f"{self.name}:")
        pulls = list(rows.values_list("subject", "number"))
        return {
            repo: [number for subject, number in pulls if subject == self.subject(repo, number, is_pull=True)]
            for repo in self.settings.repos
        }

    @property
    def poll_seconds(self) -> float:
        return self.settings.poll

    def subject(self, repo: str, number: int, *, is_pull: bool = False) -> str:
        """Name an issue or pull request. One that had a subscriber before its repository was renamed keeps its name."""
        sign = self.pull_sign if is_pull else "#"
        listed, *others = (f"{self.name}:{name}{sign}{number}" for name in self._names_of(repo))
        subscribed = Subscription.objects.filter(subject__in=others).values_list("subject", flat=True)
        return (others and subscribed.first()) or listed

    def _names_of(self, repo: str) -> list[str]:
        listed = self.listed_repo(repo) or repo
        return [listed, *(name for name, each in self.other_names.items() if each == listed)]

    def item_of(self, subject: str) -> Item:
        found = NUMBERED_SUBJECT.fullmatch(subject)
        if not found or not (repo := self.listed_repo(found[1])) or found[2][0] not in ("#", self.pull_sign):
            raise Rejected(f"{subject} is not an issue or pull request in the repositories of {self.name}.")
        return Item(repo, int(found[2][1:]), found[2][0] != "#")

    def defuse(self, text: str, earned: Collection[int] = ()) -> str:
        """Keep our text from acting on the forge. Extend this where text can do more than `defuse` prevents."""
        return defuse(text, earned)

    def _with_marker(self, effect: Effect, text: str) -> str:
        return f"{self.defuse(text, effect.payload.get('earned', ()))}\n\n{marker(effect.marker)}"

    def listed_repo(self, repo: str) -> str | None:
        """Return a repository's name as the settings spell it, or None if they do not list it."""
        names = {name: name for name in self.settings.repos} | self.other_names
        return next((listed for name, listed in names.items() if name.lower() == repo.lower()), None)

    def repo_at(self, source: str) -> str | None:
        """Return the listed repository that a git URL or path names."""
        source = source.removesuffix("/").removesuffix(".git")
        if self.detection.nested and not is_local(source):
            # The end of a path is not enough: sub/shop is not group/sub/shop. Only the web has the forge's own folder.
            url = urlsplit(source if "://" in source else f"ssh://{source.replace(':', '/', 1)}")
            path, is_web = url.path.strip("/").lower(), url.scheme in ("http", "https")
            for name in (*self.settings.repos, *self.other_names):
                if path == (urlsplit(self.git_url(name)).path[1:].removesuffix(".git") if is_web else name).lower():
                    return self.listed_repo(name)
            return None
        parts = Path(source.replace(":", "/")).parts
        longest_first = (self.listed_repo("/".join(parts[start:])) for start in range(len(parts)))
        return next(filter(None, longest_first), None)

    def project_of(self, repo: str) -> str:
        """Query the name of the Project with this repository. "" stands for the channel's own Project."""
        named = (Q(repo__icontains=name) | Q(repositories__icontains=name) for name in self._names_of(repo))
        projects = Project.objects.filter(Q(*named, _connector=Q.OR))
        is_own = Exists(models.Channel.objects.filter(known_as(self.name), project=OuterRef("id")))
        # A tie goes by the key, so that renaming a Project moves no Events to another.
        matching = [
            (not project.is_own, each.repo != project.repo, project.key, project.name)
            for project in projects.annotate(is_own=is_own)
            for each in project.all_repositories
            if self.repo_at(each.repo) == self.listed_repo(repo)
        ]
        return min(matching)[-1] if matching else ""

    def allows(self, login: str) -> bool:
        return login.lower() in (name.lower() for name in self.settings.allow)

    def split(self, text: str) -> list[str]:
        return split_text(text, COMMENT_CHARACTERS, lambda part: len(self.defuse(part)))

    def deliver(self, effect: Effect) -> Receipt:
        payload = effect.payload
        if effect.kind == PUSH:
            return self._push(effect)
        item = self.item_of(effect.conversation)
        repo, number = item.repo, item.number
        if effect.kind == SAY:
            return Receipt(self.comment(item, effect.place, self._with_marker(effect, payload["text"])))
        if effect.kind == REVIEW:
            lines = [
                LineComment(each["path"], each["line"], self._with_marker(effect, each["text"]))
                for each in payload["comments"]
            ]
            return Receipt(
                self.review(repo, number, payload["commit"], self._with_marker(effect, payload["text"]), lines)
            )
        if effect.kind == MERGE:
            return Receipt(result={MERGE: self.merge(repo, number, payload["commit"]) or Merge.MERGED})
        raise Rejected(f"The channel {self.name} cannot {effect.kind}.")

    def reconcile(self, effect: Effect) -> Receipt | None:
        if effect.kind == PUSH:
            # Pushing and opening are safe to repeat, but only while the pull request is still open.
            payload = effect.payload
            ended = None if payload["number"] else self.find_pull(payload["repo"], payload["branch"], "closed")
            return self._receipt(payload["repo"], ended) if ended and ended.head == payload["head"] else None
        item = self.item_of(effect.conversation)
        repo, number = item.repo, item.number
        if effect.kind == MERGE:
            # In this order, as a pull request also leaves the queue by being merged.
            left = self.was_dropped(repo, number, effect.created_at)
            if self.read_pull(repo, number).state == "merged":
                return Receipt(result={MERGE: Merge.MERGED})
            return Receipt(result={MERGE: Merge.DROPPED}) if left else None
        if effect.kind == REVIEW:
            found = self.find_review(repo, number, marker(effect.marker))
        else:
            found = self.find_comment(item, effect.place, marker(effect.marker))
        return Receipt(found) if found else None

    def _push(self, effect: Effect) -> Receipt:
        payload = effect.payload
        repo, branch = payload["repo"], payload["branch"]
        pull = self.read_pull(repo, payload["number"]) if payload["number"] else None
        if pull and pull.state != "open" and pull.head != payload["head"]:
            raise Rejected(f"{pull.url} has been {pull.state}, so nothing was pushed.")
        pushing.push_branch(
            Mirror(payload["source"], self.header_for), branch, payload["parent"], payload["head"], payload["pack"]
        )
        if payload.get("branch_only"):
            return Receipt()
        if pull is None:
            pull = self.find_pull(repo, branch) or self._open_pull(effect)
        return self._receipt(repo, pull)

    def header_for(self, url: str) -> str:
        """Return git's Authorization header, only for this forge's own address."""
        if not (repo := self.repo_at(url)) or urlsplit(url)[:2] != urlsplit(self.git_url(repo))[:2]:
            return ""
        try:
            return self.git_header(repo)
        except ChannelError as error:
            raise GitFailed(f"The channel {self.name} has no token for {repo}: {error}") from error

    def _receipt(self, repo: str, pull: Pull) -> Receipt:
        subject = self.subject(repo, pull.number, is_pull=True)
        return Receipt(result={"subject": subject, "number": pull.number, "url": pull.url, "state": pull.state})

    def _open_pull(self, effect: Effect) -> Pull:
        payload = effect.payload
        repo, body = payload["repo"], self._with_marker(effect, abridge(payload["text"], COMMENT_CHARACTERS))
        try:
            return self.create_pull(
                repo, payload["branch"], self.defuse(payload["title"]), body, payload.get("base", "")
            )
        except Rejected as error:
            if not is_local(payload["source"]):
                raise
            advice = f"The branch went to a local path; make {self.git_url(repo)} the Project's repository."
            raise Rejected(f"{error} {advice}", error.status) from None
