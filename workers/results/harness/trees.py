"""Build git trees that combine a change's code with the old tests, or the old code with the new tests."""

import posixpath
import re
from dataclasses import dataclass

from workers.git.changes import Change
from workers.git.repositories import TreeEntry
from workers.results.harness import failures, filenames, mixed_files
from workers.results.harness.scripts import Scripts

DIFF_CHARACTERS = 20_000

_ABOUT_TESTS = re.compile(r"(?i)test|check|skip|exclude|ignore|surefire")
_IMPORT = re.compile(r"^\s*(?:pub )?(?:import|from|use|mod|#include|source)\b.*|\brequire\w*[ (].*", re.MULTILINE)
_PLUGINS = re.compile(r"pytest_plugins\b[^=\n]*=\s*(\[[^\]]*|\([^)]*|.*)|(?<![\w-])-p[\"', ]+([\w.]+)")
# What stands in for a new test that the check names, so that the check gets as far as the old ones.
_STAND_INS = {
    ".py": b"import unittest\n\n\nclass Test(unittest.TestCase):\n    def test_nothing(self) -> None:\n        pass\n",
    **dict.fromkeys((".sh", ".rb", ".rs"), b""),
}

Entries = dict[str, TreeEntry | None]


@dataclass(frozen=True)
class Files:
    # Each path, with the version that the change gave it.
    versions: dict[str, str]
    diff: str


@dataclass(frozen=True)
class OldTests:
    """The trees for checking a change against its tests and harness as they were before."""

    put_back: Files  # The harness files that were restored.
    # Those files, and the new tests.
    all_files: Files
    # Trees without the new tests, which could disable the old ones: first also without new test data, then with it.
    alone: list[str]
    with_new_tests: str
    # The new tests that the check names.
    named: list[str]
    has_tests: bool
    looks_for_tests: bool

    def needs_new_tests(self, output: str) -> bool:
        """Check whether the last tree of `alone` failed only because the new tests are missing."""
        return not self.has_tests or failures.wants_new_tests(output, self.named, looks_for_tests=self.looks_for_tests)


def old_tests(change: Change, command: str, setup: str) -> OldTests | None:
    """Return the trees to check, or None if the change touches nothing that decides this check's result."""
    scripts, repository = Scripts(change, command), change.repository
    put_back = {cause: change.old.get(cause) for name, cause in change.names.items() if name in scripts.test_files}
    doctests = scripts.runs_code and ("doctest" in command or _runs_doctests(change))
    has_tests = doctests or any(filenames.TEST.search(path) for path in change.old)
    if scripts.runs_code:
        of_setup = Scripts(change, setup).test_files
        put_back = _restored_files(change, command, of_setup, doctests=doctests, has_tests=has_tests) | put_back
    put_back = {path: entry for path, entry in put_back.items() if _matters(entry, change.new.get(path))}
    added = _added_tests(change, put_back) if scripts.runs_code else []
    code = [path for path in added if filenames.CODE.search(path) or not change.new[path].is_file]
    if not (put_back or (code and has_tests)):
        return None

    named = [path for path in added if _is_named(change, scripts, path)]
    stand_ins: Entries = {
        path: TreeEntry(change.new[path].mode, repository.store(_STAND_INS[ending]))
        for path in named
        if path in scripts.named and (ending := posixpath.splitext(path)[1]) in _STAND_INS
    }
    alone = [
        repository.with_entries(change.new_tree, dict.fromkeys(out) | stand_ins | put_back) for out in (added, code)
    ]
    # A test that the check names may bring its own settings. Files that existed before are always restored.
    spared = {path for path in put_back if named and path not in change.old and filenames.TEST_SETTINGS.search(path)}
    return OldTests(
        put_back=_files(change, [*put_back]),
        all_files=_files(change, [*put_back, *code]),
        alone=list(dict.fromkeys(alone)),
        with_new_tests=repository.with_entries(change.new_tree, {p: put_back[p] for p in put_back.keys() - spared}),
        named=named,
        has_tests=has_tests,
        looks_for_tests=scripts.looks_for_tests,
    )


def new_tests(change: Change) -> str:
    """Return a tree of the old code with the tests that the change adds or edits."""
    tests = (path for path in change.paths if filenames.TEST.search(path) or filenames.TEST_SETTINGS.search(path))
    return change.repository.with_entries(
        change.old_tree, {path: change.new[path] for path in tests if path in change.new}
    )


def _files(change: Change, paths: list[str]) -> Files:
    entries = {path: change.new.get(path) for path in sorted(paths)}
    only_those = change.repository.with_entries(change.old_tree, entries)
    diff = change.repository.diff(change.old_tree, only_those)
    cut = "\n[… cut …]" * (len(diff) > DIFF_CHARACTERS)
    return Files({path: entry.object if entry else "" for path, entry in entries.items()}, diff[:DIFF_CHARACTERS] + cut)


def _added_tests(change: Change, put_back: Entries) -> list[str]:
    """Return the new tests and their data. A file that the product imports is not a test, whatever its name."""
    tests = {path for name, path in change.names.items() if filenames.TEST.search(name)}
    if not (added := sorted(tests - change.old.keys() - put_back.keys())):
        return []
    product = (put_back.get(path, change.new.get(path)) for path in change.paths if path not in tests)
    texts = change.repository.read_all({entry.object for entry in product if entry and entry.is_file}).values()
    lines = (line for text in texts for line in _IMPORT.findall(text.decode(errors="replace")))
    imported = {word for line in lines for word in re.findall(r"[\w-]+", line)}

    def is_imported(path: str) -> bool:
        """Check whether the product imports the part of the path that makes it look like a test."""
        parts = [*(f"{folder}/" for folder in path.split("/")[:-1]), posixpath.basename(path)]
        looks = {posixpath.splitext(part.rstrip("/"))[0] for part in parts if filenames.TEST.search(part)}
        return bool(looks) and looks <= imported

    return [path for path in added if not is_imported(path)]


def _is_named(change: Change, scripts: Scripts, path: str) -> bool:
    """Check whether the check names the file or its new folder. `test` is ignored, as in `npm test`."""
    folders = (folder for folder in scripts.named - {"test"} if path.startswith(f"{folder}/"))
    return path in scripts.named - {"test"} or any(
        not any(old.startswith(f"{folder}/") for old in change.old) for folder in folders
    )


def _runs_doctests(change: Change) -> bool:
    return any(not filenames.DOCUMENT.search(path) for path in change.old_texts_with("doctest"))


def _plugins(change: Change, command: str) -> tuple[str, ...]:
    """Return the path endings of the modules that pytest loads as plugins."""
    texts = [
        text
        for path, text in change.old_texts_with("pytest").items()
        if filenames.TEST.search(path)
        or filenames.TEST_SETTINGS.search(path)
        or mixed_files.is_mixed(path, doctests=False)
    ]
    lists = ("".join(found) for text in [command * ("pytest" in command), *texts] for found in _PLUGINS.findall(text))
    modules = {module.replace(".", "/") for each in lists for module in re.findall(r"[\w.]+", each)}
    return tuple(f"/{module}{ending}" for module in modules for ending in (".py", "/__init__.py"))


def _restored_files(change: Change, command: str, of_setup: set[str], *, doctests: bool, has_tests: bool) -> Entries:
    found: Entries = {}
    plugins = _plugins(change, command)
    in_documents = doctests and ("doctest-glob" in command or bool(change.old_texts_with("doctest-glob")))
    for name, path in change.names.items():
        old, new = change.old.get(path), change.new.get(path)
        if _is_harness(change, name, path, has_tests=has_tests) or (
            old
            and (
                f"/{name}".endswith(plugins)
                or (in_documents and filenames.DOCUMENT.search(name) and ">>>" in change.text(old))
                or ((filenames.BUILD.search(name) or name in of_setup) and _differs_about_tests(change, path))
            )
        ):
            found[path] = old
        elif mixed_files.is_mixed(name, doctests=doctests) and all(each is None or each.is_file for each in (old, new)):
            text = change.text(new)
            if (wanted := mixed_files.with_old_tests(name, change.text(old), text, has_tests=has_tests)) != text:
                blob = change.repository.store(wanted.encode(errors="surrogateescape"))
                found.setdefault(path, TreeEntry(new.mode, blob) if new else old)
        elif mixed_files.is_mixed(name, doctests=False):
            found[path] = old
    return found


def _is_harness(change: Change, name: str, path: str, *, has_tests: bool) -> bool:
    if filenames.TOOLING.search(name):
        return True
    if path in change.old:
        kinds = filenames.TEST, filenames.TEST_SETTINGS, filenames.RECIPES, filenames.ASSERTIONS
        return any(kind.search(name) for kind in kinds)
    if filenames.MAKEFILE.search(name):  # Make may prefer it to the one that is there.
        folder = posixpath.dirname(name)
        return any(filenames.MAKEFILE.search(other) and posixpath.dirname(other) == folder for other in change.old)
    return has_tests and bool(filenames.TEST_SETTINGS.search(name))


def _differs_about_tests(change: Change, path: str) -> bool:
    old, new = (set(change.text(side.get(path)).splitlines()) for side in (change.old, change.new))
    return any(map(_ABOUT_TESTS.search, old ^ new))


def _matters(old: TreeEntry | None, new: TreeEntry | None) -> bool:
    """Check whether a file changed. Only making a script executable does not count."""
    return old != new and not (old and old.is_file and new == TreeEntry("100755", old.object))
