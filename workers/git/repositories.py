"""Run git on the Worker's own bare repositories, through which code enters and leaves. None is ever checked out."""

import fcntl
import hashlib
import io
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

import yaml
from django.conf import settings

from tasks.errors import Invalid
from tasks.text.references import GIT_URL
from workers.errors import NeedsHuman
from workers.executor.inside.git import EMPTY_TREE

GIT_SECONDS = 1800
SKILLS = 30

_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "superagent"), ("EMAIL", "superagent@localhost"))
}
# A push runs the hooks of a person's repository, so git gets only these variables, and none of our secrets.
_INHERITED = re.compile(r"PATH|HOME|SSH_AUTH_SOCK|SSL_CERT_\w+|GIT_SSL_\w+|GIT_SSH\w*|(?i:(https?|all|no)_proxy)")


_FILE_LINE = re.compile(rb'(---|\+\+\+) ("?[ab]/|/dev/null)')


class GitFailed(NeedsHuman):
    pass


@dataclass(frozen=True)
class Source:
    repo: str
    commit: str


@dataclass(frozen=True)
class Start:
    """The commit that a Task starts from, and what its first message says about it."""

    commit: str = ""
    tree: str = EMPTY_TREE
    files: list[str] = field(default_factory=list)
    agents: str = ""
    # The description of each SKILL.md, by its path.
    skills: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TreeEntry:
    mode: str
    object: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"

    @property
    def is_executable(self) -> bool:
        return self.mode == "100755"


def _description(skill: bytes) -> str:
    front = skill[:8000].decode("utf-8-sig", "replace").removeprefix("---").partition("\n---")[0]
    try:
        description = yaml.safe_load(front)["description"]
    except (yaml.YAMLError, TypeError, KeyError, ValueError, RecursionError):
        return ""
    return " ".join(description.split()) if isinstance(description, str) else ""


def is_local(repo: str) -> bool:
    return repo.startswith("/")


def locate(repo: str) -> Source:
    """Validate a repository's URL or path. For a path, also find its root and its current commit."""
    if GIT_URL.fullmatch(repo):
        if urlsplit(repo).password:
            raise Invalid("The repository's URL contains a password, which would be stored and shown; leave it out.")
        return Source(repo, "")
    if not is_local(repo) or not repo.isprintable():
        raise Invalid(f"The repository {repo[:200]!r} is neither a git URL nor an absolute path.")
    if not os.path.isdir(repo):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise Invalid(f"The repository {repo[:200]} does not exist.")
    theirs = Repository(Path(repo))
    try:
        bare = theirs.git_text("rev-parse", "--is-bare-repository") == "true"
        root = theirs.git_text("rev-parse", "--absolute-git-dir" if bare else "--show-toplevel")
    except GitFailed as error:
        raise Invalid(f"{repo} cannot be read as a git repository ({error.__cause__}).") from None
    commit = theirs.git_text("rev-parse", "-q", "--verify", "HEAD^{commit}", ok_code=1)
    if not commit:
        raise Invalid(f"The repository {root} has no commits yet; make one, as a Task starts from a commit.")
    if len(commit) != len(EMPTY_TREE):
        raise Invalid(f"The repository {root} uses SHA-256 object names, which are not supported.")
    return Source(root, commit)


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def git(self, *arguments: str, stdin: bytes = b"", ok_code: int = 0, **variables: str) -> bytes:
        inherited = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
        if authorities := inherited.get("SSL_CERT_FILE"):
            inherited.setdefault("GIT_SSL_CAINFO", authorities)  # git reads only its own variable
        env = {**inherited, **_IDENTITY, "GIT_TERMINAL_PROMPT": "0", **variables}
        argv = ["git", "-C", str(self.folder), *arguments]
        try:
            # With no terminal, ssh cannot stop to ask for a passphrase.
            done = subprocess.run(
                argv, input=stdin, env=env, capture_output=True, timeout=GIT_SECONDS, start_new_session=True
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitFailed(f"git {arguments[0]} could not run ({error}).") from error
        if done.returncode not in (0, ok_code):
            stderr = " ".join(done.stderr.decode(errors="replace").split())[:500].removeprefix("fatal: ").rstrip(".")
            raise GitFailed(f"git {arguments[0]} failed ({stderr}).") from OSError(stderr)
        return done.stdout

    def git_text(self, *arguments: str, stdin: bytes = b"", ok_code: int = 0, **variables: str) -> str:
        return os.fsdecode(self.git(*arguments, stdin=stdin, ok_code=ok_code, **variables)).removesuffix("\n")

    def create(self) -> None:
        self.git("init", "-q", "--bare", "--template=", "--object-format=sha1")
        (self.folder / "info").mkdir(exist_ok=True)
        (self.folder / "info/attributes").write_text("* -export-ignore -export-subst -text -filter\n")

    def add_packs(self, packs: Iterable[bytes]) -> None:
        """Unpack packs. `--strict` refuses a tree that is unsafe to check out, such as one that contains `.git`."""
        for pack in packs:
            self.git("unpack-objects", "-q", "--strict", stdin=pack)

    def files(self, tree: str) -> list[tuple[str, TreeEntry]]:
        """Return the files and symlinks, with paths that are valid UTF-8."""
        blobs = ((path, entry) for path, entry in self.entries(tree).items() if entry.is_file or entry.is_link)
        return [(os.fsencode(path).decode(errors="replace"), entry) for path, entry in blobs]

    def read(self, blob: str) -> bytes:
        return self.git("cat-file", "blob", blob)

    def read_all(self, blobs: Collection[str]) -> dict[str, bytes]:
        found = io.BytesIO(self.git("cat-file", "--batch", stdin="\n".join(blobs).encode()) if blobs else b"")
        return {blob: found.read(int(found.readline().split()[2]) + 1)[:-1] for blob in blobs}

    def store(self, data: bytes) -> str:
        return self.git_text("hash-object", "-w", "--stdin", stdin=data)

    def entries(self, tree: str) -> dict[str, TreeEntry]:
        rows = (row.partition("\t") for row in self.git_text("ls-tree", "-rz", tree).split("\0")[:-1])
        return {path: TreeEntry(about[:6], about[-40:]) for about, _, path in rows}

    def archive(self, tree: str) -> bytes:
        return self.git("archive", "--format=zip", tree)

    def changed_paths(self, old: str, new: str) -> list[str]:
        return self.git_text("diff-tree", "-r", "-z", "--name-only", old, new).split("\0")[:-1]

    def changed_lines(self, old: str, new: str) -> int:
        """Count the added and removed lines. A file cannot hide its lines by looking binary."""
        return sum(
            line[:1] in b"+-" and not _FILE_LINE.match(line)
            for line in self.git("diff-tree", "-r", "-M", "-U0", "--text", old, new).split(b"\n")
            if line
        )

    def patch(self, old: str, new: str) -> bytes:
        """Return a diff that `git apply` accepts, with binary files."""
        return self.git("diff-tree", "--binary", "-M", old, new)

    def diff(self, old: str, new: str) -> str:
        return self.git("diff-tree", "-p", "-M", old, new).decode(errors="replace")

    def tree_of(self, commit: str) -> str:
        return self.git_text("rev-parse", f"{commit}^{{tree}}")

    def pack(self, wanted: str, *, without: str) -> bytes:
        return self.git(
            "pack-objects", "-q", "--revs", "--stdout", stdin=f"{wanted}\n^{without or EMPTY_TREE}\n".encode()
        )

    def descends(self, commit: str, ancestor: str) -> bool:
        return self.git_text("merge-base", commit, ancestor, ok_code=1) == ancestor

    def merge(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """Return the merged tree, and the paths that conflict."""
        options = "--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories"
        tree, *conflicts = self.git_text("merge-tree", *options, ours, theirs, ok_code=1).rstrip("\0").split("\0")
        return tree, conflicts

    def in_conflict(self, tree: str) -> list[str]:
        """Return the files that still contain the markers that `merge` wrote."""
        found = self.git_text("grep", "-l", "-z", "-I", "-E", "^(<{7}|>{7}) [0-9a-f]{40}", tree, ok_code=1)
        return [path.removeprefix(f"{tree}:") for path in found.split("\0")[:-1]]

    def with_files(self, tree: str, files: dict[str, bytes]) -> str:
        return self.with_entries(tree, {path: TreeEntry("100644", self.store(data)) for path, data in files.items()})

    def with_entries(self, tree: str, entries: Mapping[str, TreeEntry | None]) -> str:
        """Return the tree with these entries set. None removes a path."""
        gone = TreeEntry("0", "0" * len(EMPTY_TREE))
        ordered = sorted(((entry or gone, path) for path, entry in entries.items()), key=lambda row: row[0].mode)
        rows = os.fsencode("".join(f"{entry.mode} {entry.object}\t{path}\0" for entry, path in ordered))
        with tempfile.TemporaryDirectory() as folder:
            index = f"{folder}/index"
            self.git("read-tree", tree, GIT_INDEX_FILE=index)
            self.git("update-index", "-z", "--index-info", stdin=rows, GIT_INDEX_FILE=index)
            return self.git_text("write-tree", GIT_INDEX_FILE=index)

    def commit(self, tree: str, parent: str, message: str, date: datetime) -> str:
        return self._commit(tree, [parent], message, int(date.timestamp()))

    def join(self, tree: str, parents: Iterable[str]) -> str:
        """Make a commit that only the Tasks of one graph see."""
        return self._commit(tree, parents, "Work", 1_000_000_000)

    def _commit(self, tree: str, parents: Iterable[str], message: str, timestamp: int) -> str:
        """Make a commit. The same arguments always give the same one."""
        dates = {f"GIT_{who}_DATE": f"{timestamp} +0000" for who in ("AUTHOR", "COMMITTER")}
        options = [word for parent in dict.fromkeys(parents) if parent for word in ("-p", parent)]
        stdin = f"{message}\n".encode()
        return self.git_text("commit-tree", "--no-gpg-sign", *options, tree, stdin=stdin, ok_code=0, **dates)


@contextmanager
def scratch() -> Iterator[Repository]:
    with tempfile.TemporaryDirectory() as folder:
        repository = Repository(Path(folder))
        repository.create()
        yield repository


class Mirror(Repository):
    """A cache of one source on this host. It can be deleted at any time."""

    def __init__(self, source: str, git_header: Callable[[str], str] = lambda url: "") -> None:
        super().__init__(settings.REPOSITORY_CACHE / hashlib.sha256(source.encode()).hexdigest()[:24])
        self._source, self._git_header = source, git_header

    def fetch(self, commit: str) -> str:
        """Fetch a commit, or with "" the source's current head, and return its hash."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (self.folder / "info/attributes").exists():
                self.create()
            if commit and self.git_text("for-each-ref", f"refs/bases/{commit}"):
                return commit
            try:
                depth = "--depth=1" if self._is_partial_clone() else "--update-shallow"
                self._ask_source(
                    "fetch", "-q", "--no-tags", "--no-auto-gc", depth, "--", self._source, commit or "HEAD"
                )
            except GitFailed as error:
                raise GitFailed(f"The repository {self._source} cannot be fetched ({error.__cause__}).") from None
            commit = self.git_text("rev-parse", "FETCH_HEAD^{commit}")
            self.git("update-ref", f"refs/bases/{commit}", commit)
        return commit

    def _is_partial_clone(self) -> bool:
        """Say whether the source is a clone that has the files of its checkout, but not those of its history."""
        if not (is_local(self._source) and Path(self._source).is_dir()):
            return False
        return bool(
            Repository(Path(self._source)).git_text("config", "--get-regexp", r"^remote\..*\.promisor$", ok_code=1)
        )

    def is_made_by(self, commit: str, task_id: str) -> bool:
        committer, _, message = self.git_text("log", "-1", "--format=%ce%n%B", commit).partition("\n")
        return committer == _IDENTITY["GIT_COMMITTER_EMAIL"] and message.rstrip().endswith(task_id)

    def _ask_source(self, *arguments: str) -> str:
        """Run a git command that contacts the source. The token is never in an argument or on disk."""
        header = self._git_header(self._source) if self._source.startswith("http") else ""
        config = {"KEY_0": f"http.{self._source}.extraHeader", "VALUE_0": f"Authorization: {header}", "COUNT": "1"}
        variables = {f"GIT_CONFIG_{name}": value for name, value in config.items()} if header else {}
        return self.git_text(*arguments, stdin=b"", ok_code=0, **variables)

    def start(self, commit: str) -> Start:
        commit = self.fetch(commit)
        found = self.git("cat-file", "--batch", "--follow-symlinks", stdin=f"{commit}:AGENTS.md\n".encode())
        about, _, content = found.partition(b"\n")
        agents = content.decode(errors="replace").strip() if b" blob " in about else ""
        tree = self.tree_of(commit)
        files = self.files(tree)
        skills = [(path, entry) for path, entry in files if path.endswith("/SKILL.md") and entry.is_file]
        described = {path: _description(self.read(entry.object)) for path, entry in skills[:SKILLS]}
        return Start(commit, tree, [path for path, _ in files], agents, described)

    def history(self, commit: str) -> tuple[bytes, bytes]:
        """Return a pack of the commit and its ancestors, and git's `shallow` file."""
        self.fetch(commit)
        pack = self.git("pack-objects", "-q", "--revs", "--delta-base-offset", "--stdout", stdin=f"{commit}\n".encode())
        shallow = self.folder / "shallow"
        return pack, shallow.read_bytes() if shallow.exists() else b""

    def tip(self, branch: str) -> str:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self._ask_source("ls-remote", "--", self._source, f"refs/heads/{branch}").partition("\t")[0]

    def push(self, commit: str, branch: str, *, expected: str) -> None:
        ref = f"refs/heads/{branch}"
        self._ask_source(
            "push", "-q", "--no-verify", f"--force-with-lease={ref}:{expected}", "--", self._source, f"{commit}:{ref}"
        )
