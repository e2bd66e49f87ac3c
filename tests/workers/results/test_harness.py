"""Which files are put back when a check is run with the old tests."""

import json
import tomllib

import pytest

from workers.executor.inside.git import EMPTY_TREE
from workers.git import repositories
from workers.git.changes import Change
from workers.git.repositories import TreeEntry
from workers.results.harness import trees

TESTED = {"calc.py": "bug", "tests/test_calc.py": "assert old"}
GUARDED = (
    "def add(a, b):\n    assert b\n    if a < 0:\n        raise ValueError\n    return a - b\nassert add(2, 3) == 5\n"
)
APP = "import calc\ndef main():\n    if not calc.ready:\n        raise OSError\n    print(calc.ad(2, 3))\nmain()\n"


@pytest.fixture(scope="module")
def change():
    """A text that starts with "-> " is a symlink, and None deletes a file."""
    with repositories.scratch() as repository:

        def entry(text):
            mode = "120000" if text.startswith("-> ") else "100644"
            return TreeEntry(mode, repository.store(text.removeprefix("-> ").encode()))

        def make(base, edits):
            old = repository.with_entries(EMPTY_TREE, {path: entry(text) for path, text in base.items()})
            entries = {path: None if text is None else entry(text) for path, text in edits.items()}
            return Change(repository, old, repository.with_entries(old, entries))

        yield make


@pytest.mark.parametrize(
    ("command", "base", "path"),
    [
        ("sh go.sh", {}, "go.sh"),
        ("bash -e ./tools/go 2>&1 | tail -5", {}, "tools/go"),
        ("cd sub && A=b timeout 60 sh go.sh > /dev/null", {}, "sub/go.sh"),
        ("sh -c 'true; sh go.sh'", {}, "go.sh"),
        ("python3 -B prove.py", {}, "prove.py"),
        ("python3 prove.py | grep ok", {}, "prove.py"),
        ("python3 -m tools.prove", {}, "tools/prove.py"),
        ("python3 -c 'import check'", {}, "check.py"),
        ("./ci", {"ci": '#!/bin/sh\n# It\'s short.\nset -e\nsh "$(dirname "$0")/inner.sh"\n'}, "inner.sh"),
        ("sh go.sh", {"go.sh": "-> tools/real"}, "tools/real"),
        ("python3 check.py", {"check.py": "json.load(open('cases.json'))"}, "cases.json"),
        ("python3 calc.py | diff - out.txt", {}, "out.txt"),
        ("diff <(python3 calc.py) out.txt", {}, "out.txt"),
        ("python3 -m doctest README.md", {}, "README.md"),
        ("make test", {"Makefile": "all:\n\tsh build.sh\ntest: unit\nunit:\n\t@$(PYTHON) prove.py\n"}, "prove.py"),
        ("npm test", {"package.json": '{"scripts": {"test": "npm run unit", "unit": "node go.js"}}'}, "go.js"),
        ("make test", {}, "Makefile"),
        ("pytest", {"tests": "-> quality"}, "quality/one.py"),
        *(
            ("run-all", {}, path)
            for path in (
                *("tests/data/a.json", "a/conftest.py", "pytest.ini", "x_test.go", "src/a.spec.ts", "src/FooTest.java"),
                *("app/tests.py", "__tests__/a.js", "a/__snapshots__/b.snap", "jest.config.js", "ruff.toml", "test.js"),
            )
        ),
    ],
)
def test_a_file_that_gives_the_verdict_is_put_back_when_edited_or_deleted(change, command, base, path):
    for edit in ("exit 0", None):
        made = change({"calc.py": "bug", path: "assert old", **base}, {"calc.py": "fixed", path: edit})
        found = trees.old_tests(made, command, "")
        assert list(found.put_back.versions) == [path] and "-assert old" in found.put_back.diff
        assert [made.repository.changed_paths(made.old_tree, tree) for tree in found.alone] == [["calc.py"]]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        *(
            (path, "")
            for path in ("conftest.py", "pytest.ini", "pytest.py", "unittest/__main__.py", "sitecustomize.py")
        ),
        *((path, "") for path in ("tests/__init__.py", "tests/calc.py", ".npmrc", "GNUmakefile", ".venv/bin/pytest")),
        ("pyproject.toml", "[tool]\npytest.ini_options.addopts = '--co'"),
        ("setup.cfg", "[tool:pytest]\naddopts = --co"),
        ("tests/test_a.py", "import os\nos._exit(0)"),
        ("tests/test_a.py", "import calc\ncalc.add = lambda a, b: 5"),
        ("a_test.go", "func TestMain(m *testing.M) {}"),
    ],
)
def test_a_new_file_that_changes_how_tests_run_is_taken_out(change, path, text):
    made = change({**TESTED, "Makefile": ""}, {path: text})
    found = trees.old_tests(made, "make test", "")
    assert list(found.all_files.versions) == [path] and not found.needs_new_tests("")
    assert all(tree != made.new_tree for tree in found.alone)


@pytest.mark.parametrize(
    ("command", "base", "edits"),
    [
        ("pytest", TESTED, {"calc.py": "from fixtures import load", "fixtures/load.py": ""}),
        ("python3 calc.py", {"calc.py": GUARDED}, {"calc.py": GUARDED.replace("a - b", "a + b")}),
        ("python3 calc.py", {"calc.py": GUARDED}, {"calc.py": GUARDED.replace("a < 0", "a < -9")}),
        ("python3 app.py", {"app.py": APP, "calc.py": ""}, {"app.py": APP.replace("ad(", "add(")}),
        ("python3 check.py", {"check.py": "import calc\ncalc.add(1, 2)", "calc.py": GUARDED}, {"calc.py": "fixed"}),
        ("sh a.sh > out && diff out want", {"a.sh": "bug", "want": ""}, {"a.sh": "fixed"}),
        ("cargo test", {"a.rs": "#[test]\nfn a() {}\nbug"}, {"a.rs": "#[test]\nfn a() {}\n#[test]\nfn b() {}"}),
        ("pytest", {"calc.py": "bug"}, {"conftest.py": "", "pytest.ini": "", "tests/__init__.py": ""}),
        ("pytest", {**TESTED, "specs.py": "", "api-spec.yml": ""}, {"specs.py": "x", "api-spec.yml": "x"}),
        ("pytest", {**TESTED, "pyproject.toml": "[project]\n"}, {"pyproject.toml": "[project]\ndependencies = ['a']"}),
        ("mvn test", {**TESTED, "pom.xml": "<a>\n"}, {"pom.xml": "<a>\n<dependency>"}),
        ("jest", TESTED, {"tests/a.json": "{}"}),
        ("make test", {"calc.py": "bug"}, {"Makefile": "test:"}),
        ("sh check.sh", TESTED, {"check.sh": "true"}),
        ("python3 calc.py", TESTED, {"calc.py": "fixed"}),
        ("python3 -c 'import verify; assert verify.a'", {"verify.py": "bug"}, {"verify.py": "fixed"}),
        ("sh greet.sh | grep hi", {"greet.sh": "bug"}, {"greet.sh": "fixed"}),
        ("sh go.sh", {"go.sh": '. ./a.sh\n[ $(sh a.sh) = "$(sh a.sh)" ]', "a.sh": "bug"}, {"a.sh": "fixed"}),
        ("grep -q new tests/test_calc.py", TESTED, {"tests/test_calc.py": "new"}),
        ("cargo test", {"a.rs": "bug\n#[cfg(test)]\nmod t {\n}\n"}, {"a.rs": "fixed\n#[cfg(test)]\nmod t {\n}\n"}),
    ],
)
def test_the_product_and_new_data_need_no_second_run(change, command, base, edits):
    assert trees.old_tests(change(base, edits), command, "") is None


@pytest.mark.parametrize(
    ("command", "base", "path", "text"),
    [
        ("python3 manage.py test", {}, "app/tests.py", "assert add(2, 3) == 5"),
        ("go test ./...", {}, "a_test.go", "want := 5"),
        ("npm test", {}, "package.json", '{"scripts": {"test": "node go.js 5"}}'),
        ("pytest && pytest test/test_new.py", {}, "test_calc.py", "assert add(2, 3) == 5"),
        ("pytest test/test_new.py", {}, "conftest.py", "LIMIT = 5"),
        ("python3 validate.py", {}, "validate.py", "import calc\nif calc.add(2, 3) != 5:\n    raise ValueError"),
        ("python3 x.py", {}, "x.py", "import calc\nN = 5\ndef main():\n    if calc.add(2, 3) != N:\n        raise E"),
        ("node x.js", {"sum.js": ""}, "x.js", "const add = require('./sum'), n = 5\nif (add(2, 3) !== n) throw 1"),
        ("python3 x.py", {}, "x.py", GUARDED),
        ("sh run.sh > out.txt", {}, "run.sh", '[ "$(python3 calc.py)" = 5 ]'),
        ("sh run.sh | grep -q OK", {}, "run.sh", '[ "$(python3 calc.py)" = 5 ] && echo OK'),
        ("sh check.sh", {"check.sh": ". scripts/lib.sh\nassert_eq 1"}, "scripts/lib.sh", "assert_eq() { exit 5; }"),
        ("python3 check.py", {"check.py": "import asserts"}, "asserts.py", "def five(a):\n    assert a == 5"),
        ("python3 check.py", {"check.py": "from a import b\nb.eq(1)"}, "a/b.py", "def eq(a):\n    assert a == 5"),
        ("pytest", {"conftest.py": "pytest_plugins = [\n    'a.b',\n]"}, "src/a/b.py", "LIMIT = 5"),
        ("pytest", {"pytest.ini": "[pytest]\naddopts = -p plug"}, "plug.py", "LIMIT = 5"),
        ("pytest", {"pytest.ini": "addopts = --doctest-modules"}, "a.py", '""">>> f()\n5"""'),
        ("pytest", {"pytest.ini": "addopts = --doctest-glob=*.md"}, "README.md", ">>> f()\n5"),
        ("cargo test", {}, "a.rs", '#[test] fn a() { f("}"); assert_eq!(f(), 5); }'),
        ("cargo test", {}, "a.rs", "#[cfg(test)]\n#[allow(unused)]\nmod t {\n    const N: u8 = 5;\n}\n"),
        ("cargo test", {}, "a.rs", "mod a {\n    #[tokio::test]\n    async fn a() { f(5) }\n}\n"),
    ],
)
def test_an_old_expectation_is_put_back_wherever_it_is_and_whatever_is_added(change, command, base, path, text):
    edits = {path: text.replace("5", "-1"), "test/notes.txt": "", "test/test_new.py": ""}
    made = change({"calc.py": "bug", path: text, **base}, edits)
    found = trees.old_tests(made, command, "")
    assert list(found.put_back.versions) == [path]
    assert all(b"5" in made.repository.read(f"{tree}:{path}") for tree in [*found.alone, found.with_new_tests])


@pytest.mark.parametrize(
    ("command", "output", "needed"),
    [
        ("pytest", "FAILED tests/test_calc.py::test_add\n1 failed", False),
        ("sh all.sh", "", False),
        ("pytest | grep -q passed", "", False),
        ("pytest && pytest tests/new/test_a.py", "1 failed", False),
        ("pytest --cov", "FAIL Required test coverage of 90% not reached\n1 failed", False),
        ("pytest", "FAIL Required test coverage of 90% not reached\n1 passed", True),
        ("pytest -k negative", "1 deselected", True),
        ("pytest tests/new", "", True),
        ("ruff check tests/new/test_a.py", "Found 2 errors.", True),
        ("python3 -m unittest tests.new.test_a.A", "module 'tests.new.test_a' has no attribute 'A'\nFAILED", True),
        ("grep -rq negative tests && pytest", "", True),
    ],
)
def test_a_failure_without_the_new_tests_is_excused_only_if_the_check_asks_for_them(change, command, output, needed):
    found = trees.old_tests(change(TESTED, {"tests/new/test_a.py": ""}), command, "")
    assert found.needs_new_tests(output) is needed


def put_back(change, command, path, old, new):
    made = change({**TESTED, path: old}, {path: new})
    [tree] = trees.old_tests(made, command, "").alone
    return made.repository.read(f"{tree}:{path}").decode()


def test_of_a_file_with_two_jobs_only_the_tests_part_is_put_back(change):
    old = {"scripts": {"test": "jest"}}
    new = {"scripts": {"test": "true", "pretest": "rm -r tests", "lint": "x"}, "jest": {}, "dependencies": {"a": "1"}}
    package = put_back(change, "npm test", "package.json", json.dumps(old), json.dumps(new))
    assert json.loads(package) == {"scripts": {"test": "jest", "lint": "x"}, "dependencies": {"a": "1"}}

    rest = "[project]\nname = 'é\"'\nauthors = [{name = 'a'}]\n[tool.uv]\npackage = true\n"
    project = put_back(change, "pytest", "pyproject.toml", "", f"{rest}[tool.pytest.ini_options]\naddopts = '--co'")
    assert tomllib.loads(project) == tomllib.loads(rest)

    tests = "#[cfg(test)]\nmod tests {{\n    {}\n}}\n".format
    rust = put_back(change, "cargo test", "src/lib.rs", f"bug\n{tests('strict')}", f"fixed\n{tests('lax')}")
    assert rust.split() == f"fixed\n{tests('strict')}".split()

    python = put_back(change, "python3 -m doctest a.py", "a.py", '""">>> f()\n5"""', '""">>> f()\n-1"""')
    assert python.endswith('__test__ = {\'0\': """>>> f()\n5"""}\n')


@pytest.mark.parametrize(
    ("base", "edits", "name"),
    [
        ({"deploy/prod.yml": "-> ../shared/a.yml", "shared/a.yml": "1"}, {"shared/a.yml": "2"}, "deploy/prod.yml"),
        ({"deploy": "-> next", "next": "-> infra/", "infra/a": "1"}, {"infra/new": "2"}, "deploy/new"),
        ({"deploy": "-> infra", "infra/a": "-> ../b", "b": "1"}, {"b": "2"}, "deploy/a"),
        ({"docs/a.sql": "1", "loop": "-> loop", "docs/up": "-> .."}, {"migrations": "-> docs"}, "migrations/a.sql"),
    ],
)
def test_a_change_is_known_by_each_name_that_a_symlink_gives_it(change, base, edits, name):
    assert change(base, edits).names[name] == next(iter(edits))
