"""Learn what a command does to a checkout: which files it reads, which folders it lists, and what it makes.

Reads are seen through inotify, because many disks keep no access times, and none does for a file that is cloned.
"""

import os
import posixpath
import select
import struct
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .inside import linux

_OPEN, _OVERFLOW, _IS_FOLDER = 0x20, 0x4000, 0x4000_0000
_EVENT = struct.Struct("iIII")
# Git opens these to read the history or the index, which can give it any file's content.
_WHOLE_TREE = {".git/index", ".git/objects/info/alternates"}
_FOLDER = -1


@dataclass(frozen=True)
class Seen:
    # The paths that were `read`, and the folders `near` them. None if any file may be an input.
    inputs: dict[str, list[str]] | None
    # The outermost new paths, and the old ones that were changed, replaced or deleted.
    new: list[str]
    changed: list[str]


class Watch:
    def __init__(self, files: Path) -> None:
        self._files = files
        # The time of each file's last change, or _FOLDER.
        self._before = dict(_walk(files, "", None))
        self._read: set[str] = set()
        self._listed: set[str] = set()
        self._in_doubt = sys.platform != "linux"
        self._ended = threading.Event()
        self._reader = threading.Thread(target=self._read_events, daemon=True)
        self._queue = -1
        self._folders: dict[int, str] = {}
        try:
            if not self._in_doubt:
                self._queue = linux.open_watch_queue()
                folders = ["", *(path for path, time in self._before.items() if time == _FOLDER)]
                self._folders = {linux.watch(self._queue, files / path, _OPEN): path for path in folders}
        except OSError:
            self._in_doubt = True
        self._reader.start()

    def end(self) -> Seen:
        self._ended.set()
        self._reader.join()
        before, now = self._before, dict(_walk(self._files, "", self._before))
        new = [path for path in now.keys() - before.keys() if not _is_in_git(path)]
        changed = [path for path, time in before.items() if now.get(path) != time and not _is_in_git(path)]
        # A file that was moved or hard-linked was not opened.
        read = {path for path in self._read if not _is_in_git(path)}.union(changed)
        # Tools look for optional files beside those that they read, and a failed look makes no event.
        near = self._listed | {posixpath.dirname(path) for path in read & before.keys()}
        is_known = not self._in_doubt and self._read.isdisjoint(_WHOLE_TREE)
        return Seen({"read": sorted(read), "near": sorted(near)} if is_known else None, sorted(new), changed)

    def _read_events(self) -> None:
        if self._queue < 0:
            return None
        poll = select.poll()
        poll.register(self._queue, select.POLLIN)
        while True:
            is_last = self._ended.is_set()
            if poll.poll(0 if is_last else 20):
                self._note(os.read(self._queue, 1 << 16))
            elif is_last:
                return os.close(self._queue)

    def _note(self, events: bytes) -> None:
        offset = 0
        while offset < len(events):
            watch, mask, _, length = _EVENT.unpack_from(events, offset)
            offset += _EVENT.size + length
            self._in_doubt |= bool(mask & _OVERFLOW)
            if mask & _OPEN and watch in self._folders:
                name = os.fsdecode(events[offset - length : offset].rstrip(b"\0"))
                path = posixpath.join(self._folders[watch], name).rstrip("/")
                (self._listed if mask & _IS_FOLDER else self._read).add(path)


def _is_in_git(path: str) -> bool:
    return ".git" in path.split("/")


def _walk(root: Path, folder: str, known: dict[str, int] | None) -> Iterator[tuple[str, int]]:
    """Yield each path, parents first. With `known`, enter only the folders that it has."""
    for entry in list(os.scandir(root / folder)):
        path, is_folder = posixpath.join(folder, entry.name), entry.is_dir(follow_symlinks=False)
        yield path, _FOLDER if is_folder else entry.stat(follow_symlinks=False).st_ctime_ns
        if is_folder and (known is None or known.get(path) == _FOLDER):
            yield from _walk(root, path, known)
