"""Make our index hold the files that the Task's own git shows: those it tracks, and new ones that are not ignored."""

import hashlib
import json
import os
from pathlib import Path

from .failures import Failure
from .git import EMPTY_TREE, Git

CHECKPOINT_BYTES = 100_000_000
# The note of the files that are tracked though ignored, for when the Task has no index to say so.
FORCED = "forced"
_MADE_BY_SETUP = "made-by-setup"

_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_IGNORED = "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"


def gather(git: Git, base: str) -> None:
    if not git.update_tracked():
        # Git reads each file that is as young as the index in full, until the index has been written again.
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
    (git.own / _MADE_BY_SETUP).write_text(json.dumps(made))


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


def _follow_setups_files(git: Git) -> None:
    """A file that `setup` made counts once the Task has changed it, unless a .gitignore names it."""
    noted = git.own / _MADE_BY_SETUP
    changed = {
        os.fsencode(name)
        for name, (time, digest) in (json.loads(noted.read_text()) if noted.exists() else {}).items()
        if _changed_at(file := git.files / name) != time
        and _is_file(git, os.fsencode(name))
        and _digest(file) != digest
    }
    if changed := changed and changed - git.entries().keys():
        # A file can be asked about by .gitignore alone only once it is in the index.
        git.update_index("--index-info", given=[f"100644 {_EMPTY_BLOB}\t".encode() + path for path in changed])
        ignored = git.paths("ls-files", "-z", "--cached", "--ignored", "--exclude-per-directory=.gitignore")
        git.update_index("--force-remove", "--stdin", given=sorted(changed))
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
    """A mode that the Task has staged counts, also if the file lacks it, as after `git update-index --chmod`."""
    rows = git.from_their_index("diff-index", "-z", "--cached", "--ignore-submodules=all", base or EMPTY_TREE) or []
    staged = {
        path: row[8:14]
        for row, path in zip(rows[::2], rows[1::2], strict=True)
        if row[1:14] in (b"000000 100755", b"100644 100755", b"100755 100644")
    }
    ours = git.entries() if staged else {}
    differ = [path for path, mode in staged.items() if ours.get(path, b"")[:3] == b"100" and ours[path][:6] != mode]
    git.update_index("--index-info", given=[staged[path] + ours[path][6:] + b"\t" + path for path in differ])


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
