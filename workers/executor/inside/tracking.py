"""Make our index hold the files that the Task's own git shows: those it tracks, and new ones that are not ignored."""

import os
from pathlib import Path

from .failures import Failure
from .git import EMPTY_TREE, Git

CHECKPOINT_BYTES = 100_000_000
# The note of the files that are tracked though ignored, for when the Task has no index to say so.
FORCED = "forced"

_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_IGNORED = "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"


def gather(git: Git, base: str) -> None:
    if not git.update_tracked():
        # Git reads each file that is as young as the index in full, until the index has been written again.
        git("update-index", "--force-write-index")
    _add(git, _new_files(git))
    _follow_ignored(git, base)
    if base and git.paths("ls-files", "-z", "*.gitattributes"):
        _follow_line_endings(git)


def tracked_though_ignored(git: Git) -> list[bytes]:
    return git.paths(*_IGNORED)


def _new_files(git: Git) -> list[bytes]:
    placeholders: list[bytes] = []
    try:
        while True:
            new = git.paths("ls-files", "-z", "-o", "--exclude-standard")
            # Git lists a nested repository as one folder, unless the index already has an entry inside it.
            nested = [path + b".placeholder" for path in new if path.endswith(b"/")]
            if not set(nested) - set(placeholders):
                return new
            placeholders += nested
            entries = [f"100644 {_EMPTY_BLOB}\t".encode() + path for path in nested]
            git.update_index("--index-info", given=entries)
    finally:
        git.update_index("--force-remove", "--stdin", given=placeholders)


def _follow_ignored(git: Git, base: str) -> None:
    """An ignored file counts while the Task's index has it, as after `git add -f` and until `git rm --cached`."""
    ours = set(tracked_though_ignored(git))
    if (theirs := git.from_their_index(*_IGNORED)) is not None:
        git.note(FORCED, theirs)
        _add(git, [path for path in sorted(set(theirs) - ours) if _is_file(git, path)])
        untracked = ours - set(theirs)
    else:
        added = git.paths("diff-index", "-z", "--cached", "--name-only", "--diff-filter=A", base or EMPTY_TREE)
        untracked = ours.intersection(added) - git.noted(FORCED)
    git.update_index("--force-remove", "--stdin", given=sorted(untracked))


def _follow_line_endings(git: Git) -> None:
    """Where attributes let one file stand for two blobs, take the one that the Task's index has.

    So `git add --renormalize` counts, and a file that was committed with the wrong endings is not changed unasked.
    """
    rows = (row.partition(b"\t") for row in git.from_their_index("ls-files", "-zs") or ())
    staged, ours = {path: entry.split()[1] for entry, _, path in rows}, git.entries()
    differ = [
        path for path, entry in ours.items() if entry.startswith(b"100") and staged.get(path, entry[7:47]) not in entry
    ]
    quoted = b"".join(b'"%s"\n' % b"".join(b"\\%03o" % byte for byte in path) for path in differ)
    for options in ([], ["--no-filters"]) if differ else ():
        # It stops at a file that a running command has just deleted.
        blobs = git("hash-object", "-w", *options, "--stdin-paths", given=quoted, fine=128).split()
        same = [path for path, blob in zip(differ, blobs, strict=False) if blob == staged[path]]
        git.update_index("--index-info", given=[b"%s %s\t%s" % (ours[path][:6], staged[path], path) for path in same])


def _is_file(git: Git, path: bytes) -> bool:
    file = git.files / os.fsdecode(path)
    return git.has_plain(file.parent) and (file.is_symlink() or file.is_file())


def _add(git: Git, paths: list[bytes]) -> None:
    sizes = {path: _size(git.files / os.fsdecode(path)) for path in paths}
    largest = ", ".join(os.fsdecode(path) for path in sorted(sizes, key=sizes.__getitem__, reverse=True)[:3])
    refuse_if_large(sum(sizes.values()), f" (the largest: {largest})")
    git.update_index("--add", "--remove", "--replace", "--stdin", given=paths)


def _size(path: Path) -> int:
    try:
        return path.lstat().st_size
    except FileNotFoundError:
        return 0


def refuse_if_large(size: int, hint: str) -> None:
    if size > CHECKPOINT_BYTES:
        raise Failure(
            "input",
            f"The changed files hold {size:,} bytes{hint}, and at most {CHECKPOINT_BYTES:,} can be saved at once; "
            "delete what is not part of the result, or list it in .gitignore.",
        )
