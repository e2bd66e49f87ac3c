"""Whether this machine can give Tasks a sandbox."""

from pathlib import Path

from superagent.stack import programs
from superagent.stack.errors import StackError


def find(cache: Path) -> tuple[Path | None, str]:
    """Return the bubblewrap to use, and a sentence with the reason and the cure if no sandbox can start."""
    from workers.executor.sandbox import probe

    try:
        bwrap = programs.bubblewrap(cache)
    except StackError as error:
        return None, str(error)
    return bwrap, probe(str(bwrap) if bwrap else None)


def refusal(trouble: str) -> str:
    if "--no-sandbox" in trouble:
        return trouble
    return (
        f"{trouble.rstrip('.')}; or pass --no-sandbox to `superagent run`, and its commands run with your own rights."
    )
