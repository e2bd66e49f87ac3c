"""Prints a Task's change: as a patch, or as a diffstat."""

import sys
from pathlib import Path

from superagent.cli.client import Client, Failure
from superagent.cli.text import sanitize
from superagent.cli.toolchain.checkout import git
from superagent.cli.ui.screen import Screen

_MOST_FILES = 30
_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


def show_patch(patch: bytes) -> None:
    """Write the exact bytes to a pipe, for `git apply`. A terminal gets colours, and none of the text's escapes."""
    screen = Screen()
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(patch)
        return
    for line in sanitize(patch.decode(errors="replace")).splitlines():
        screen.print(line, _STYLES.get(line[:1], ""), wrap=False)


def stat(patch: bytes) -> list[str]:
    # Inside a checkout's sub-folder, git would leave out the paths that are not below it.
    lines = git(Path("/"), "-c", "core.quotePath=false", "apply", "--stat", stdin=patch) if patch else b""
    return lines.decode(errors="replace").splitlines()


def show_stat(screen: Screen, client: Client, task_id: str) -> None:
    try:
        *files, total = stat(client.diff(task_id)) or [""]
    except Failure as failure:
        screen.print(f"Its change cannot be summed up: {failure.message}", "yellow")
        return
    if total:
        screen.print()
        for line in [*files[:_MOST_FILES], *([" …"] if files[_MOST_FILES:] else []), total]:
            screen.print(line, wrap=False)
