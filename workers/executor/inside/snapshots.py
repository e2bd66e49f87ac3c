"""From a workspace's files to a git tree."""

import json
import os
from pathlib import Path

from . import tracking
from .checkouts import LITTER, SETUP_EDITS, SETUP_FILES
from .git import Git

MOST_NAMED = 200


def snapshot(places: dict[str, str], base: str, since: str, pack: str, name_ignored: bool = False) -> dict[str, object]:
    git = Git(places)
    # One snapshot runs at a time, so a lock can only be that of one which was killed.
    (git.own / "index.lock").unlink(missing_ok=True)
    tracking.gather(git, base)
    _leave_out_setups_edits(git)

    tree = git("write-tree").decode().strip()
    found = {"tree": tree, "changed": tree != since, "ignored": _ignored_work(git) if name_ignored else []}
    if tree != since:
        data = git("pack-objects", "-q", "--revs", "--stdout", given=f"{tree}\n^{since}\n".encode())
        tracking.refuse_if_large(len(data), "")
        Path(pack).write_bytes(data)
    return found


def _leave_out_setups_edits(git: Git) -> None:
    noted = git.own / SETUP_EDITS
    if edits := json.loads(noted.read_text()) if noted.exists() else {}:
        now = git.entries()
        as_setup_left = {
            path: old for path, (old, new) in edits.items() if now.get(os.fsencode(path), b"").decode() == new
        }
        git.update_index("--index-info", given=[os.fsencode(f"{old}\t{path}") for path, old in as_setup_left.items()])


def _ignored_work(git: Git) -> list[str]:
    """The files and folders that the tree leaves out, less caches, lent folders and what `setup` made."""
    known = git.noted(SETUP_FILES)
    litter = tuple(f"/{pattern.strip('/')}/" if pattern.endswith("/") else pattern.lstrip("*") for pattern in LITTER)
    found = []
    for path in git.ignored():
        name, parents = os.fsdecode(path), (path[: n + 1] for n, byte in enumerate(path) if byte == ord("/"))
        if not f"/{name}".endswith(litter) and known.isdisjoint([path, path.rstrip(b"/"), *parents]):
            found.append(path.decode(errors="replace"))
    return found[:MOST_NAMED]
