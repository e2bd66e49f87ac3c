"""Resolves the paths that file tools are given."""

import os
from pathlib import Path

from .errors import Failure


def locate(path: str, confined: bool) -> Path:
    """Resolve a path. With no sandbox, `confined` is set and paths outside the workspace are refused."""
    if "\0" in path:
        raise Failure("input", "A path cannot contain a NUL character.")
    real = Path(os.path.realpath(path))
    if confined and not real.is_relative_to(Path.cwd()):
        raise Failure("permission", f"{path} is outside the workspace.")
    # A pipe or a device could block for ever.
    if real.exists() and not (real.is_file() or real.is_dir()):
        raise Failure("input", f"{path} is not a regular file.")
    return real


def name_of(real: Path) -> str:
    """Return a path relative to the workspace, or absolute if it is outside."""
    return str(real.relative_to(Path.cwd()) if real.is_relative_to(Path.cwd()) else real)
