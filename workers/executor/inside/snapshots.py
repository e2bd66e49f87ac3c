"""From a workspace's files to a git tree."""

import json
import os
from pathlib import Path

from .checkouts import SETUP_EDITS
from .failures import Failure
from .git import EMPTY_TREE, Git

CHECKPOINT_BYTES = 100_000_000

_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


def snapshot(places: dict[str, str], base: str, since: str, pack: str) -> dict[str, object]:
    git = Git(places)
    # One snapshot runs at a time, so a lock can only be that of one which was killed.
    (git.own / "index.lock").unlink(missing_ok=True)
    if not git.update_tracked():
        # Git reads each file that is as young as the index in full, until the index has been written again.
        git("update-index", "--force-write-index")
    _add_new_files(git)
    _leave_out_setups_edits(git)
    added = git.paths("diff-index", "-z", "--cached", "--name-only", "--diff-filter=A", base or EMPTY_TREE)
    if ignored_since := added and git.paths("check-ignore", "-z", "--no-index", "--stdin", given=added, fine=1):
        git.update_index("--force-remove", "--stdin", given=ignored_since)

    tree = git("write-tree").decode().strip()
    if tree == since:
        return {"tree": tree, "changed": False}
    data = git("pack-objects", "-q", "--revs", "--stdout", given=f"{tree}\n^{since}\n".encode())
    _refuse_if_large(len(data), "")
    Path(pack).write_bytes(data)
    return {"tree": tree, "changed": True}


def _leave_out_setups_edits(git: Git) -> None:
    noted = git.own / SETUP_EDITS
    if edits := json.loads(noted.read_text()) if noted.exists() else {}:
        now = git.entries()
        as_setup_left = {
            path: old for path, (old, new) in edits.items() if now.get(os.fsencode(path), b"").decode() == new
        }
        git.update_index("--index-info", given=[os.fsencode(f"{old}\t{path}") for path, old in as_setup_left.items()])


def _add_new_files(git: Git) -> None:
    placeholders: list[bytes] = []
    try:
        while True:
            new = git.paths("ls-files", "-z", "-o", "--exclude-standard")
            # Git lists a nested repository as one folder, unless the index already has an entry inside it.
            nested = [path + b".placeholder" for path in new if path.endswith(b"/")]
            if not set(nested) - set(placeholders):
                break
            placeholders += nested
            entries = [f"100644 {_EMPTY_BLOB}\t".encode() + path for path in nested]
            git.update_index("--index-info", given=entries)
    finally:
        git.update_index("--force-remove", "--stdin", given=placeholders)
    if new:
        sizes = {path: _size(git.files / os.fsdecode(path)) for path in new}
        largest = ", ".join(os.fsdecode(path) for path in sorted(sizes, key=sizes.__getitem__, reverse=True)[:3])
        _refuse_if_large(sum(sizes.values()), f" (the largest: {largest})")
        git.update_index("--add", "--remove", "--replace", "--stdin", given=new)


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
