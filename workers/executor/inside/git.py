"""Our own git commands on a workspace's files, through a git folder that the Task never sees."""

import os
import re
import subprocess
from collections.abc import Iterable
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
    """`store` holds a git folder for each of the Task's workspaces, and the objects that they share."""

    def __init__(self, places: dict[str, str], seconds: float = 100) -> None:
        files, store, programs = places["files"], places["store"], places["programs"]
        self.files, self.objects = Path(files), Path(store, "objects")
        self.own = Path(store, f"{self.files.parent.name}.git")
        self._seconds = seconds
        self._plain = {"PATH": programs, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", **_IDENTITY}
        self._hidden = {"GIT_DIR": str(self.own), "GIT_WORK_TREE": files, "GIT_OBJECT_DIRECTORY": str(self.objects)}

    def __call__(self, *arguments: str | Path, given: bytes = b"", hidden: bool = True, fine: int = 0) -> bytes:
        env = {**self._plain, **self._hidden} if hidden else self._plain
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

    def update_index(self, *options: str, given: list[bytes]) -> None:
        if given:
            self.paths("update-index", "-z", *options, given=given)

    def exclude(self, patterns: Iterable[bytes]) -> None:
        with (self.own / "info/exclude").open("ab") as file:
            file.writelines(pattern + b"\n" for pattern in patterns)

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
