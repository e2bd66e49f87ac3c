"""Between a workspace's files and git trees, through a git folder that the Task never sees."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from .failures import Failure

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
CHECKPOINT_BYTES = 100_000_000
# The uploads that are not checkpoints: the history, and the commits at which it is cut if it is shallow.
BASE_PACK = "base"
SHALLOW = "shallow"

_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_LITTER = [
    "__pycache__/",
    "*.pyc",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    "node_modules/",
    ".venv/",
    "/.attachments/",
]


class _Git:
    """`folder` holds a workspace's `files` and our `git`. The objects beside it are shared by the Task's workspaces."""

    def __init__(self, folder: str, programs: str) -> None:
        self.files, self.own = Path(folder, "files"), Path(folder, "git")
        self.objects, self.incoming = Path(folder).with_name("objects"), Path(folder).with_name("incoming")
        self.plain = {"PATH": programs, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self.hidden = {
            "GIT_DIR": str(self.own),
            "GIT_WORK_TREE": str(self.files),
            "GIT_OBJECT_DIRECTORY": str(self.objects),
        }

    def __call__(self, *arguments: str | Path, given: bytes = b"", hidden: bool = True, fine: int = 0) -> bytes:
        env = {**self.plain, **self.hidden} if hidden else self.plain
        done = subprocess.run(["git", *arguments], input=given, cwd=self.files, env=env, capture_output=True)
        if done.returncode not in (0, fine):
            raise Failure("environment", f"git {arguments[0]} failed: {done.stderr.decode(errors='replace')[-1000:]}")
        return done.stdout

    def paths(self, *arguments: str, given: Iterable[bytes] = (), fine: int = 0) -> list[bytes]:
        return self(*arguments, given=b"".join(path + b"\0" for path in given), fine=fine).split(b"\0")[:-1]

    def exclude(self, patterns: Iterable[bytes]) -> None:
        with (self.own / "info/exclude").open("ab") as file:
            file.writelines(pattern + b"\n" for pattern in patterns)


def is_test(path: str) -> bool:
    return bool(re.search(r"(?i:(^|[/_.-])(tests?|specs?|conftest|testdata)[/_.-])|[a-z]Tests?\.\w+$", path))


def _exactly(path: bytes) -> bytes:
    return b"/" + re.sub(rb"([\\*?\[ ])", rb"\\\1", path).replace(b"\n", b"?")


def check_out(folder: str, programs: str, base: str, tree: str, only_tests: bool, lent: list[str]) -> dict[str, str]:
    git = _Git(folder, programs)
    (git.objects / "pack").mkdir(parents=True, exist_ok=True)
    for upload in set(git.incoming.glob("*")) - {git.incoming / SHALLOW}:
        pack = upload.replace(git.objects / "pack" / f"{upload.name}.pack")
        pack.with_suffix(".idx").unlink(missing_ok=True)
        git("index-pack", "--no-rev-index", pack, hidden=False)

    git("init", "-q", "--bare", "--template=", git.own, hidden=False)
    (git.own / "info").mkdir()
    # Bytes go in and out as they are, whatever the repository's own attributes ask for.
    (git.own / "info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
    git.exclude([*map(os.fsencode, _LITTER), *(_exactly(os.fsencode(path)) for path in lent)])
    if base:
        git("read-tree", "-u", "--reset", base)
        _give_own_repository(git, base)
    if tree and only_tests:
        changed = git.paths("diff-tree", "-rz", "--name-only", "--diff-filter=AM", base or EMPTY_TREE, tree)
        if tests := [path for path in changed if is_test(os.fsdecode(path))]:
            git.paths(
                "--literal-pathspecs", "checkout", tree, "--pathspec-from-file=-", "--pathspec-file-nul", given=tests
            )
    elif tree:
        git("read-tree", "-u", "--reset", tree)
    return {}


def _give_own_repository(git: _Git, base: str) -> None:
    """A copy of the history, for the Task's `git log` and `git diff`. Nothing is ever read back from it."""
    git("init", "-q", "--template=", "--initial-branch=main", hidden=False)
    theirs = git.files / ".git"
    (theirs / "info").mkdir()
    for name in ("index", "info/exclude"):
        shutil.copy2(git.own / name, theirs / name)
    for name in (f"pack/{BASE_PACK}.pack", f"pack/{BASE_PACK}.idx"):
        shutil.copy(git.objects / name, theirs / "objects" / name)
    if (git.incoming / SHALLOW).exists():
        shutil.copy(git.incoming / SHALLOW, theirs / "shallow")
    git("update-ref", "HEAD", base, hidden=False)


def link(folder: str, programs: str, checkout: str, lent: list[str]) -> dict[str, str]:
    """With no sandbox to mount them in, a checkout's lent folders are reached through symlinks."""
    files = _Git(folder, programs).files
    for path in lent:
        place = files / path
        if place.parent.resolve().is_relative_to(files.resolve()) and not os.path.lexists(place):
            place.parent.mkdir(parents=True, exist_ok=True)
            place.symlink_to(Path(checkout, path))
    return {}


def disown_untracked(folder: str, programs: str) -> dict[str, str]:
    """What `setup` left behind is not the Task's work."""
    git = _Git(folder, programs)
    git.exclude(map(_exactly, git.paths("ls-files", "-z", "-o", "--exclude-standard")))
    return {}


def snapshot(folder: str, programs: str, base: str, since: str, pack: str) -> dict[str, object]:
    git = _Git(folder, programs)
    # One snapshot runs at a time, so a lock can only be that of one which was killed.
    (git.own / "index.lock").unlink(missing_ok=True)
    git("add", "-u")
    _add_new_files(git)
    added = git.paths("diff-index", "-z", "--cached", "--name-only", "--diff-filter=A", base or EMPTY_TREE)
    if ignored_since := added and git.paths("check-ignore", "-z", "--no-index", "--stdin", given=added, fine=1):
        git.paths("update-index", "-z", "--force-remove", "--stdin", given=ignored_since)

    tree = git("write-tree").decode().strip()
    if tree == since:
        return {"tree": tree, "changed": False}
    data = git("pack-objects", "-q", "--revs", "--stdout", given=f"{tree}\n^{since}\n".encode())
    _refuse_if_large(len(data), "")
    Path(pack).write_bytes(data)
    return {"tree": tree, "changed": True}


def _add_new_files(git: _Git) -> None:
    placeholders: list[bytes] = []
    try:
        while True:
            new = git.paths("ls-files", "-z", "-o", "--exclude-standard")
            # Git lists a nested repository as one folder, unless the index already has an entry inside it.
            nested = [path + b".placeholder" for path in new if path.endswith(b"/")]
            if not set(nested) - set(placeholders):
                break
            placeholders += nested
            entries = (f"100644 {_EMPTY_BLOB}\t".encode() + path for path in nested)
            git.paths("update-index", "-z", "--index-info", given=entries)
    finally:
        if placeholders:
            git.paths("update-index", "-z", "--force-remove", "--stdin", given=placeholders)
    if new:
        sizes = {path: _size(git.files / os.fsdecode(path)) for path in new}
        largest = ", ".join(os.fsdecode(path) for path in sorted(sizes, key=sizes.__getitem__, reverse=True)[:3])
        _refuse_if_large(sum(sizes.values()), f" (the largest: {largest})")
        git.paths("update-index", "-z", "--add", "--remove", "--replace", "--stdin", given=new)


def _size(path: Path) -> int:
    try:
        return path.lstat().st_size
    except FileNotFoundError:
        return 0


def _refuse_if_large(size: int, hint: str) -> None:
    if size > CHECKPOINT_BYTES:
        raise Failure(
            "input",
            f"The changed files hold {size:,} bytes{hint}, and at most {CHECKPOINT_BYTES:,} can be saved at once; "
            "delete what is not part of the result, or list it in .gitignore.",
        )
