"""Write a commit's message from the model's words, with nothing in it that the model may not say."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tasks import audiences
from tasks.limits import abridge
from tasks.text import references
from tasks.text.cleaning import clean
from tasks.text.redaction import redact
from tasks.text.templates import render
from workers import effects
from workers.git.commands import Git, GitFailed
from workers.git.sources import is_local
from workers.worker import Worker

SUBJECT_CHARACTERS = 72
MESSAGE_CHARACTERS = 20_000

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
# Only the platform says who took part. A sign-off in its own name stays, for repositories that require one.
_ATTRIBUTION = re.compile(
    r"(?<=\n)[ \t]*(?!Signed-off-by: superagent <superagent@localhost>$)"
    r"([\w-]+-by|on-behalf-of|superagent-task)[ \t]*:.*\n?",
    re.IGNORECASE | re.MULTILINE,
)
_SKIPS_CI = re.compile(r"\[((?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]|^(skip-checks): ?true", re.I | re.M)
_TRAILERS = re.compile(r"([\w-]+: .*\n?)+")
# A pull request template's comments and checklist mean nothing in a commit.
_FORM = re.compile(r"<!--(?s:.*?)(?:-->|\Z)\n?|^[ \t]*[-*] \[[ xX]\].*\n?", re.MULTILINE)
_ADDRESS = re.compile(r"[^\s<>@]+@[^\s<>@]+")


@dataclass(frozen=True)
class Words:
    """What the model said of its change, outside its own commits."""

    message: str = ""  # Written as a commit message.
    title: str = ""  # Of a pull request.
    body: str = ""  # A pull request's body, or with no title, the Task's summary.


class Messages:
    def __init__(self, worker: Worker, words: Words, earned: Collection[int]) -> None:
        """`earned` has the numbers of the issues that a commit may close."""
        self._worker, self._earned = worker, earned
        is_private = bool(worker.remote) and worker.forge_is_wider
        # Of a private request, only the pull request's title and body were written for the forge's readers.
        self._words = Words("", words.title, words.body if words.title else "") if is_private else words
        # An approver reads the tool call and the final diff, and not the model's commits.
        self.may_keep_commits = not is_private and not (worker.remote and effects.causes_to_publish(worker))

    def for_all(self, paths: Sequence[str], own: Sequence[str]) -> str:
        """Describe the whole change. `own` are the messages of the model's commits, which could not be kept."""
        words = self._words
        titled = words.title and f"{words.title}\n\n{_FORM.sub('', words.body)}"
        return self.of(words.message or titled or "\n\n".join(own) or _from_summary(words.body, paths), paths)

    def for_the_rest(self, paths: Sequence[str]) -> str:
        """Describe what the model left uncommitted after its own commits."""
        return self.of(self._words.message, paths)

    def of(self, text: str, paths: Sequence[str]) -> str:
        task = self._worker.task
        text = _ATTRIBUTION.sub("", redact(_CONTROLS.sub("", clean(text)), task.project_id)).strip()
        text = abridge(_SKIPS_CI.sub(r"(\1\2)", text), MESSAGE_CHARACTERS) or redact(
            _from_paths(paths), task.project_id
        )
        subject, _, body = (part.strip() for part in text.partition("\n"))
        has_trailers = bool(_TRAILERS.fullmatch(body.rpartition("\n\n")[2]))
        parts = {"subject": subject, "body": re.sub(r"\n{3,}", "\n\n", body), "has_trailers": has_trailers}
        message = render("messages/commit.j2", **parts, credit=self._credit, task=task.id)
        return references.defuse_closing(message, self._earned)

    @cached_property
    def _credit(self) -> str:
        """Return a trailer that names the asker. Their address is given only where outsiders cannot read it."""
        worker, task = self._worker, self._worker.task
        if not task.asked or (worker.remote and worker.forge_is_wider):
            return ""
        user, origin = task.created_by, (task.root or task).origin
        name = (user.get_full_name() or user.get_username()) if user else origin.author if origin else ""
        address = user.email if user else ""
        if user and user.is_superuser and not address and is_local(task.repo):
            name, address = _git_identity(task.repo) or (name, "")
        name = " ".join(re.sub(r"@\S*|[<>]", "", _CONTROLS.sub("", name.lstrip("@"))).split())[:100]
        is_closed = worker.forge_audience != audiences.PUBLIC if worker.remote else is_local(task.repo)
        if name and is_closed and _ADDRESS.fullmatch(address):
            return f"Co-authored-by: {name} <{address}>"
        return name and f"Requested-by: {name}"


def _git_identity(repo: str) -> tuple[str, str] | None:
    """Return who commits in a checkout on this host. The first admin has no name or address of their own."""
    with suppress(GitFailed):
        theirs = Git(Path(repo))
        return theirs.git_text("config", "user.name"), theirs.git_text("config", "user.email")
    return None


def headline(summary: str) -> str:
    """Return the summary's first sentence if it makes a whole subject, or else ""."""
    line = summary.strip().partition("\n")[0].lstrip("#*- ").replace("**", "")
    sentence = re.split(r"(?<=[.!?]) |(?<=[。！？])", line)[0].strip().rstrip(".。:")
    says_enough = len(sentence.split()) > 2 or (not sentence.isascii() and len(sentence) > 5)
    return sentence if says_enough and len(sentence) <= SUBJECT_CHARACTERS else ""


def _from_summary(summary: str, paths: Sequence[str]) -> str:
    subject = headline(summary) or _from_paths(paths)
    return subject if summary.strip().rstrip(".。") == subject else f"{subject}\n\n{summary}"


def _from_paths(paths: Sequence[str]) -> str:
    for names in (paths, [path.rpartition("/")[2] for path in paths]):
        subject = f"Update {', '.join(dict.fromkeys(names))}"
        if names and len(subject) <= SUBJECT_CHARACTERS and subject.isprintable():
            return subject
    return f"Update {len(paths):,} file{'s' * (len(paths) != 1)}"
