"""The GitLab channel: webhooks, look-ups of rights and audiences, and the calls of the pull-request flow."""

import base64
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from textwrap import indent
from typing import Any

import httpx2
import standardwebhooks

from superagent.channels.base import Completion, Hook, Json, Parsed, Polled, cached_lookup
from superagent.channels.errors import BadSignature, Busy, ChannelError, Rejected, suppress_rejected
from superagent.channels.forge import renames
from superagent.channels.forge.base import CI_FAILED, LOG_TRIES, Forge
from superagent.channels.forge.values import Comment, Issue, Item, LineComment, Merge, Pull
from superagent.channels.gitlab import ci_logs, diffs, events, merging, polling, webhooks
from superagent.channels.gitlab.api import Api
from superagent.channels.gitlab.events import INTERNAL, EventsOf
from superagent.channels.gitlab.settings import DETECTION, GitLabSettings
from superagent.channels.gitlab.text import without_group_mentions, without_quick_actions
from tasks import audiences
from tasks.access import Level
from tasks.models import Event
from tasks.text.translation import phrase

OWN_NAME = "superagent"
DEVELOPER = 30
# A public project's `visibility_level` in a webhook.
PUBLIC = 20
RIGHTS_SECONDS = 60
TITLE_CHARACTERS = 255
SIGNING_PREFIX = "whsec_"
NO_DIFF_YET = "GitLab is still working out the diff. Try again in a moment."


class InternalNotes(Item):
    """The internal notes of an issue or a merge request, as a place to answer in."""


class GitLab(Forge):
    Settings = GitLabSettings
    summary = phrase("Issues and merge requests on gitlab.com or a self-managed GitLab.")
    event_kinds = events.KINDS
    detection = DETECTION
    pull_sign = "!"
    workflows = (".gitlab-ci", ".gitlab/")

    def __init__(self, name: str, settings: GitLabSettings) -> None:
        super().__init__(name, settings)
        self.api = Api(settings, self._moved)

    # Receiving.

    def verify(self, hook: Hook) -> None:
        if not (secret := self.settings.secret):
            raise BadSignature("The channel has no `secret`, so it accepts no webhooks.")
        if not secret.startswith(SIGNING_PREFIX):
            return hook.require("X-Gitlab-Token", secret)
        try:
            standardwebhooks.Webhook(secret).verify(hook.body, dict(hook.headers), json_parse=False)
        except (standardwebhooks.WebhookVerificationError, ValueError):
            raise BadSignature("The header webhook-signature is missing, wrong or too old.") from None

    def parse(self, hook: Hook) -> Parsed:
        payload = hook.json()
        repo = self._listed_as(project := payload.get("project") or {})
        found = webhooks.read(self, repo, payload) if repo else []
        return Parsed(events.with_visibility(found, is_public=project.get("visibility_level") == PUBLIC))

    def _listed_as(self, project: Json) -> str | None:
        """Find a project by its listed path or its id. A former path proves nothing, as anyone may have taken it."""
        path, ids = project.get("path_with_namespace", ""), {each["id"]: name for name, each in self.poll_state.items()}
        listed = next((repo for repo in self.settings.repos if repo.lower() == path.lower()), None)
        if listed and (moved := self._moved(listed)) and moved["id"] != project.get("id"):
            return None
        return listed or self.listed_repo(ids.get(project.get("id"), ""))

    def _moved(self, repo: str) -> Json | None:
        """Return the poll's entry for a project that has moved to a path that `repos` does not list yet."""
        entry = self.poll_state.get(repo, {})
        is_moved = entry.get("now") and entry["now"].lower() not in map(str.lower, self.settings.repos)
        return entry if is_moved else None

    @property
    def other_names(self) -> dict[str, str]:
        return renames.other_names(self.poll_state, self.settings.repos)

    def poll(self, state: dict[str, Any]) -> Polled:
        return polling.poll(self, self.api, state)

    def repo_of(self, event: Event) -> str:
        return event.payload["repo"]  # A pipeline's webhook has no subject.

    def item_of(self, subject: str) -> Item:
        item = super().item_of(subject.removesuffix(INTERNAL))
        return InternalNotes(**vars(item)) if subject.endswith(INTERNAL) else item

    def has_visibility(self, payload: Json) -> bool:
        return False

    def read_visibility(self, repo: str) -> bool:
        """An `internal` project is read by colleagues only."""
        return self.api.project(repo)["visibility"] == "public"

    def _has_outsiders(self, item: Item) -> bool:
        """Say whether outsiders can take part. A public project may keep its issues or merge requests for members."""
        feature = "merge_requests" if item.is_pull else "issues"
        is_open = self.api.project(item.repo).get(f"{feature}_access_level") != "private"
        return self.read_visibility(item.repo) and is_open and not isinstance(item, InternalNotes)

    def look_up(self, event: Event, repo: str) -> Completion:
        if event.kind == events.PIPELINE_HINT:
            return self._look_up_pipeline(repo, event.payload["branch"])
        if event.kind == CI_FAILED:
            return Completion(text=self._with_logs(repo, event), public=False)
        item = self.item_of(event.conversation)
        return replace(self._look_up_words(event, item), public=self._has_outsiders(item))

    def _look_up_pipeline(self, repo: str, branch: str) -> Completion:
        listed = self.api.merge_requests_from(repo, branch, "opened")
        whole = (EventsOf(self, repo, self.api.merge_request(repo, each["iid"]), is_pull=True) for each in listed)
        if found := [event for each in whole for event in each.failure(self.api)]:
            return Completion(events=found, ignore="The failure is an Event of its own.")
        return Completion(ignore="It is not the latest pipeline of an open merge request from this project.")

    def _look_up_words(self, event: Event, item: Item) -> Completion:
        me, payload = self.api.me, event.payload
        if me.get("bot") and event.account == str(me["id"]):
            return Completion(own=True)
        if (requested := payload.get("requested")) and requested.lower() != me["username"].lower():
            return Completion(ignore=f"The request is for {requested}, not for the agent.")
        allowed = self._may_command(item.repo, event.author, event.account)
        # A stranger on the agent's merge request may be talking to anyone. An internal note was kept from its readers.
        is_comment = event.kind in (events.COMMENT, events.ON_LINE)
        on_our_pull = is_comment and allowed and not event.private and self.is_own_pull(event.subject)
        is_mentioned = not {OWN_NAME, me["username"].lower()}.isdisjoint(payload["mentions"])
        quoted = str(payload.get("quoted", event.account))
        return Completion(
            granted=Level.OPERATOR if allowed else Level.NONE,
            addressed=bool(requested) or on_our_pull or is_mentioned,
            bot=self._is_bot(event.account),
            quotes_outsider=quoted != event.account and not self._may_push(item.repo, quoted),
            text=self._with_hunk(event, item) if event.raw and event.kind == events.ON_LINE else None,
        )

    def _with_hunk(self, event: Event, item: Item) -> str:
        """Add the lines that a comment is on, which GitLab does not send. After a push, the diff has other lines."""
        at, hunk = event.payload["position"], ""
        with suppress(Rejected):
            if not events.is_command(event.text) and self.read_pull(item.repo, item.number).head == at["head_sha"]:
                hunk = diffs.hunk(diffs.files(self.api, item.repo, item.number), at)
        return f"{event.text}:\n\n{indent(hunk, '    ')}" if hunk else event.text

    def _with_logs(self, repo: str, event: Event) -> str:
        try:
            # The Task answers on the merge request, where it could repeat a log.
            if self._has_outsiders(self.item_of(event.subject)) and ci_logs.are_for_members(self.api.project(repo)):
                raise Rejected("The logs are for members only, and the merge request is public.")
            return f"{event.text}\n\n{ci_logs.describe(self.api, repo, event.payload['pipeline'])}".strip()
        except ChannelError as error:
            if not isinstance(error, Rejected) and event.tries < LOG_TRIES:
                raise
            return f"{event.text}\n\nIts log could not be read: {error}"

    def _may_command(self, repo: str, username: str, account: str) -> bool:
        return self.allows(username) or (self._may_push(repo, account) and not self._is_bot(account))

    @cached_lookup(RIGHTS_SECONDS)
    def _may_push(self, repo: str, account: str) -> bool:
        """Count membership through a parent group or an invited group too."""
        if account.isdecimal():
            with suppress_rejected(httpx2.codes.NOT_FOUND):
                member = self.api.get(f"{self.api.root(repo)}/members/all/{account}")
                is_active = member["state"] == member.get("membership_state", "active") == "active"
                return is_active and member["access_level"] >= DEVELOPER
        return False

    @cached_lookup(3600)
    def _is_bot(self, account: str) -> bool:
        if account.isdecimal():
            with suppress_rejected(httpx2.codes.NOT_FOUND):
                return bool(self.api.get(f"/users/{account}").get("bot"))
        return False

    # The calls of the pull-request flow.

    def git_url(self, repo: str) -> str:
        return f"{self.api.site}/{repo}.git"

    def git_header(self, repo: str) -> str:
        if self._moved(repo):
            self.api.read_project(repo)  # Git goes by the path, so stop it if that now leads to another project.
        return "Basic " + base64.b64encode(f"oauth2:{self.settings.token.strip()}".encode()).decode()

    def defuse(self, text: str, earned: Collection[int] = ()) -> str:
        # GitLab deletes carriage returns before it reads a text, so one could hide a word from us.
        return without_quick_actions(super().defuse(text.replace("\r", ""), earned))

    def _quiet(self, text: str) -> str:
        return without_group_mentions(text, self._is_group)

    @cached_lookup()
    def _is_group(self, name: str) -> bool:
        with suppress(ChannelError):
            return self.api.send("GET", f"/groups/{name}").status_code != httpx2.codes.NOT_FOUND
        return True

    def find_pull(self, repo: str, branch: str, state: str = "open") -> Pull | None:
        found = map(_pull, self.api.merge_requests_from(repo, branch, "all"))
        return next((pull for pull in found if (pull.state == "open") == (state == "open")), None)

    def create_pull(self, repo: str, branch: str, title: str, body: str, base: str = "") -> Pull:
        project = self.api.project(repo)
        options = {
            "source_branch": branch,
            "target_branch": base or project["default_branch"],
            # The website fills these in from the project's settings, and the API does not.
            "squash": project.get("squash_option") in ("always", "default_on"),
            "remove_source_branch": bool(project.get("remove_source_branch_after_merge")),
        }
        words = {"title": self._quiet(title)[:TITLE_CHARACTERS], "description": self._quiet(body)}
        try:
            return _pull(self.api.write("POST", f"{self.api.root(repo)}/merge_requests", **options, **words))
        except Rejected as error:
            # An earlier attempt that timed out may have created it after all.
            if error.status == httpx2.codes.CONFLICT and (pull := self.find_pull(repo, branch)):
                return pull
            raise

    def read_pull(self, repo: str, number: int) -> Pull:
        return _pull(self.api.merge_request(repo, number))

    def read_issue(self, item: Item) -> Issue:
        issue = self.api.get(self.api.path(item))
        subject = self.subject(item.repo, item.number, is_pull=item.is_pull)
        # A Task may read what is confidential only if it was asked for there.
        asked = {"source": self.name, "private": True}
        internal = (Event(**asked, conversation=subject + INTERNAL).audience,)
        readers: tuple[str, ...] = ()
        if issue.get("confidential"):
            readers = (Event(**asked, conversation=subject, public=self._has_outsiders(item)).audience, *internal)
        elif self.read_visibility(item.repo) and not self._has_outsiders(item):
            readers = (audiences.TEAM,)
        notes = sorted((each for each in self.api.notes(item) if not each["system"]), key=lambda each: each["id"])
        said = [(issue["author"], issue["description"] or "", readers)]
        said += [(n["author"], events.note_text(n), internal if events.is_internal(n) else readers) for n in notes]
        comments = [Comment(user["username"], text, self._trusts(item.repo, user), only) for user, text, only in said]
        return Issue(issue["title"], _state(issue), comments)

    def _trusts(self, repo: str, user: Json) -> bool:
        with suppress(ChannelError):
            return user["id"] == self.api.me["id"] or self._may_command(repo, user["username"], str(user["id"]))
        return False

    def read_diff(self, repo: str, number: int) -> str:
        changed = diffs.files(self.api, repo, number)
        if not changed and self.api.merge_request(repo, number)["detailed_merge_status"] == "preparing":
            raise Busy(NO_DIFF_YET)
        return diffs.as_text(changed)

    def comment(self, item: Item, place: str, text: str) -> str:
        path, body = self.api.path(item), self._quiet(text)
        if place.isalnum():
            # A reply is internal if its thread is. If the thread has been deleted, the answer stands alone.
            with suppress_rejected(httpx2.codes.NOT_FOUND):
                return events.note_key(self.api.write("POST", f"{path}/discussions/{place}/notes", body=body))
        internal = isinstance(item, InternalNotes)
        return events.note_key(self.api.write("POST", f"{path}/notes", body=body, internal=internal))

    def find_comment(self, item: Item, place: str, marker: str) -> str | None:
        return next((events.note_key(note) for note in self.api.notes(item) if marker in note["body"]), None)

    def review(self, repo: str, number: int, commit: str, text: str, comments: list[LineComment]) -> str:
        """Post a thread for each line that an earlier attempt did not reach. The summary comes last, as the proof."""
        item, merge_request = Item(repo, number, is_pull=True), self.api.merge_request(repo, number)
        if merge_request["sha"] != commit:
            raise Rejected(f"{merge_request['web_url']} has new commits since {commit[:12]}.")
        if (refs := merge_request["diff_refs"] or {}).get("head_sha") != commit:
            raise Busy(NO_DIFF_YET)
        changed = diffs.files(self.api, repo, number) if comments else []
        threads = [(diffs.position(changed, refs, each), self._quiet(each.text)) for each in comments]
        posted = {_identity(note["position"], note["body"]) for note in self.api.notes(item) if note.get("position")}
        for position, body in threads:
            if _identity(position, body) not in posted:
                self.api.write("POST", f"{self.api.path(item)}/discussions", body=body, position=position)
        return self.comment(item, "", text)

    def find_review(self, repo: str, number: int, marker: str) -> str | None:
        notes = self.api.notes(Item(repo, number, is_pull=True))
        return next((events.note_key(n) for n in notes if marker in n["body"] and not n.get("position")), None)

    def merge(self, repo: str, number: int, commit: str) -> Merge:
        return merging.merge(self.api, repo, number, commit)

    def was_dropped(self, repo: str, number: int, since: datetime) -> bool:
        return merging.was_dropped(self.api, repo, number, since)

    def check_api(self) -> str:
        username = self.api.me["username"]
        # Only access tokens can describe themselves. A fine-grained one has permissions in place of scopes.
        with suppress(Rejected):
            scopes = self.api.get("/personal_access_tokens/self")["scopes"]
            if {"api", "granular"}.isdisjoint(scopes):
                raise ChannelError(f"The token needs the scope api, and has only {', '.join(scopes)}.")
        return f"{username} reaches {'; '.join(self._check(username, repo) for repo in self.settings.repos)}"

    def _check(self, username: str, repo: str) -> str:
        try:
            project = self.api.project(repo)
        except Rejected as error:
            raise Rejected(f"{username} cannot read {repo}: {error}", error.status) from None
        if project.get("archived"):
            raise Rejected(f"{repo} is archived, so nothing can be pushed to it.")
        path = project["path_with_namespace"]
        notes = [repo]
        if path.lower() != repo.lower():
            notes.append(f"which has moved to {path} (update `repos` and the Project's repository)")
        ci_file = project.get("ci_config_path") or ""
        if ci_file and not ci_file.startswith(self.workflows) and "@" not in ci_file and "://" not in ci_file:
            notes.append(f"whose CI file is {ci_file} (list it in the Project's `approve_paths`)")
        return ", ".join(notes)


def _state(issue: Json) -> str:
    """A merge request is `locked` while it is being merged."""
    return "open" if issue["state"] in ("opened", "locked") else issue["state"]


def _pull(found: Json) -> Pull:
    return Pull(found["iid"], found["web_url"], _state(found), found["sha"] or "", found["target_branch"])


def _identity(position: Json, body: str) -> tuple[object, ...]:
    """Identify a line's comment. Its body ends with its review's marker."""
    return position["new_path"], position.get("new_line"), body.replace("\u200b", "").strip()
