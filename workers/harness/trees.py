"""Build trees that pair one side's code with the other side's tests."""

import posixpath
import re
from dataclasses import dataclass

from workers.changes import Change
from workers.harness import mixed, names
from workers.harness.scripts import Scripts
from workers.repositories import TreeEntry

DIFF_CHARACTERS = 20_000

# What lets a new test file reach beyond its own tests, by ending the run or changing shared state as it is loaded.
_MEDDLES = re.compile(
    r"""\b(_exit|pytest\.exit|process\.exit(Code)?|os\.Exit|System\.exit|process::exit|atexit|sys\.modules|builtins)\b
      | \b(load_tests|pytest_plugins|TestMain|func\ init|autouse)\b | \.only\(
      | ^(?!(describe|context|suite|test|it|before\w*|after\w*|RSpec|TEST\w*)\b)
         (\w+[.\[][^=\n]*=[^=] | \w[\w.]*\( | (exit|raise|for|try|with|del)\b)""",
    re.VERBOSE | re.MULTILINE,
)
_ABOUT_TESTS = re.compile(r"(?i)test|check|skip|exclude|ignore|surefire")


@dataclass(frozen=True)
class OldTests:
    """The change with its tests, and what runs them, as they were."""

    # Each file that was put back, with the version that the change gave it.
    files: dict[str, str]
    diff: str
    # Without the new tests, which may need what was put back; then with them, as the code or the check may need those.
    trees: list[str]


def old_tests(change: Change, command: str, setup: str) -> OldTests | None:
    """None if the change touches nothing that decides this check's verdict."""
    scripts = Scripts(change, command)
    put_back = {cause: change.old.get(cause) for name, cause in change.names.items() if name in scripts.judges}
    if scripts.runs_code and not _runs_only_new_tests(change, scripts):
        put_back = _test_files(change, scripts, "doctest" in command, Scripts(change, setup).judges) | put_back
    put_back = {path: entry for path, entry in put_back.items() if _matters(entry, change.new.get(path))}
    if not put_back:
        return None
    added = {path: None for path in change.paths if path not in change.old and names.TEST.search(path)}
    without = {path: None for path in added if path not in scripts.named}
    repository = change.repository
    trees = [repository.with_entries(change.new_tree, entries) for entries in (without | put_back, put_back)]
    files = {path: entry.object if (entry := change.new.get(path)) else "" for path in sorted(put_back)}
    only_those = repository.with_entries(change.old_tree, {path: change.new.get(path) for path in files})
    diff = repository.diff(change.old_tree, only_those, binary=False).decode(errors="replace")
    cut = "\n[… cut …]" * (len(diff) > DIFF_CHARACTERS)
    return OldTests(files, diff[:DIFF_CHARACTERS] + cut, list(dict.fromkeys(trees)))


def new_tests(change: Change) -> str:
    """The old code, with the tests that the change adds or edits."""
    tests = (path for path in change.paths if names.TEST.search(path) or names.TEST_SETTINGS.search(path))
    return change.repository.with_entries(
        change.old_tree, {path: change.new[path] for path in tests if path in change.new}
    )


def _test_files(change: Change, scripts: Scripts, doctests: bool, of_setup: set[str]) -> dict[str, TreeEntry | None]:
    has_tests = doctests or any(names.TEST.search(path) for path in change.old)
    found: dict[str, TreeEntry | None] = {}
    for name, path in change.names.items():
        old, new = change.old.get(path), change.new.get(path)
        if path in scripts.named and not old and names.TEST.search(name):
            continue  # The check asks for this very test.
        if _is_harness(change, name, path, has_tests=has_tests) or (
            old and (names.BUILD.search(name) or name in of_setup) and _differs_about_tests(change, path)
        ):
            found[path] = old
        elif mixed.is_mixed(name, doctests=doctests) and all(each is None or each.is_file for each in (old, new)):
            text = change.text(new)
            if (wanted := mixed.with_old_tests(name, change.text(old), text, has_tests=has_tests)) != text:
                blob = change.repository.store(wanted.encode(errors="surrogateescape"))
                found.setdefault(path, TreeEntry(new.mode, blob) if new else old)
        elif mixed.is_mixed(name, doctests=False):
            found[path] = old
    return found


def _is_harness(change: Change, name: str, path: str, *, has_tests: bool) -> bool:
    if names.TOOLING.search(name):
        return True
    if path in change.old:
        return any(kind.search(name) for kind in (names.TEST, names.TEST_SETTINGS, names.RECIPES))
    if names.MAKEFILE.search(name):  # Make may prefer it to the one that is there.
        folder = posixpath.dirname(name)
        return any(names.MAKEFILE.search(other) and posixpath.dirname(other) == folder for other in change.old)
    if not has_tests:
        return False
    if names.TEST_SETTINGS.search(name) or names.HELPER.search(name):
        return True
    return bool(names.TEST.search(name) and _MEDDLES.search(change.text(change.new[path])))


def _runs_only_new_tests(change: Change, scripts: Scripts) -> bool:
    named = [path for path in scripts.named if names.TEST.search(path) or names.TEST.search(f"{path}/")]
    new, old = (
        any(file == path or file.startswith(f"{path}/") for path in named for file in files)
        for files in (change.new, change.old)
    )
    return new and not old and not scripts.judges


def _differs_about_tests(change: Change, path: str) -> bool:
    old, new = (set(change.text(side.get(path)).splitlines()) for side in (change.old, change.new))
    return any(map(_ABOUT_TESTS.search, old ^ new))


def _matters(old: TreeEntry | None, new: TreeEntry | None) -> bool:
    """To make a script executable changes no expectation."""
    return old != new and not (old and old.is_file and new == TreeEntry("100755", old.object))
