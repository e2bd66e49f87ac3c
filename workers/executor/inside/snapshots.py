"""Saving a workspace's files as a git tree."""

import json
import os
from pathlib import Path

from . import staging
from .checkouts import ALWAYS_IGNORED, SETUP_EDITS, SETUP_FILES
from .git import Git

MAX_IGNORED_LISTED = 200


def snapshot(dirs: dict[str, str], base: str, since: str, pack: str, name_ignored: bool = False) -> dict[str, object]:
    git = Git(dirs)
    # Only one snapshot runs at a time, so any lock was left by a snapshot that was killed.
    (git.private_dir / "index.lock").unlink(missing_ok=True)
    staging.stage_all(git, base)
    _leave_out_setups_edits(git)

    tree = git("write-tree").decode().strip()
    found = {"tree": tree, "changed": tree != since, "ignored": _ignored_work(git) if name_ignored else []}
    if tree != since:
        data = git("pack-objects", "-q", "--revs", "--stdout", stdin=f"{tree}\n^{since}\n".encode())
        staging.refuse_if_large(len(data), "")
        Path(pack).write_bytes(data)
    return found


def _leave_out_setups_edits(git: Git) -> None:
    noted = git.private_dir / SETUP_EDITS
    if edits := json.loads(noted.read_text()) if noted.exists() else {}:
        now = git.entries()
        as_setup_left = {
            path: old for path, (old, new) in edits.items() if now.get(os.fsencode(path), b"").decode() == new
        }
        git.update_index("--index-info", stdin=[os.fsencode(f"{old}\t{path}") for path, old in as_setup_left.items()])


def _ignored_work(git: Git) -> list[str]:
    """List the ignored files and folders, except caches, lent folders and what `setup` made."""
    known = git.load_paths(SETUP_FILES)
    suffixes = tuple(
        f"/{pattern.strip('/')}/" if pattern.endswith("/") else pattern.lstrip("*") for pattern in ALWAYS_IGNORED
    )
    found = []
    for path in git.ignored():
        name, parents = os.fsdecode(path), (path[: n + 1] for n, byte in enumerate(path) if byte == ord("/"))
        if not f"/{name}".endswith(suffixes) and known.isdisjoint([path, path.rstrip(b"/"), *parents]):
            found.append(path.decode(errors="replace"))
    return found[:MAX_IGNORED_LISTED]
