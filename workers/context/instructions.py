"""Read the AGENTS.md and CLAUDE.md at a repository's root, for a Task's first message."""

import io

from workers.executor.inside.instructions import NAMES, distinct
from workers.git.repositories import Repository

LISTED = 20


def at_root(repository: Repository, commit: str) -> dict[str, str]:
    asked = "".join(f"{commit}:{name}\n" for name in NAMES).encode()
    found, texts = io.BytesIO(repository.git("cat-file", "--batch", "--follow-symlinks", stdin=asked)), {}
    for name in NAMES:
        # A folder or a broken link is answered with a size and content too. Only a missing file is not.
        *_, kind, size = found.readline().split()
        content = found.read(int(size) + 1) if size.isdigit() else b""
        if kind == b"blob":
            texts[name] = content.decode(errors="replace")
    return distinct(texts)


def in_folders(files: list[str]) -> list[str]:
    """List those below the root, the outermost first. A model that uses only the shell is not given them."""
    nested = (path for path in files if "/" in path and path.rpartition("/")[2] in NAMES)
    return sorted(nested, key=lambda path: path.count("/"))[:LISTED]
