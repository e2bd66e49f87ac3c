"""Path patterns, read as git reads .gitignore, and run in linear time.

pathspec's own RE2 backend raises on a file name that is not UTF-8, so it is used only to translate the patterns.
"""

from functools import lru_cache

from pathspec import GitIgnoreSpec
from pathspec.util import normalize_file

from tasks.text.patterns import Pattern, stored


def check(pattern: str) -> None:
    """Raise ValueError if the pattern is invalid."""
    for source in _expressions(pattern):
        Pattern(source)


def matches(path: str, pattern: str) -> bool:
    return any(stored(source).is_in(normalize_file(path)) for source in _expressions(pattern))


@lru_cache(maxsize=1024)
def _expressions(pattern: str) -> list[str]:
    """Translate a pattern to regular expressions. A comment or a negation gives none."""
    read = GitIgnoreSpec.from_lines([pattern], backend="simple").patterns
    return [each.regex.pattern for each in read if each.include and each.regex]
