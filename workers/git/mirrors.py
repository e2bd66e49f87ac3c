"""Keep a copy of a repository on this host, through which code enters and leaves."""

import hashlib
import json
import logging
import os
import re
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from workers.executor.inside.git import EMAIL
from workers.git import credentials, mirror_folders, starts
from workers.git.commands import CHUNK_BYTES, DiskFull, GitFailed
from workers.git.fetching import SOURCE_HEAD, Fetcher
from workers.git.mirror_folders import PINS
from workers.git.repositories import Repository

logger = logging.getLogger(__name__)

# Git says these of a damaged repository, and also of a wrong argument, so `repair` looks before it acts.
_DAMAGE = re.compile(
    r"corrupt|inflate|packfile|pack index|index file|is empty|bad (\w+ )?(object|config|file|ref)|broken|missing|"
    r"(unable to|could not|cannot|failed to) (read|parse|unpack|lock|change to)|not a (git repo|valid|tree)|"
    r"invalid|packed-refs|shallow|did not send all|unknown revision|unresolved delta",
    re.IGNORECASE,
)


class UnknownBase(GitFailed):
    pass


class Mirror(Repository):
    """A cache of one source on this host. It can be deleted at any time, and it rebuilds itself if it is damaged."""

    def __init__(self, source: str, git_header: Callable[[str], str] = lambda url: "") -> None:
        super().__init__(settings.REPOSITORY_CACHE / hashlib.sha256(source.encode()).hexdigest()[:24])
        self.source, self.git_header = source, git_header
        # These two do not repair, so they are the ones to use while holding the lock.
        self._plain = Repository(self.folder)
        self._fetcher = Fetcher(self._plain, source, git_header)
        self._is_refreshed = False
        self._fetched: dict[str, str] = {}
        # The packs that this object has unpacked, each with the version of the mirror that it went into.
        self._unpacked: set[tuple[bytes, int]] = set()

    def refresh(self) -> None:
        """Bring the branches and tags up to date with the source."""
        asked = time.time_ns()
        self._change(lambda: self._refresh(asked))
        self._is_refreshed = True

    def resolve(self, base: str) -> str:
        """Return the commit that a branch, tag or commit names in the source now. "" names the source's HEAD."""
        self.refresh()
        if re.fullmatch("[0-9a-fA-F]{40}", base):
            with suppress(UnknownBase):
                return self.fetch(base.lower())
        elif commit := self._find(base) or self._fetcher.find_in_clone(base):
            return self.fetch(commit)
        if base in ("", "HEAD"):
            raise UnknownBase(f"The repository {self.source} has no default branch with a commit; name a base.")
        raise UnknownBase(f"The repository {self.source} has no branch, tag or commit named {base[:200]!r}.")

    def _find(self, base: str) -> str:
        if base in ("", "HEAD"):
            return self._commit_at(SOURCE_HEAD)
        folders = ("refs/heads/", "refs/tags/", "refs/remotes/", "refs/remotes/origin/")
        for ref in [base] if base.startswith(folders) else [folder + base for folder in folders]:
            if commit := self._commit_at(ref):
                return commit
        if not re.fullmatch("[0-9a-fA-F]{4,39}", base):
            return ""
        commit = self.git_text("rev-parse", "-q", "--verify", f"{base}^{{commit}}", ok_code=1)
        # The mirror also holds commits that Tasks made, and that the source has never had.
        is_known = commit and self.git_text("for-each-ref", "--count=1", "--contains", commit, *folders, SOURCE_HEAD)
        return commit if is_known else ""

    def _commit_at(self, ref: str) -> str:
        if not ref.isprintable() or re.search(r"[ ~^:?*\[\\]|\.\.|@\{", ref):
            return ""
        return self.git_text("rev-parse", "-q", "--verify", f"{ref}^{{commit}}", ok_code=1)

    def has_branch(self, name: str) -> bool:
        """Say whether the source had this branch when this object last refreshed. `tip` asks the source itself."""
        if not self._is_refreshed:
            self.refresh()
        return bool(self._commit_at(f"refs/heads/{name}"))

    def fetch(self, commit: str) -> str:
        """Fetch a commit, or with "" the source's current head, and return its hash."""
        if not commit:
            return self.resolve("")
        if commit in self._fetched and (self.folder / PINS / commit).exists():
            return self._fetched[commit]
        if not (pinned := mirror_folders.is_made(self.folder) and self._commit_at(PINS + commit)):
            self._change(lambda: self._pin(commit))
            if not (pinned := self._commit_at(PINS + commit)):
                raise UnknownBase(f"{commit} is not a commit of the repository {self.source}.")
        self._fetched[commit] = pinned
        with suppress(OSError):
            os.utime(self.folder / "lock")  # `pruning` reads from this when the mirror was last used.
        return pinned

    def add_packs(self, packs: Iterable[bytes]) -> None:
        made, keys = _read(self.folder / "made").get("time", 0), set()

        def is_new(pack: bytes) -> bool:
            keys.add(key := (hashlib.sha256(pack).digest(), made))
            return key not in self._unpacked

        super().add_packs(filter(is_new, packs))
        self._unpacked |= keys

    def start(self, commit: str) -> starts.Start:
        """Fetch what a Task starts from, and the branches and tags that its workspace gets."""
        if commit and not self._is_refreshed:
            try:
                self.refresh()
            except GitFailed as error:
                logger.warning("The branches of %s may be out of date: %s", self.source, error)
        return starts.read(self, self.fetch(commit))

    def is_made_by(self, commit: str, task_id: str) -> bool:
        committer, _, message = self.git_text("log", "-1", "--format=%ce%n%B", commit).partition("\n")
        return committer == EMAIL and message.rstrip().endswith(task_id)

    def tip(self, branch: str) -> str:
        if not mirror_folders.is_made(self.folder):
            self._change(lambda: None)
        listed = self._ask_source("ls-remote", "--heads", "--", self.source, f"refs/heads/{branch}")
        return listed.partition("\t")[0]

    def push(self, commit: str, branch: str, *, expected: str) -> None:
        ref = f"refs/heads/{branch}"
        arguments = "-q", "--no-verify", f"--force-with-lease={ref}:{expected}", "--", self.source, f"{commit}:{ref}"
        try:
            self._ask_source("push", *arguments)
        except GitFailed as error:
            # An earlier try at the same push may have arrived meanwhile.
            if "cannot lock ref" not in str(error) or self.tip(branch) != commit:
                raise

    def _ask_source(self, *arguments: str) -> str:
        return credentials.contact(self, self.source, self.git_header, *arguments)

    def git(self, *arguments: str, stdin: bytes = b"", ok_code: int = 0, **variables: str) -> bytes:
        began = time.time_ns()
        try:
            return super().git(*arguments, stdin=stdin, ok_code=ok_code, **variables)
        except GitFailed as error:
            if not self._repairs(error, began):
                raise
        return super().git(*arguments, stdin=stdin, ok_code=ok_code, **variables)

    def stream(self, *arguments: str, stdin: bytes = b"", size: int = CHUNK_BYTES) -> Generator[bytes, None, None]:
        """Output cannot be taken back, so after a repair this still raises, and the caller may try again."""
        began = time.time_ns()
        try:
            yield from super().stream(*arguments, stdin=stdin, size=size)
        except GitFailed as error:
            self._repairs(error, began)
            raise

    def repair(self, since: int = 0) -> bool:
        """Check every object, and rebuild the mirror if it is damaged. Say whether it was rebuilt `since` then."""
        since = since or time.time_ns()
        with mirror_folders.locked(self.folder):
            if not since < _read(self.folder / "made").get("time", 0) <= time.time_ns():
                if not (damage := self._damage()):
                    return False
                self._rebuild(damage)
            self._refresh_if_never()
            for commit in self._fetched:
                with suppress(GitFailed):
                    self._pin(commit)
        return True

    def _repairs(self, error: GitFailed, since: int) -> bool:
        return not isinstance(error, DiskFull) and bool(_DAMAGE.search(str(error))) and self.repair(since)

    def _damage(self) -> str:
        if not mirror_folders.is_made(self.folder):
            return "parts of it are missing"
        if stale := [*self.folder.glob("*.lock"), *self.folder.glob("refs/**/*.lock")]:
            return f"a git that was killed left {stale[0].name}"
        try:
            # Old histories have malformed commits, which are no damage. `verify-pack` reads what this does not.
            self._plain.git("fsck", "--connectivity-only", "--no-dangling")
            for pack in self.folder.glob("objects/pack/*.pack"):
                self._plain.git("verify-pack", str(pack))
        except GitFailed as error:
            return str(error.__cause__)
        return mirror_folders.unsound_object(self.folder)

    def _rebuild(self, damage: str) -> None:
        if any(part.name != "lock" for part in self.folder.iterdir()):
            logger.warning("The mirror of %s is damaged (%s), so it is being rebuilt.", self.source, damage)
        mirror_folders.empty_but_for_sound_objects(self.folder)
        self._plain.create()
        (self.folder / "made").write_text(json.dumps({"time": time.time_ns()}))

    def _change(self, change: Callable[[], None]) -> None:
        def attempt() -> None:
            with mirror_folders.locked(self.folder):
                os.utime(self.folder / "lock")
                if not mirror_folders.is_made(self.folder):
                    self._rebuild("parts of it are missing")
                change()

        began = time.time_ns()
        try:
            attempt()
        except GitFailed as error:
            if not self._repairs(error, began):
                raise
            attempt()

    def _refresh(self, asked: int) -> None:
        """All who asked before a fetch began share its outcome, so any number of Tasks wait for two at most."""
        record = self.folder / "refreshed"
        last, now = _read(record), time.time_ns()
        if asked < last.get("time", 0) <= now:
            if last.get("error"):
                raise GitFailed(last["error"])
            return
        try:
            self._fetcher.fetch_refs()
        except DiskFull:
            raise
        except GitFailed as error:
            # Those who waited for a source that is down would each wait as long again, so they share this too.
            record.write_text(json.dumps({"time": time.time_ns(), "error": str(error)}))
            raise
        record.write_text(json.dumps({"time": now}))

    def _refresh_if_never(self) -> None:
        if not (self.folder / "refreshed").exists():
            self._refresh(time.time_ns())

    def _pin(self, commit: str) -> None:
        self._refresh_if_never()
        if not self._fetcher.has(PINS + commit):
            try:
                self._fetcher.fetch_commit(commit, PINS + commit)
            except GitFailed as error:
                if re.search("not our ref|unadvertised object|couldn't find remote ref", str(error)):
                    raise UnknownBase(f"The repository {self.source} has no commit {commit}.") from error
                raise


def _read(record: Path) -> dict:
    try:
        found = json.loads(record.read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}
