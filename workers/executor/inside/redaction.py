"""Redacts tokens from a command's output. Tokens in the Task's own files are kept, as it must read those exactly."""

import os
import re
from functools import cache

from .children import Child

MARK = b"[redacted]"
_MAX_SEARCHES = 20
_SEARCH_SECONDS = 10


def hide(texts: list[bytes], shapes: str) -> list[bytes]:
    @cache
    def is_in_files(token: bytes) -> bool:
        if is_in_files.cache_info().currsize >= _MAX_SEARCHES:
            return False
        longest_line = max(token.splitlines(), key=len).decode()
        argv = ["git", "--git-dir", os.devnull, "grep", "--no-index", "--exclude-standard", "-qF", "-e", longest_line]
        return Child(argv, {"PATH": os.environ["PATH"]}).finish(_SEARCH_SECONDS)["exit_code"] == 0

    if not shapes:
        return texts
    pattern = re.compile(shapes.encode())
    return [pattern.sub(lambda found: found[0] if is_in_files(found[0]) else MARK, text) for text in texts]
