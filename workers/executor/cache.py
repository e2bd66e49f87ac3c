"""The executor's cache of mirrors and prepared environments. Any of it may be deleted, and is then made again."""

import shutil
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from . import folders
from .environments import MANIFEST, Environment, Environments
from .mirror import Mirror

FOLDER = ".cache"
GIGABYTES = 20

# With less than this free, the cache gives up all that is not in use.
_SPARE_BYTES = 2**29
# A workspace may be about to use what was looked up a moment ago.
_GRACE_SECONDS = 5


class Cache:
    def __init__(self, root: Path, gigabytes: float, in_use: Callable[[], Collection[Path]]) -> None:
        self._root, self._folder, self._most_bytes, self._in_use = root, root / FOLDER, gigabytes * 1e9, in_use
        self._lock, self._trimming = threading.Lock(), threading.Lock()
        self._mirrors: dict[str, Mirror] = {}
        self._environments: dict[str, Environments] = {}

    def mirror(self, key: str) -> Mirror:
        with self._lock:
            return self._mirrors.setdefault(key, Mirror(self._folder / "mirrors" / key))

    def environments(self, key: str) -> Environments:
        with self._lock:
            return self._environments.setdefault(key, Environments(self._folder / "environments" / key, self.trim))

    def trim(self) -> None:
        """Delete what was used longest ago until the cache fits its limit. What is in use stays."""
        with self._trimming, suppress(OSError):
            entries = sorted(self._entries())
            builds = [each.build for each in list(self._environments.values()) if each.build]
            kept = {*self._in_use(), *(build.folder for build in builds if not build.done.is_set())}
            total = sum(size for _, size, _ in entries)
            for used_at, size, folder in entries:
                is_over = total > self._most_bytes or shutil.disk_usage(self._root).free < _SPARE_BYTES
                if (is_over or not used_at) and folder not in kept and used_at < time.time() - _GRACE_SECONDS:
                    total -= size
                    if folder.parent.name == "mirrors":
                        self.mirror(folder.name).clear()
                    else:
                        (folder / MANIFEST).unlink(missing_ok=True)
                        folders.remove(folder)

    def _entries(self) -> list[tuple[float, int, Path]]:
        """List when each entry was last used, its size and its folder. The time is 0 if it is unfinished or damaged."""
        found = []
        for contents in self._folder.glob("mirrors/*/contents.json"):
            found.append((contents.stat().st_mtime, folders.measure(contents.parent)[0], contents.parent))
        for folder in self._folder.glob("environments/*/*"):
            whole = Environment.read(folder)
            found.append(((folder / MANIFEST).stat().st_mtime, whole.size, folder) if whole else (0, 0, folder))
        return found
