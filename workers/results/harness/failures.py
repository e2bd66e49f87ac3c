"""Tell why a check failed without the new tests: an old test failed, or the check requires more tests."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

_FAILED_TEST = re.compile(
    r"AssertionError|^\s*(FAILED|FAIL:|--- FAIL|not ok)|(?<!Found )\b[1-9]\d* (failed|failing|failures?|errors?)\b",
    re.MULTILINE,
)
_TOO_FEW = re.compile(r"(?i)\bno (\w+ )?tests?\b|\bRan 0\b|deselected|coverage|fail[-_]under|\bmutants?\b")
_MISSING = re.compile(r"(?i)no module|no such file|not found|(cannot|can't|could not) (find|open)|has no attribute")


def wants_new_tests(output: str, named: Iterable[str], *, looks_for_tests: bool) -> bool:
    """Check whether only new tests are missing. `named` are those that the check names. If unclear, return False."""
    stems = {PurePosixPath(path).stem for path in named}
    lines = filter(_MISSING.search, output.splitlines())
    if any(stems.intersection(re.findall(r"[\w-]+", line)) for line in lines):
        return True
    return not _FAILED_TEST.search(output) and bool(stems or looks_for_tests or _TOO_FEW.search(output))
