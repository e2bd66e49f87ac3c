"""Our own git commands on a workspace's files, through a git folder that the Task never sees."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from .failures import Failure

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
# The uploads that are not checkpoints: the history, and the commits at which it is cut if it is shallow.
BASE_PACK = "base"
SHALLOW = "shallow"

_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "superagent"), ("EMAIL", "superagent@localhost"))
}


class Git:
    """`store` holds a git folder for each of the Task's workspaces, and the objects that they share.

    Of the Task's own git folder, only the index and `info/exclude` are read, as data. Its config and hooks never are.
    """

    def __init__(self, places: dict[str, str], seconds: float = 100) -> None:
        files, store, programs = places["files"], places["store"], places["programs"]
        self.files, self.objects = Path(files), Path(store, "objects")
        self.own = Path(store, f"{self.files.parent.name}.git")
        self.theirs = self.files / ".git"
        self._seconds = seconds
        self._plain = {"PATH": programs, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", **_IDENTITY}
        self._hidden = {"GIT_DIR": str(self.own), "GIT_WORK_TREE": files, "GIT_OBJECT_DIRECTORY": str(self.objects)}
        if self.has_plain(excluded := self.theirs / "info/exclude") and excluded.is_file():
            setting = {"COUNT": "1", "KEY_0": "core.excludesFile", "VALUE_0": str(excluded)}
            self._hidden |= {f"GIT_CONFIG_{name}": value for name, value in setting.items()}

    def __call__(
        self, *arguments: str | Path, given: bytes = b"", hidden: bool = True, fine: int = 0, index: Path | None = None
    ) -> bytes:
        env = {**self._plain, **(self._hidden if hidden else {}), **({"GIT_INDEX_FILE": str(index)} if index else {})}
        try:
            done = subprocess.run(
                ["git", *arguments], input=given, cwd=self.files, env=env, capture_output=True, timeout=self._seconds
            )
        except subprocess.TimeoutExpired:
            cause = "a pipe where git expects a file, such as .gitignore, does that"
            raise Failure("input", f"git {arguments[0]} hung on the workspace; {cause}.") from None
        if done.returncode not in (0, fine):
            raise Failure("environment", f"git {arguments[0]} failed: {done.stderr.decode(errors='replace')[-1000:]}")
        return done.stdout

    def paths(self, *arguments: str, given: Iterable[bytes] = (), fine: int = 0) -> list[bytes]:
        return self(*arguments, given=b"".join(path + b"\0" for path in given), fine=fine).split(b"\0")[:-1]

    def from_their_index(self, *arguments: str) -> list[bytes] | None:
        """What a listing gives for the Task's own index, or None if it has none that can be read."""
        index = self.theirs / "index"
        if not (self.has_plain(index) and index.is_file()):
            return None
        for shared in self.theirs.glob("sharedindex.*"):  # The rest of a split index, which git seeks in our folder.
            if self.has_plain(shared) and shared.is_file():
                shutil.copyfile(shared, self.own / shared.name)
        try:
            return self(*arguments, index=index).split(b"\0")[:-1]
        except Failure:
            return None

    def has_plain(self, path: Path) -> bool:
        """Whether a path is in the workspace, with no symlink or `..` on the way to it."""
        here = self.files.resolve()
        return path.is_relative_to(self.files) and Path(os.path.realpath(path)) == here / path.relative_to(self.files)

    def ignored(self) -> list[bytes]:
        """What is neither tracked nor to be added. A folder that is ignored whole is one entry."""
        found = self.paths("ls-files", "-z", "-o", "--ignored", "--exclude-standard", "--directory")
        # Git also lists a folder that is not ignored itself, if all in it is.
        return [path for path, after in pairwise([*found, b""]) if not (path[-1:] == b"/" and after.startswith(path))]

    def note(self, name: str, paths: Iterable[bytes]) -> None:
        (self.own / name).write_bytes(b"\0".join(paths))

    def noted(self, name: str) -> set[bytes]:
        return set((self.own / name).read_bytes().split(b"\0")) if (self.own / name).exists() else set()

    def update_index(self, *options: str, given: list[bytes]) -> None:
        if given:
            self.paths("update-index", "-z", *options, given=given)

    def exclude(self, patterns: Iterable[bytes]) -> None:
        """Ignore these, in our git folder and in the Task's."""
        ours, theirs = self.own / "info/exclude", self.theirs / "info/exclude"
        lines = b"".join(pattern + b"\n" for pattern in patterns)
        for list_ in (ours, theirs) if self.has_plain(theirs) and theirs.is_file() else (ours,):
            with list_.open("ab") as file:
                file.write(lines)

    def entries(self) -> dict[bytes, bytes]:
        """The index: each path with its mode, object and stage."""
        return {path: entry for entry, _, path in (row.partition(b"\t") for row in self.paths("ls-files", "-zs"))}

    def touched(self) -> list[tuple[bytes, bytes]]:
        """The status and path of each tracked file that may differ from the index.

        Git must never look into a submodule, as `git add` would: it runs what that repository's own config names.
        """
        found = self.paths("diff-files", "-z", "--name-status", "--ignore-submodules=all")
        return list(zip(found[::2], found[1::2], strict=True))

    def update_tracked(self) -> list[bytes]:
        touched = self.touched()
        self.update_index("--force-remove", "--stdin", given=[path for status, path in touched if status == b"D"])
        self.update_index("--remove", "--stdin", given=[path for status, path in touched if status != b"D"])
        return [path for _, path in touched]


def exactly(path: bytes) -> bytes:
    """The ignore pattern for one path."""
    return b"/" + re.sub(rb"([\\*?\[ ])", rb"\\\1", path).replace(b"\n", b"?")
