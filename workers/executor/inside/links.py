"""Symlinks to a checkout's lent folders, used when there is no sandbox to mount them in."""

import os
from pathlib import Path


def link(dirs: dict[str, str], checkout: str, lent: list[str]) -> dict[str, str]:
    workspace, theirs = Path(dirs["files"]).resolve(), Path(checkout)
    borrowed = [theirs / path for path in lent]

    def lend(source: Path) -> None:
        place = workspace / source.relative_to(theirs)
        if not place.parent.resolve().is_relative_to(workspace):
            return
        place.parent.mkdir(parents=True, exist_ok=True)
        real = source.resolve()
        if source.is_symlink() and real.is_relative_to(theirs) and not any(map(real.is_relative_to, borrowed)):
            # One of the repository's own packages: the checks must find the Task's, and not the person's.
            place.symlink_to(workspace / real.relative_to(theirs))
        elif source.is_dir() and (source.name in ("node_modules", ".bin") or source.name.startswith("@")):
            for entry in source.iterdir():
                lend(entry)
        else:
            place.symlink_to(source)

    for source in borrowed:
        place = workspace / source.relative_to(theirs)
        if not os.path.lexists(place):
            lend(source)
    return {}
