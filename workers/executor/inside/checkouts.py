"""From git trees to a workspace's files."""

import json
import os
import re
import shutil
from pathlib import Path

from .git import BASE_PACK, EMPTY_TREE, SHALLOW, Git, exactly

SECONDS = 1800
SETUP_EDITS = "setup-edits"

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


def is_test(path: str) -> bool:
    return bool(re.search(r"(?i:(^|[/_.-])(tests?|specs?|conftest|testdata)[/_.-])|[a-z]Tests?\.\w+$", path))


def check_out(
    places: dict[str, str], incoming: str, base: str, tree: str, only_tests: bool, commit: bool, lent: list[str]
) -> dict[str, str]:
    git = Git(places, seconds=SECONDS)
    (git.objects / "pack").mkdir(parents=True, exist_ok=True)
    for upload in (path for path in Path(incoming).iterdir() if path.name != SHALLOW):
        pack = shutil.copy(upload, git.objects / "pack" / f"{upload.name}.pack")
        Path(pack).with_suffix(".idx").unlink(missing_ok=True)
        git("index-pack", "--no-rev-index", pack, hidden=False)
    if Path(incoming, SHALLOW).exists():
        shutil.copy(Path(incoming, SHALLOW), git.objects.with_name(SHALLOW))

    shutil.rmtree(git.own, ignore_errors=True)
    git("init", "-q", "--bare", "--template=", git.own, hidden=False)
    (git.own / "info").mkdir()
    # Bytes go in and out as they are, whatever the repository's own attributes ask for.
    (git.own / "info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
    git.exclude([*map(os.fsencode, _LITTER), *(exactly(os.fsencode(path)) for path in lent)])
    if base:
        git("read-tree", "-u", "--reset", base)
        _give_own_repository(git, base)
    if tree and only_tests:
        changed = git.paths("diff-tree", "-r", "-z", "--name-only", "--diff-filter=AM", base or EMPTY_TREE, tree)
        if tests := [path for path in changed if is_test(os.fsdecode(path))]:
            named = "--pathspec-from-file=-", "--pathspec-file-nul"
            git.paths("--literal-pathspecs", "checkout", tree, *named, given=tests)
    elif tree:
        git("read-tree", "-u", "--reset", tree)
    if base and commit:
        _commit_in_own_repository(git, base)
    return {}


def _give_own_repository(git: Git, base: str) -> None:
    """A copy of the history, for the Task's `git log` and `git diff`. Nothing is ever read back from it."""
    git("init", "-q", "--template=", "--initial-branch=main", hidden=False)
    theirs = git.files / ".git"
    (theirs / "info").mkdir()
    shutil.copy(git.own / "info/exclude", theirs / "info")
    for name in (f"pack/{BASE_PACK}.pack", f"pack/{BASE_PACK}.idx"):
        shutil.copy(git.objects / name, theirs / "objects" / name)
    if git.objects.with_name(SHALLOW).exists():
        shutil.copy(git.objects.with_name(SHALLOW), theirs)
    _point_own_repository(git, base)


def _commit_in_own_repository(git: Git, base: str) -> None:
    """A check that asks git for the files, or whether any differ, must get the answer that the branch would give."""
    tree, base_tree = git("write-tree").decode().strip(), git("rev-parse", f"{base}^{{tree}}").decode().strip()
    if tree != base_tree:
        pack = git("pack-objects", "-q", "--revs", "--stdout", given=f"{tree}\n^{base_tree}\n".encode())
        git("unpack-objects", "-q", given=pack, hidden=False)
        commit = git("commit-tree", "-p", base, "-m", "The Task's change", tree, hidden=False)
        _point_own_repository(git, commit.decode().strip())


def _point_own_repository(git: Git, commit: str) -> None:
    shutil.copy2(git.own / "index", git.files / ".git")
    git("update-ref", "HEAD", commit, hidden=False)
    # A lent submodule points at a git folder that is not here, which would make `git status` fail.
    if submodules := b"".join(path + b"\0" for path, entry in git.entries().items() if entry.startswith(b"160000")):
        git("update-index", "-z", "--skip-worktree", "--stdin", given=submodules, hidden=False)


def note_setup(places: dict[str, str]) -> dict[str, str]:
    """What `setup` made or changed, such as a lock file, is not the Task's work."""
    git = Git(places)
    git.exclude(map(exactly, git.paths("ls-files", "-z", "-o", "--exclude-standard")))
    before = git.entries()
    touched = git.update_tracked()
    after = git.entries()
    edits = {os.fsdecode(path): [before[path].decode(), after.get(path, b"").decode()] for path in touched}
    (git.own / SETUP_EDITS).write_text(json.dumps(edits))
    return {}


def reset(places: dict[str, str]) -> dict[str, str]:
    """Undo what a check did to tracked files, so that the next one also judges the tree that will be handed over."""
    git = Git(places)
    if touched := [path for _, path in git.touched()]:
        git.paths("checkout-index", "-z", "--force", "--index", "--stdin", given=touched)
    return {}
