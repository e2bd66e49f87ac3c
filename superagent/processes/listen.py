"""The channels' long connections, in a process of their own."""

import contextlib
import signal
import threading
from pathlib import Path

from superagent.ingest import listeners


def run(health_file: Path | None) -> None:
    stop = threading.Event()
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, lambda *_: stop.set())
    thread = threading.Thread(target=listeners.run, args=[stop], name="listeners", daemon=True)
    thread.start()
    while thread.is_alive():
        if health_file:
            with contextlib.suppress(OSError):
                health_file.touch()
        thread.join(1)
    raise SystemExit(0 if stop.is_set() else 1)
