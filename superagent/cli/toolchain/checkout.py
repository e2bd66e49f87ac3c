"""Read-only git queries on the caller's repository."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from superagent.cli.client import Failure
from superagent.step_display import count

_URL = re.compile(r"\w[\w+]*://|[\w.-]+@[\w.-]+:|[\w-]+(\.[\w-]+)+:")
# A git hook or alias sets these, and they would point our git commands at another repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


def is_url(repo: str) -> bool:
    return bool(_URL.match(repo))


@dataclass(frozen=True)
class Checkout:
    path: Path
    commit: str
    bare: bool

    @classmethod
    def open(cls, typed: str, advice: str = "run `git init` there and commit, or leave out --repo") -> Self:
        """Find the repository that contains this folder."""
        folder = Path(os.path.expanduser(typed)).resolve()  # noqa: PTH111  Path.expanduser raises for an unknown ~user
        if not folder.is_dir():
            raise Failure(f"The repository {folder} {'is not a folder' if folder.exists() else 'does not exist'}.")
        kind = _git(folder, "rev-parse", "--is-inside-work-tree")
        if kind.returncode:
            message = os.fsdecode(kind.stderr).partition("\n")[0].removeprefix("fatal: ")
            if "not a git repository" in message:
                raise Failure(f"{folder} is not a git repository: {advice}.")
            raise Failure(f"git cannot read {folder}: {message}.")
        bare = kind.stdout.strip() != b"true"
        top = Path(_text(folder, "rev-parse", "--absolute-git-dir" if bare else "--show-toplevel"))
        if not (commit := _text(top, "rev-parse", "--verify", "--quiet", "HEAD^{commit}")):
            raise Failure(f"The repository {top} has no commits, and a Task starts from one: commit your files first.")
        return cls(top, commit, bare)

    def describe_start(self) -> str:
        """Say what the Task starts from, and what it will not see."""
        branch = _text(self.path, "symbolic-ref", "--quiet", "--short", "HEAD") or "detached head"
        start = f"Starting from commit {self.commit[:10]} ({branch}) of {self.path}."
        if self.bare:
            return start
        changed = len(self._entries("status", "--porcelain", "-z", "--no-renames"))
        work = f"Your uncommitted work ({count(changed, 'path')}) is" if changed else "Uncommitted work is"
        return f"{start} {work} left out, and so are ignored files other than installed dependencies."

    def origin(self) -> str:
        """Return the URL of the remote `origin` without credentials, or "" if there is none."""
        return re.sub(r"(?<=://)[^/]*@", "", _text(self.path, "remote", "get-url", "origin"))

    def files(self) -> set[str]:
        return set(self._entries("ls-files", "-z"))

    def ignored(self) -> list[Path]:
        """List the ignored files and folders, without the contents of those folders."""
        listed = self._entries("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return [self.path / name for name in listed]

    def submodules(self) -> list[Path]:
        """List the submodules that are checked out."""
        rows = self._entries("ls-files", "-z", "--stage") if (self.path / ".gitmodules").exists() else []
        folders = [self.path / row.partition("\t")[2] for row in rows if row.startswith("160000 ")]
        return [folder for folder in folders if (folder / ".git").exists()]

    def tracks(self, folder: Path) -> bool:
        name = str(folder.relative_to(self.path))
        return bool(self._entries("--literal-pathspecs", "ls-files", "-z", "--", name))

    def _entries(self, *arguments: str) -> list[str]:
        return [entry for entry in _text(self.path, *arguments).split("\0") if entry]


def _text(folder: Path, *arguments: str) -> str:
    return os.fsdecode(_git(folder, *arguments).stdout).removesuffix("\n")


def git_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES} | {"LC_ALL": "C"}


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    # Without --no-optional-locks, `git status` rewrites the index.
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    try:
        return subprocess.run(command, env=git_environment(), stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        raise Failure("git is not on PATH: install it.") from None
