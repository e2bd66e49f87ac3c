import uuid

import psutil


def sleeper():
    """A command that no other process on this host runs, and a way to count its copies."""
    seconds = f"600.{uuid.uuid4().int % 10**9}"
    return f"sleep {seconds}", lambda: sum(
        p.info["cmdline"] == ["sleep", seconds] for p in psutil.process_iter(["cmdline"])
    )
