"""The executor's copy of a repository's history. All workspaces of that repository share its objects."""

import json
import os
import shutil
import subprocess
import threading
from pathlib import Path
from typing import Any

from .folders import empty, replace_file
from .inside.git import LOW_MEMORY
from .protocol import NO_HISTORY, Refusal

_MOST_PACKS = 40


class Mirror:
    """Only Workers' packs enter it, and sandboxes see it read-only.

    The folder itself is never replaced, because running sandboxes have it mounted.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._packs, self._contents = folder / "objects/pack", folder / "contents.json"
        self._lock = threading.RLock()

    @property
    def is_filled(self) -> bool:
        return self._contents.exists()

    def tips(self) -> set[str]:
        """Return the commits and tags whose whole history is here. A damaged mirror is emptied first."""
        with self._lock:
            try:
                contents = json.loads(self._contents.read_text())
                if contents["sizes"] == self._sizes():
                    self._contents.touch()
                    return set(contents["tips"])
            except (OSError, ValueError, LookupError, TypeError):
                pass
            self.clear()
            return set()

    def add(self, pack: Path, tips: list[str], builds_on: list[str]) -> None:
        """Take in a pack, which has the history of `tips` except for that of `builds_on`."""
        with self._lock:
            if not (known := self.tips()).issuperset(builds_on):
                raise Refusal(NO_HISTORY, "The executor's copy of the repository was emptied meanwhile.")
            try:
                name = self._git("index-pack", "--no-rev-index", "-o", f"{pack}.idx", str(pack)).strip()
                pack.rename(self._packs / f"pack-{name}.pack")
                Path(f"{pack}.idx").rename(self._packs / f"pack-{name}.idx")
            finally:
                pack.unlink(missing_ok=True)
            if len(self._sizes()) > 2 * _MOST_PACKS:
                self._git("repack", "-q", "-d", "-n", "--geometric=2", "--window=0", "--no-write-bitmap-index")
            replace_file(self._contents, json.dumps({"tips": sorted({*known, *tips}), "sizes": self._sizes()}))

    def name(self, refs: dict[str, str], shallow: list[str], externals: dict[str, Any] | None = None) -> None:
        """Set the branches and tags that new workspaces get, and add to the commits at which history is cut.

        `externals` has the submodules and LFS files of a base.
        """
        with self._lock:
            replace_file(self.folder / "refs.txt", "".join(f"{commit} {ref}\n" for ref, commit in sorted(refs.items())))
            for base, listed in (externals or {}).items():
                (self.folder / "externals").mkdir(exist_ok=True)
                replace_file(self.folder / "externals" / base, json.dumps(listed))
            if shallow:
                replace_file(
                    self.folder / "shallow", "".join(f"{commit}\n" for commit in sorted({*self.cut(), *shallow}))
                )

    def cut(self) -> list[str]:
        """Return the commits whose parents may be missing."""
        file = self.folder / "shallow"
        return file.read_text().split() if file.exists() else []

    def lacks_externals(self, base: str) -> bool:
        try:
            return bool(json.loads((self.folder / "externals" / base).read_text())["missing"])
        except (OSError, ValueError):
            return False

    def clear(self) -> None:
        with self._lock:
            for folder in (self._packs, self.folder / "refs"):
                folder.mkdir(parents=True, exist_ok=True)
                folder.chmod(0o755)
            empty(self.folder, "objects", "refs")
            empty(self._packs)
            (self.folder / "HEAD").write_text("ref: refs/heads/main\n")

    def _sizes(self) -> dict[str, int]:
        return {file.name: file.stat().st_size for file in self._packs.iterdir()}

    def _git(self, *arguments: str) -> str:
        env = {"GIT_DIR": str(self.folder), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        argv = [shutil.which("git") or "git", *LOW_MEMORY, *arguments]
        done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            raise Refusal("environment", f"git {arguments[0]} failed: {done.stderr[-1000:]}")
        return done.stdout
