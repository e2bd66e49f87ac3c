"""Checks whether this machine can run sandboxes."""

from pathlib import Path

from superagent.stack import programs
from superagent.stack.errors import StackError


def find(cache: Path) -> tuple[Path | None, str]:
    """Return the bubblewrap to use, and an error message if no sandbox can start."""
    from workers.executor.sandbox import probe

    try:
        bwrap = programs.bubblewrap(cache)
    except StackError as error:
        return None, f"{str(error).rstrip('.')}, or pass --no-sandbox to `superagent run`."
    return bwrap, probe(str(bwrap) if bwrap else None)
