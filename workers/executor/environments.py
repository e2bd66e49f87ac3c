"""Prepared environments: what a run of `setup` made, kept so that other workspaces need not run it again."""

import json
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import folders

# After this, `setup` runs again, so that dependencies with no pinned version are not old for ever.
FRESH_SECONDS = 7 * 24 * 3600
MANIFEST = "manifest.json"

_MOST_COMPARED = 12

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Environment:
    """The folder has the new `files` that `setup` made, its `edits` of tracked files, and its `home`. None changes."""

    folder: Path
    tree: str
    # See `inputs.Seen` and `inside.setups.describe`.
    inputs: dict[str, list[str]] | None
    made: dict[str, Any]
    blocked: list[dict[str, str]]
    size: int
    stamp: int
    made_at: float

    @classmethod
    def read(cls, folder: Path) -> "Environment | None":
        try:
            return cls(folder, **json.loads((folder / MANIFEST).read_text()))
        except (OSError, ValueError, TypeError):
            return None

    @classmethod
    def save(cls, folder: Path, **fields: Any) -> "Environment":
        """Write the manifest. It comes last, so a folder with none is unfinished."""
        size, stamp = _measure(folder)
        fields |= {"size": size, "stamp": stamp, "made_at": time.time()}
        (folder / MANIFEST).write_text(json.dumps(fields))
        return cls(folder, **fields)

    def is_whole(self) -> bool:
        """Check that nothing in it has changed, and mark it as used. A damaged one is given up."""
        if (self.folder / MANIFEST).exists() and _measure(self.folder)[1] == self.stamp:
            (self.folder / MANIFEST).touch()
            return True
        logger.warning("The prepared environment %s is damaged, so `setup` will run again.", self.folder)
        (self.folder / MANIFEST).unlink(missing_ok=True)
        return False


def _measure(folder: Path) -> tuple[int, int]:
    return folders.measure(folder / "files", folder / "edits", folder / "home")


class Build:
    """One run of `setup`, which any number of workspaces may wait for."""

    def __init__(self, tree: str, folder: Path) -> None:
        self.tree, self.folder = tree, folder
        self.output = ""
        self.waiting: set[object] = set()
        self.abandoned = threading.Event()
        self.done = threading.Event()
        self.environment: Environment | None = None
        self.error: Exception | None = None


class Environments:
    """The environments of one Project and configuration. One is built at a time, as it may serve those who wait."""

    def __init__(self, folder: Path, on_built: Callable[[], None] = lambda: None) -> None:
        self.folder, self._on_built = folder, on_built
        self._lock = threading.Lock()
        self.build: Build | None = None

    def newest_first(self) -> list[Environment]:
        found = filter(None, (Environment.read(manifest.parent) for manifest in self.folder.glob(f"*/{MANIFEST}")))
        return sorted(found, key=lambda each: -each.made_at)

    def fitting(self, tree: str, fits: Callable[[Environment], bool]) -> Iterator[Environment]:
        fresh = [each for each in self.newest_first() if each.made_at > time.time() - FRESH_SECONDS]
        for each in sorted(fresh, key=lambda each: each.tree != tree)[:_MOST_COMPARED]:
            if (each.tree == tree or fits(each)) and each.is_whole():
                yield each

    def start(self, tree: str, make: Callable[[Build], Environment], after: Build | None) -> Build:
        """Start a build, unless another has started since the build `after`. Return the latest."""
        with self._lock:
            if self.build is None or self.build is after:
                self.build = Build(tree, self.folder / secrets.token_hex(6))
                threading.Thread(target=self._run, args=(self.build, make), daemon=True).start()
            return self.build

    def _run(self, build: Build, make: Callable[[Build], Environment]) -> None:
        try:
            build.environment = make(build)
        except Exception as error:
            build.error = error
            folders.remove(build.folder)
        finally:
            build.done.set()
        self._on_built()
