"""Landlock, which needs no privilege: in a pod, it keeps commands from the executor's token and files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .inside import linux
from .sandbox import PACKAGE, PYTHON

_BOOT = "import sys; sys.path.append(sys.argv[1]); from inside.linux import run_confined; run_confined(*sys.argv[2:])"
_DEVICES = [Path("/dev", name) for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")]


def probe() -> str:
    """Return nothing if Landlock works here, and otherwise why not and what to do."""
    if linux.landlock_version() >= 2:
        return ""
    return "This pod cannot keep commands from its token, as Landlock is off: use nodes with Linux 5.19 or later."


class Landlock:
    library = PACKAGE

    def __init__(self, root: Path, scratch: Sequence[Path]) -> None:
        self._root, self._scratch = root, scratch

    def command(self, seen: Mapping[Path, bool]) -> list[str]:
        """The start of a command line. Of the executor's own folders it sees only these, each writable or not."""
        places = {**dict.fromkeys(_all_but(self._root), False), **dict.fromkeys([*_DEVICES, *self._scratch], True)}
        rules = json.dumps({str(path): writable for path, writable in {**places, **seen}.items()})
        return [str(PYTHON), "-I", "-S", "-c", _BOOT, str(PACKAGE), rules]


def _all_but(folder: Path) -> Iterator[Path]:
    """Landlock can only allow, so to leave a folder out is to name all that stands beside it and its parents."""
    for kept in (folder, *folder.parents[:-1]):
        yield from (path for path in kept.parent.iterdir() if path != kept and not path.is_symlink())
