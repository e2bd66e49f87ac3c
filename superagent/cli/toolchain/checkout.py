"""Read-only git queries on the caller's repository."""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from superagent.cli.client import Failure

_URL = re.compile(r"\w[\w+]*://|[\w.-]+@[\w.-]+:|[\w-]+(\.[\w-]+)+:")
# A git hook or alias sets these, and they would point our git commands at another repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


def is_url(repo: str) -> bool:
    return bool(_URL.match(repo))


def canonical(repo: str) -> str:
    """Reduce a repository's URL or path to a form that is the same over HTTPS and SSH, and with or without `.git`."""
    repo = repo.removeprefix("file://")
    if repo.startswith("/"):
        return os.path.realpath(repo).removesuffix("/.git")
    found = re.fullmatch(r"(?:[\w+]+://(?:[^/]*@)?([^/]+?)(?::\d*)?/|(?:[^/]*@)?([^/:]+):)/*(.*?)(?:\.git)?/*", repo)
    return f"{found[1] or found[2]}/{found[3]}".lower() if found else repo


def _user_only(login: re.Match[str]) -> str:
    """Keep the user of an SSH address. Over HTTP, a user's name may be a token."""
    return login[0] if login.string.startswith("ssh://") and ":" not in login[0] else ""


@dataclass(frozen=True)
class Checkout:
    path: Path
    commit: str
    bare: bool

    @classmethod
    def open(
        cls,
        typed: str,
        advice: str = "run `git init` there and commit, or leave out --repo",
        without_commits: str = "commit your files first",
    ) -> Self:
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
            raise Failure(f"The repository {top} has no commits, and a Task starts from one: {without_commits}.")
        return cls(top, commit, bare)

    @classmethod
    def around(cls, folder: Path, advice: str) -> Self | None:
        """Find the repository that contains this folder, if there is one."""
        if not shutil.which("git") or b"not a git repository" in _git(folder, "rev-parse", "--git-dir").stderr:
            return None
        return cls.open(str(folder), without_commits=advice)

    def own_paths(self) -> list[Path]:
        """Return its path and, for a linked worktree, that of the main one."""
        return [self.path, Path(_text(self.path, "rev-parse", "--path-format=absolute", "--git-common-dir"))]

    def remotes(self) -> dict[str, str]:
        """Return each remote's URL without credentials, or its absolute path. `origin` comes first."""
        found = {}
        for name in sorted(_text(self.path, "remote").splitlines(), key=lambda name: name != "origin"):
            url = re.sub(r"(?<=://)[^/]*@", _user_only, _text(self.path, "remote", "get-url", "--", name))
            found[name] = url if is_url(url) or re.match("[^/]+:", url) else str((self.path / url).resolve())
        return found

    def resolve(self, revision: str) -> tuple[str, str]:
        """Return the branch or tag that a revision names ("" if none), and its commit."""
        verify = "rev-parse", "--verify", "--quiet"
        if not (commit := _text(self.path, *verify, "--end-of-options", f"{revision}^{{commit}}")):
            raise Failure(f"{self.path} has no branch, tag or commit {revision!r}.")
        ref = _text(self.path, *verify, "--symbolic-full-name", "--end-of-options", revision)
        return ref.split("/", 2)[2] if ref.startswith(("refs/heads/", "refs/tags/")) else "", commit

    def describe(self, revision: str) -> str:
        name, commit = self.resolve(revision)
        return f"commit {commit[:10]}{f' ({name})' if name else ''} of {self.path}"

    def pushed_to(self, remote: str) -> tuple[str, int]:
        """Return the latest of HEAD's commits that the remote is known to have, and how many came after it."""
        ahead = _text(self.path, "rev-list", "--first-parent", "HEAD", "--not", f"--remotes={remote}").split()
        latest = _text(self.path, "rev-parse", "--verify", "--quiet", f"{ahead[-1]}^") if ahead else self.commit
        return latest, len(ahead) if latest else 0

    def branch_on(self, remote: str) -> str:
        """Return the remote's branch that the current branch follows or is named after, or ""."""
        upstream = _text(self.path, "rev-parse", "--symbolic-full-name", "@{upstream}")
        prefix = f"refs/remotes/{remote}/"
        for ref in (prefix + self.resolve("HEAD")[0], upstream):
            if ref.startswith(prefix) and not _git(self.path, "show-ref", "--verify", "--quiet", ref).returncode:
                return ref.removeprefix(prefix)
        return ""

    def uncommitted(self) -> int:
        """Count the paths that differ from HEAD, or are new and not ignored."""
        return len(self._entries("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"))

    def patch(self, since: str) -> bytes:
        """Return how the files differ from a commit, with new ones that are not ignored. The index stays as it is."""
        index, objects = (
            _text(self.path, "rev-parse", "--path-format=absolute", "--git-path", name) for name in ("index", "objects")
        )
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "info").mkdir()
            Path(scratch, "info/alternates").write_bytes(os.fsencode(f"{objects}\n"))
            if Path(index).exists():
                shutil.copy2(index, f"{scratch}/index")
            aside = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_OBJECT_DIRECTORY": scratch}
            git(self.path, "-c", "core.splitIndex=false", "add", "--all", env=aside)
            return git(self.path, "diff-index", "--cached", "--binary", since, "--", env=aside)

    def files(self) -> set[str]:
        return set(self._entries("ls-files", "-z"))

    def ignored(self) -> list[Path]:
        """List the ignored files and folders, without the contents of those folders."""
        listed = self._entries("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return [self.path / name for name in listed]

    def tracks(self, folder: Path) -> bool:
        name = str(folder.relative_to(self.path))
        return bool(self._entries("--literal-pathspecs", "ls-files", "-z", "--", name))

    def _entries(self, *arguments: str) -> list[str]:
        return [entry for entry in _text(self.path, *arguments).split("\0") if entry]


def _text(folder: Path, *arguments: str) -> str:
    return os.fsdecode(_git(folder, *arguments).stdout).removesuffix("\n")


def git(folder: Path, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None) -> bytes:
    """Run a git command that must succeed, and return its output."""
    if (done := _git(folder, *arguments, stdin=stdin, env=env)).returncode:
        raise Failure(f"git failed in {folder}: {os.fsdecode(done.stderr).strip().removeprefix('fatal: ')}")
    return done.stdout


def _git(
    folder: Path, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    # Without --no-optional-locks, `git status` rewrites the index.
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    inherited = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    try:
        return subprocess.run(command, env=inherited | {"LC_ALL": "C"} | (env or {}), input=stdin, capture_output=True)
    except FileNotFoundError:
        raise Failure("git is not on PATH: install it.") from None
