"""From git trees to a workspace's files."""

import json
import os
import shutil
from pathlib import Path

from . import tracking
from .git import BASE_PACK, SHALLOW, Git, exactly

SECONDS = 1800
SETUP_EDITS = "setup-edits"
SETUP_FILES = "setup-files"

LITTER = [
    "__pycache__/",
    "*.pyc",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    "node_modules/",
    ".venv/",
    "/.attachments/",
]


def check_out(
    places: dict[str, str], incoming: str, base: str, tree: str, commit: bool, lent: list[str]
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
    # No filter ever runs. With no repository the files themselves are the result, so their bytes stay as they are.
    (git.own / "info/attributes").write_text(
        "* -filter\n" if base else "* -filter -text -ident -working-tree-encoding\n"
    )
    git.exclude([*map(os.fsencode, LITTER), *(exactly(os.fsencode(path)) for path in lent)])
    git.note(SETUP_FILES, map(os.fsencode, lent))
    if base:
        git("read-tree", "-u", "--reset", base)
        _give_own_repository(git, base)
    if tree:
        git("read-tree", "-u", "--reset", tree)
    if base and tree and tree != git("rev-parse", f"{base}^{{tree}}").decode().strip():
        _copy_objects(git, base, tree)
        _commit_in_own_repository(git, base, tree) if commit else _stage_what_only_an_index_says(git, base, tree)
    git.note(tracking.FORCED, tracking.tracked_though_ignored(git))
    return {}


def _give_own_repository(git: Git, base: str) -> None:
    """A copy of the history, for the Task's `git log` and `git diff`."""
    git("init", "-q", "--template=", "--initial-branch=main", hidden=False)
    theirs = git.theirs
    (theirs / "info").mkdir()
    shutil.copy(git.own / "info/exclude", theirs / "info")
    for name in (f"pack/{BASE_PACK}.pack", f"pack/{BASE_PACK}.idx"):
        shutil.copy(git.objects / name, theirs / "objects" / name)
    if git.objects.with_name(SHALLOW).exists():
        shutil.copy(git.objects.with_name(SHALLOW), theirs)
    _point_own_repository(git, base)


def _copy_objects(git: Git, base: str, tree: str) -> None:
    pack = git("pack-objects", "-q", "--revs", "--stdout", given=f"{tree}\n^{base}^{{tree}}\n".encode())
    git("unpack-objects", "-q", given=pack, hidden=False)


def _commit_in_own_repository(git: Git, base: str, tree: str) -> None:
    """A check that asks git for the files, or whether any differ, must get the answer that the branch would give."""
    commit = git("commit-tree", "-p", base, "-m", "The Task's change", tree, hidden=False)
    _point_own_repository(git, commit.decode().strip())


def _stage_what_only_an_index_says(git: Git, base: str, tree: str) -> None:
    """Changes come back unstaged, except those that the next snapshot would then lose, such as a `git add -f`."""
    wanted = git.entries()
    tracking.gather(git, base)
    seen = git.entries()
    deleted = git.paths("diff-tree", "-r", "-z", "--name-only", "--diff-filter=D", base, tree)
    # One that is no longer tracked must not come back when a build makes it again.
    untracked = set(deleted).intersection(git.noted(tracking.FORCED))
    rows = [entry + b"\t" + path for path, entry in wanted.items() if seen.get(path) != entry]
    if rows := [*(b"0 " + b"0" * 40 + b"\t" + path for path in untracked), *rows]:
        git("update-index", "-z", "--index-info", given=b"".join(row + b"\0" for row in rows), hidden=False)
        git.update_index("--index-info", given=rows)


def _point_own_repository(git: Git, commit: str) -> None:
    shutil.copy2(git.own / "index", git.theirs)
    git("update-ref", "HEAD", commit, hidden=False)
    # A lent submodule points at a git folder that is not here, which would make `git status` fail.
    if submodules := b"".join(path + b"\0" for path, entry in git.entries().items() if entry.startswith(b"160000")):
        git("update-index", "-z", "--skip-worktree", "--stdin", given=submodules, hidden=False)


def note_setup(places: dict[str, str]) -> dict[str, str]:
    """What `setup` made or changed, such as a lock file, is not the Task's work until it changes that too."""
    git = Git(places)
    made = git.paths("ls-files", "-z", "-o", "--exclude-standard")
    git.exclude(map(exactly, made))
    tracking.note_made_by_setup(git, made)
    git.note(SETUP_FILES, [*git.noted(SETUP_FILES), *git.ignored()])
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
