"""Stages in the private index what the Task's own git shows: tracked files, and new files that are not ignored."""

import hashlib
import json
import os
from pathlib import Path

from .errors import Failure
from .git import EMPTY_TREE, Git

CHECKPOINT_BYTES = 100_000_000
# The saved list of files that are tracked though ignored. It is used when the Task has no index.
FORCED = "forced"
_MADE_BY_SETUP = "made-by-setup"

_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_IGNORED = "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"


def stage_all(git: Git, base: str) -> None:
    if not git.update_tracked():
        # Git rereads every file whose mtime is not older than the index, until the index is written again.
        git("update-index", "--force-write-index")
    _add(git, _new_files(git))
    _follow_ignored(git, base)
    _follow_setups_files(git)
    _follow_modes(git, base)
    if base and git.paths("ls-files", "-z", "*.gitattributes"):
        _follow_line_endings(git)


def tracked_though_ignored(git: Git) -> list[bytes]:
    return git.paths(*_IGNORED)


def note_made_by_setup(git: Git, paths: list[bytes]) -> None:
    files = {os.fsdecode(path): git.files / os.fsdecode(path) for path in paths if _is_file(git, path)}
    made = {name: [_changed_at(file), _digest(file)] for name, file in files.items()}
    (git.private_dir / _MADE_BY_SETUP).write_text(json.dumps(made))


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
            git.update_index("--index-info", stdin=entries)
    finally:
        git.update_index("--force-remove", "--stdin", stdin=placeholders)


def _follow_ignored(git: Git, base: str) -> None:
    """Track an ignored file only while the Task's index has it: after `git add -f`, until `git rm --cached`."""
    ours = set(tracked_though_ignored(git))
    if (theirs := git.from_task_index(*_IGNORED)) is not None:
        git.save_paths(FORCED, theirs)
        _add(git, [path for path in sorted(set(theirs) - ours) if _is_file(git, path)])
        untracked = ours - set(theirs)
    else:
        added = git.paths("diff-index", "-z", "--cached", "--name-only", "--diff-filter=A", base or EMPTY_TREE)
        untracked = ours.intersection(added) - git.load_paths(FORCED)
    git.update_index("--force-remove", "--stdin", stdin=sorted(untracked))


def _follow_setups_files(git: Git) -> None:
    """Track a file that `setup` made once the Task has changed it, unless a .gitignore matches it."""
    noted = git.private_dir / _MADE_BY_SETUP
    changed = {
        os.fsencode(name)
        for name, (time, digest) in (json.loads(noted.read_text()) if noted.exists() else {}).items()
        if _changed_at(file := git.files / name) != time
        and _is_file(git, os.fsencode(name))
        and _digest(file) != digest
    }
    if changed := changed and changed - git.entries().keys():
        # `ls-files` can test a file against .gitignore alone only if the file is in the index.
        git.update_index("--index-info", stdin=[f"100644 {_EMPTY_BLOB}\t".encode() + path for path in changed])
        ignored = git.paths("ls-files", "-z", "--cached", "--ignored", "--exclude-per-directory=.gitignore")
        git.update_index("--force-remove", "--stdin", stdin=sorted(changed))
        _add(git, sorted(changed.difference(ignored)))


def _changed_at(file: Path) -> int:
    try:
        return file.lstat().st_ctime_ns
    except OSError:
        return 0


def _digest(file: Path) -> str:
    try:
        if file.is_symlink():
            return str(file.readlink())
        digest = hashlib.sha256(b"%d" % (file.stat().st_mode & 0o100))
        with file.open("rb") as opened:
            return hashlib.file_digest(opened, lambda: digest).hexdigest()
    except OSError:
        return ""


def _follow_modes(git: Git, base: str) -> None:
    """Copy file modes that the Task staged without changing the file, as `git update-index --chmod` does."""
    rows = git.from_task_index("diff-index", "-z", "--cached", "--ignore-submodules=all", base or EMPTY_TREE) or []
    staged = {
        path: row[8:14]
        for row, path in zip(rows[::2], rows[1::2], strict=True)
        if row[1:14] in (b"000000 100755", b"100644 100755", b"100755 100644")
    }
    ours = git.entries() if staged else {}
    differ = [path for path, mode in staged.items() if ours.get(path, b"")[:3] == b"100" and ours[path][:6] != mode]
    git.update_index("--index-info", stdin=[staged[path] + ours[path][6:] + b"\t" + path for path in differ])


def _follow_line_endings(git: Git) -> None:
    """Use the blob in the Task's index when line-ending attributes allow two blobs for one file.

    This keeps a `git add --renormalize`, and leaves a file alone that was committed with the wrong endings.
    """
    rows = (row.partition(b"\t") for row in git.from_task_index("ls-files", "-zs") or ())
    staged, ours = {path: entry.split()[1] for entry, _, path in rows}, git.entries()
    differ = [
        path for path, entry in ours.items() if entry.startswith(b"100") and staged.get(path, entry[7:47]) not in entry
    ]
    quoted = b"".join(b'"%s"\n' % b"".join(b"\\%03o" % byte for byte in path) for path in differ)
    for options in ([], ["--no-filters"]) if differ else ():
        # Git exits with 128 at a file that a running command has just deleted.
        blobs = git("hash-object", "-w", *options, "--stdin-paths", stdin=quoted, allowed_exit=128).split()
        same = [path for path, blob in zip(differ, blobs, strict=False) if blob == staged[path]]
        git.update_index("--index-info", stdin=[b"%s %s\t%s" % (ours[path][:6], staged[path], path) for path in same])


def _is_file(git: Git, path: bytes) -> bool:
    file = git.files / os.fsdecode(path)
    return git.is_real_path(file.parent) and (file.is_symlink() or file.is_file())


def _add(git: Git, paths: list[bytes]) -> None:
    sizes = {path: _size(git.files / os.fsdecode(path)) for path in paths}
    largest = ", ".join(os.fsdecode(path) for path in sorted(sizes, key=sizes.__getitem__, reverse=True)[:3])
    refuse_if_large(sum(sizes.values()), f" (the largest: {largest})")
    git.update_index("--add", "--remove", "--replace", "--stdin", stdin=paths)


def _size(path: Path) -> int:
    try:
        return path.lstat().st_size
    except FileNotFoundError:
        return 0


def refuse_if_large(size: int, hint: str) -> None:
    if size > CHECKPOINT_BYTES:
        raise Failure(
            "input",
            f"The changed files total {size:,} bytes{hint}, and at most {CHECKPOINT_BYTES:,} can be saved at once; "
            "delete what is not part of the result, or list it in .gitignore.",
        )
