"""Checking out git trees into a workspace."""

import json
import os
import shutil
from pathlib import Path

from . import staging
from .git import BASE_PACK, SHALLOW, Git, ignore_pattern

SECONDS = 1800
SETUP_EDITS = "setup-edits"
SETUP_FILES = "setup-files"

ALWAYS_IGNORED = [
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
    dirs: dict[str, str], incoming: str, base: str, tree: str, commit: bool, lent: list[str]
) -> dict[str, str]:
    git = Git(dirs, seconds=SECONDS)
    (git.objects / "pack").mkdir(parents=True, exist_ok=True)
    for upload in (path for path in Path(incoming).iterdir() if path.name != SHALLOW):
        pack = shutil.copy(upload, git.objects / "pack" / f"{upload.name}.pack")
        Path(pack).with_suffix(".idx").unlink(missing_ok=True)
        git.plain("index-pack", "--no-rev-index", pack)
    if Path(incoming, SHALLOW).exists():
        shutil.copy(Path(incoming, SHALLOW), git.objects.with_name(SHALLOW))

    shutil.rmtree(git.private_dir, ignore_errors=True)
    git.plain("init", "-q", "--bare", "--template=", git.private_dir)
    (git.private_dir / "info").mkdir()
    # Never run filters. With no repository the files themselves are the result, so git must not convert them.
    (git.private_dir / "info/attributes").write_text(
        "* -filter\n" if base else "* -filter -text -ident -working-tree-encoding\n"
    )
    git.exclude([*map(os.fsencode, ALWAYS_IGNORED), *(ignore_pattern(os.fsencode(path)) for path in lent)])
    git.save_paths(SETUP_FILES, map(os.fsencode, lent))
    if base:
        git("read-tree", "-u", "--reset", base)
        _create_task_repository(git, base)
    if tree:
        git("read-tree", "-u", "--reset", tree)
    if base and tree and tree != git("rev-parse", f"{base}^{{tree}}").decode().strip():
        _copy_objects(git, base, tree)
        _commit_in_task_repository(git, base, tree) if commit else _stage_index_only_changes(git, base, tree)
    git.save_paths(staging.FORCED, staging.tracked_though_ignored(git))
    return {}


def _create_task_repository(git: Git, base: str) -> None:
    """Create the Task's own .git with a copy of the history, for its `git log` and `git diff`."""
    git.plain("init", "-q", "--template=", "--initial-branch=main")
    theirs = git.task_dir
    (theirs / "info").mkdir()
    shutil.copy(git.private_dir / "info/exclude", theirs / "info")
    for name in (f"pack/{BASE_PACK}.pack", f"pack/{BASE_PACK}.idx"):
        shutil.copy(git.objects / name, theirs / "objects" / name)
    if git.objects.with_name(SHALLOW).exists():
        shutil.copy(git.objects.with_name(SHALLOW), theirs)
    _set_task_head(git, base)


def _copy_objects(git: Git, base: str, tree: str) -> None:
    pack = git("pack-objects", "-q", "--revs", "--stdout", stdin=f"{tree}\n^{base}^{{tree}}\n".encode())
    git.plain("unpack-objects", "-q", stdin=pack)


def _commit_in_task_repository(git: Git, base: str, tree: str) -> None:
    """Commit the tree, so that a check which calls git sees the same state as on the delivered branch."""
    commit = git.plain("commit-tree", "-p", base, "-m", "The Task's change", tree)
    _set_task_head(git, commit.decode().strip())


def _stage_index_only_changes(git: Git, base: str, tree: str) -> None:
    """Stage the changes that the next snapshot would lose if they were unstaged, such as a `git add -f`."""
    wanted = git.entries()
    staging.stage_all(git, base)
    seen = git.entries()
    deleted = git.paths("diff-tree", "-r", "-z", "--name-only", "--diff-filter=D", base, tree)
    # An ignored file that the Task untracked must stay untracked when a build creates it again.
    untracked = set(deleted).intersection(git.load_paths(staging.FORCED))
    rows = [entry + b"\t" + path for path, entry in wanted.items() if seen.get(path) != entry]
    if rows := [*(b"0 " + b"0" * 40 + b"\t" + path for path in untracked), *rows]:
        git.plain("update-index", "-z", "--index-info", stdin=b"".join(row + b"\0" for row in rows))
        git.update_index("--index-info", stdin=rows)


def _set_task_head(git: Git, commit: str) -> None:
    shutil.copy2(git.private_dir / "index", git.task_dir)
    git.plain("update-ref", "HEAD", commit)
    # A lent submodule points at a git folder that is not here, which would make `git status` fail.
    if submodules := b"".join(path + b"\0" for path, entry in git.entries().items() if entry.startswith(b"160000")):
        git.plain("update-index", "-z", "--skip-worktree", "--stdin", stdin=submodules)


def note_setup(dirs: dict[str, str]) -> dict[str, str]:
    """Record what `setup` created or changed. Snapshots leave it out unless the Task changes it too."""
    git = Git(dirs)
    made = git.paths("ls-files", "-z", "-o", "--exclude-standard")
    git.exclude(map(ignore_pattern, made))
    staging.note_made_by_setup(git, made)
    git.save_paths(SETUP_FILES, [*git.load_paths(SETUP_FILES), *git.ignored()])
    before = git.entries()
    touched = git.update_tracked()
    after = git.entries()
    edits = {os.fsdecode(path): [before[path].decode(), after.get(path, b"").decode()] for path in touched}
    (git.private_dir / SETUP_EDITS).write_text(json.dumps(edits))
    return {}


def reset(dirs: dict[str, str]) -> dict[str, str]:
    """Undo a check's changes to tracked files, so that the next check also runs on the tree to be delivered."""
    git = Git(dirs)
    if touched := [path for _, path in git.touched()]:
        git.paths("checkout-index", "-z", "--force", "--index", "--stdin", stdin=touched)
    return {}
