"""Keeps a process's output in bounded memory: its head and tail, and all of a very long one in a file."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from .terminal import Terminal

HEAD_BYTES = 6_000
TAIL_BYTES = 10_000
# When output is longer than head plus tail, this much of each end is kept for an artifact.
KEPT_BYTES = 500_000
LOG_BYTES = 100_000_000
LOGS = 3


class Capture:
    def __init__(self, log: Path | None = None) -> None:
        """`log` is written only if the output is too long for an artifact."""
        self._lock = threading.Lock()
        self._terminal = Terminal()
        self._head, self._tail, self._size = bytearray(), bytearray(), 0
        self._log, self._logged = log, 0

    def add(self, chunk: bytes) -> None:
        with self._lock:
            final = self._terminal.feed(chunk).encode()
            self._size += len(final)
            remaining = KEPT_BYTES - len(self._head)
            self._head += final[:remaining]
            self._tail += final[remaining:]
            if len(self._tail) > KEPT_BYTES:
                self._write_log(b"")
                del self._tail[:-KEPT_BYTES]

    def text(self) -> str:
        return self.kept()[0].decode(errors="replace")

    def kept(self) -> list[bytes]:
        """Return the shortened output, and a longer version for an artifact (empty if nothing was cut)."""
        with self._lock:
            screen = self._terminal.screen.encode()
            kept, size = bytes(self._head + self._tail + screen), self._size + len(screen)
            if size > 2 * KEPT_BYTES:
                self._write_log(screen)
            part = "all of it" if size <= LOG_BYTES else f"its first {LOG_BYTES // 1_000_000} MB"
            where = f"; {self._log} has {part}" if self._log and size > 2 * KEPT_BYTES else ""

        def ends(head: int, tail: int) -> bytes:
            mark = f"\n[… {size - head - tail:,} bytes cut{where} …]\n".encode()
            return kept[:head] + mark + kept[-tail:] if size > head + tail else kept

        return [ends(HEAD_BYTES, TAIL_BYTES), ends(KEPT_BYTES, KEPT_BYTES) if size > HEAD_BYTES + TAIL_BYTES else b""]

    def _write_log(self, screen: bytes) -> None:
        """Append the final text that the log lacks, then the screen, which the next write replaces."""
        if not self._log or self._logged >= LOG_BYTES:
            return
        try:
            if not self._logged:
                _make_room(self._log.parent)
            kept = self._head + self._tail
            # A command may have put a pipe in its place, which must not block.
            with os.fdopen(os.open(self._log, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o600), "wb") as file:
                file.seek(self._logged)
                file.writelines([kept[len(kept) - (self._size - self._logged) :], screen])
                file.truncate()
            self._logged = self._size
        except OSError:  # A full disk costs the log, and not the command.
            with suppress(OSError):
                self._log.unlink()
            self._log = None


def _make_room(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for old in sorted(folder.iterdir(), key=lambda log: -log.lstat().st_mtime)[LOGS - 1 :]:
        old.unlink(missing_ok=True)
