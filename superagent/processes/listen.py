"""The `listen` process, which runs the channels' listeners."""

import signal
import threading
from pathlib import Path

from superagent.ingest import listeners
from superagent.processes import touch_health_file


def run(health_file: Path | None) -> None:
    stop = threading.Event()
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, lambda *_: stop.set())
    thread = threading.Thread(target=listeners.run, args=[stop], name="listeners", daemon=True)
    thread.start()
    while thread.is_alive():
        touch_health_file(health_file)
        thread.join(1)
    raise SystemExit(0 if stop.is_set() else 1)
