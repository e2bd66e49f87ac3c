"""Check out a workspace's submodules, and find the edits in them, which cannot be part of a result."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from . import lfs, staging
from .errors import Failure
from .git import EMPTY_TREE, Git

_CHECKED_OUT = "submodules"
_BY_SETUP = "submodules-setup"
_MOST_LISTED = 50


def listed(git: Git, base: str) -> list[dict[str, str]]:
    """Return the top checkout and then the submodules, each with its `path`, `commit` and `lfs` tree."""
    file = git.mirror / "externals" / base if git.mirror else None
    return list(json.loads(file.read_text())["checkouts"]) if file and file.is_file() else []


def use_lfs(git: Git, folder: Path, checkouts: list[dict[str, str]]) -> None:
    """Give a git folder the LFS filter of the first of these checkouts. No other filter is ever defined."""
    if git.mirror and checkouts and checkouts[0]["lfs"]:
        with (folder / "config").open("a") as config:
            config.write(lfs.configuration(git.mirror, checkouts[0]["lfs"]))


def check_out(git: Git, checkouts: list[dict[str, str]], create_git_folder: Callable[[Path], None]) -> None:
    """Fill the empty folder of each submodule. Like the workspace, it gets a private git folder and the Task's."""
    done: list[str] = []
    for checkout in checkouts[1:]:
        folder, commit = git.files / checkout["path"], checkout["commit"]
        if not (git.is_real_path(folder) and folder.is_dir()) or any(folder.iterdir()):
            continue
        inner = _git_in(git, checkout["path"], len(done))
        done.append(checkout["path"])
        for git_folder in (inner.private_dir, inner.task_dir) if commit else (inner.private_dir,):
            create_git_folder(git_folder)
            use_lfs(git, git_folder, [checkout])
        inner("read-tree", "-u", "--reset", commit or EMPTY_TREE)
        if commit:
            assert git.mirror
            (inner.task_dir / "HEAD").write_text(f"{commit}\n")
            (inner.task_dir / "objects/info/alternates").write_text(f"{git.mirror}/objects\n")
            shutil.copy2(inner.private_dir / "index", inner.task_dir)
            for git_folder in (inner.private_dir, inner.task_dir):
                shutil.copy(git.private_dir / "info/exclude", git_folder / "info")
            _activate(inner)
    if done:
        _activate(git)
        (git.private_dir / _CHECKED_OUT).write_text(json.dumps(done))


def _activate(git: Git) -> None:
    with (git.task_dir / "config").open("a") as config:
        config.write("[submodule]\n\tactive = .\n")


def _git_in(git: Git, path: str, number: int) -> Git:
    return git.inside(git.files / path, git.private_dir / f"submodule-{number}")


def _submodules(git: Git) -> list[str]:
    noted = git.private_dir / _CHECKED_OUT
    return list(json.loads(noted.read_text())) if noted.exists() else []


def note_made_by_setup(git: Git, new: list[str], changed: list[str]) -> None:
    if folders := tuple(f"{path}/" for path in _submodules(git)):
        digests = {path: staging.digest(git, os.fsencode(path)) for path in changed if path.startswith(folders)}
        noted = {"new": [path for path in new if path.startswith(folders)], "changed": digests}
        (git.private_dir / _BY_SETUP).write_text(json.dumps(noted))


def edits(git: Git, base: str) -> list[str]:
    """List the files that the Task changed in submodules, and the submodules that it moved to another commit."""
    noted = git.private_dir / _BY_SETUP
    by_setup = json.loads(noted.read_text()) if noted.exists() else {"new": [], "changed": {}}
    new, changed = tuple(f"{path}/" for path in by_setup["new"]), by_setup["changed"]
    found = [
        path
        for path in _differences(git)
        if not f"{path}/".startswith(new)
        and (path not in changed or changed[path] != staging.digest(git, os.fsencode(path)))
    ]
    if _submodules(git):
        rows = git.from_task_index("diff-index", "-z", "--cached", "--ignore-submodules=none", base) or []
        found += [os.fsdecode(path) for row, path in zip(rows[::2], rows[1::2], strict=True) if row[8:14] == b"160000"]
    return [os.fsencode(path).decode(errors="replace") for path in found[:_MOST_LISTED]]


def _differences(git: Git) -> Iterator[str]:
    for number, path in enumerate(_submodules(git)):
        inner = _git_in(git, path, number)
        if git.is_real_path(inner.files) and inner.files.is_dir():
            try:
                inner("update-index", "-q", "--ignore-submodules", "--refresh", allowed_exit=1)
                names = [name for _, name in inner.touched()] + inner.paths(
                    "ls-files", "-z", "-o", "--exclude-standard"
                )
            except Failure:
                names = [b""]
            yield from (f"{path}/{os.fsdecode(name)}" for name in names)
