"""Two red runs of a check are compared test by test, on what real runners printed (runners/record.py)."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tasks.steps import CheckStep
from workers.results.harness import chains, comparison, reports

RUNS = {}
for file in sorted(Path(__file__).with_name("runners").glob("*.txt")):
    for command, case, code, output in re.findall(
        r"(?ms)^@@@ (.*?) \| (\w+) \| (\d+)\n(.*?)(?=^@@@|\Z)", file.read_text()
    ):
        RUNS[command, case] = CheckStep(command=command, exit_code=int(code), output=output, tests=reports.read(output))
BAILING = [
    *("pytest -qx", "python -m unittest -f", "jest -i --bail", "vitest run --globals --bail=1", "mocha -b"),
    *("go test -failfast ./...", "cargo test"),
]
WHOLE = [command for command, case in RUNS if case == "base" and command not in BAILING]
WITH_ALL_CASES = [command for command, case in RUNS if case == "fixed"]


def compare(command, before, after):
    return comparison.compare(RUNS[command, before], RUNS[command, after], [lambda path: ""])


def short(names):
    return {re.findall(r"(?<![a-z])(older|old|last)(?![a-z])", name)[0] for name in names}


def test_each_runner_is_recorded():
    assert len(WITH_ALL_CASES) == 9 and all((command, "base") in RUNS for command in BAILING)


@pytest.mark.parametrize("command", WHOLE)
def test_the_same_failures_are_tolerated_and_a_new_one_is_not(command):
    same, worse, better = (
        compare(command, "base", "base"),
        compare(command, "base", "broken"),
        compare(command, "broken", "base"),
    )
    assert same.breaks_nothing and short(same.still) == {"old", "older"}
    assert worse.is_worse and short(worse.new) == {"last"}
    assert better.breaks_nothing and short(better.fixed) == {"last"}


@pytest.mark.parametrize("command", WITH_ALL_CASES)
def test_a_test_that_did_not_pass_is_not_taken_for_fixed(command):
    assert short(compare(command, "base", "fixed").fixed) == {"old"}
    assert compare(command, "base", "swapped").is_worse
    for case in ("skipped", "deleted", "crashed", "unloadable"):
        found = compare(command, "base", case)
        assert not found.breaks_nothing and not found.fixed, case
    for case in ("crashed", "unloadable"):
        assert compare(command, case, case).doubt, case


@pytest.mark.parametrize("command", BAILING)
def test_a_run_that_stops_at_the_first_failure_is_not_compared(command):
    found = compare(command, "base", "broken")
    assert (found.doubt, found.is_worse) == ("bail", False)


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        ({"exit_code": 139}, "crash"),
        ({"exit_code": None, "stopped": "it ran out of time"}, "stopped"),
        ({"output": "[… 1,024 bytes cut …]\n"}, "unclear"),
        ({"output": "FAIL Required test coverage of 90% not reached.\n"}, "other"),
    ],
)
def test_the_same_report_does_not_excuse_another_fault(change, doubt):
    before = RUNS["pytest", "base"]
    output = change.get("output", "") + before.output
    after = CheckStep(**vars(before) | change | {"tests": reports.read(output)})
    assert comparison.compare(before, after, []).doubt == doubt


AWKWARD = """
import pytest, unittest
@pytest.fixture
def broken(): raise OSError
def test_fixture(broken): pass
@pytest.mark.parametrize("text", ["a - b", "a - c", "[x]"])
def test_text(text):
    print("FAILED test_shop.py::test_other - no", "Ran 1 test in 0.1s\\n\\nOK", "1 passed in 0.1s", sep="\\n")
    assert text == "a - c"
@pytest.mark.xfail
def test_known(): assert False
class Shop(unittest.TestCase):
    def test_passes(self): pass
    def test_parts(self):
        "Has a docstring."
        for number in range(3):
            with self.subTest(number=number):
                assert number == 1
"""


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        ("pytest", ["test_fixture", "test_parts (number=0)", "test_parts (number=2)", "text[[x]]", "text[a - b]"]),
        ("unittest", ["test_parts) (number=0)", "test_parts) (number=2)"]),
    ],
)
def test_parameters_subtests_and_printed_reports(tmp_path, arguments, wanted):
    (tmp_path / "test_shop.py").write_text(AWKWARD)
    run = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
    output = subprocess.run([sys.executable, "-m", arguments], cwd=tmp_path, text=True, check=False, **run).stdout
    report = reports.read(output)
    assert not report.doubt and len(report.failed) == len(wanted), output
    assert all(any(name.endswith(each) for name in report.failed) for each in wanted), report


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts})}


@pytest.mark.parametrize(
    ("command", "runner", "files", "doubt"),
    [
        ("CI=1 PYTHONPATH=a/b timeout 60 .venv/bin/python3 -B -m pytest -q 2>&1", "pytest", {}, ""),
        ("cd api && . .venv/bin/activate && ruff check . && uv run --group tests pytest", "pytest", {}, ""),
        ("poetry run coverage run -m unittest discover -s tests", "unittest", {}, ""),
        ("python manage.py test", "unittest", {}, ""),
        ("python3 test_shop.py", "unittest", {}, ""),
        ("npm test", "mocha", package(pretest="npm run lint", lint="eslint .", test="nyc mocha --check-leaks"), ""),
        ("cd web && yarn test", "jest", {"web/package.json": package(test="cross-env A=b jest")["package.json"]}, ""),
        ("pnpm vitest run", "vitest", {}, ""),
        (
            "make test",
            "pytest",
            {"Makefile": "PY ?= python\ntest: lint\n\t@$(PY) -m pytest\nlint:\n\truff check\n"},
            "",
        ),
        ("./scripts/test -q", "pytest", {"scripts/test": '#!/bin/sh\nset -e\n\nexec pytest "$@"\n'}, ""),
        ("./mvnw -B clean test", "maven", {"mvnw": "#!/bin/sh\nif x; then y; fi"}, ""),
        ("pytest && ruff check", "pytest", {}, "chain"),
        ("pytest; ruff check", "pytest", {}, "chain"),
        ("pytest a && pytest b", "pytest", {}, "chain"),
        ("./first && pytest", "pytest", {}, "chain"),
        ("ruff check || bad=1; pytest", "pytest", {}, "chain"),
        ("pytest | grep -q passed", "pytest", {}, "chain"),
        ("uv run --with pytest tox", "pytest", {}, "chain"),
        ("python ci.py", "pytest", {}, "chain"),
        ("python tests/run.py", "pytest", {"tests/run.py": "import subprocess"}, "chain"),
        ("pytest 'unclosed", "pytest", {}, "chain"),
        ("jest", "pytest", {}, "chain"),
        ("npm test", "mocha", package(test="mocha && eslint ."), "chain"),
        ("npm test", "mocha", package(test="mocha", posttest="eslint ."), "chain"),
        ("npm test --workspaces", "mocha", package(test="mocha"), "chain"),
        ("npm test", "mocha", package(test="npm test"), "chain"),
        ("npm test", "mocha", {"package.json": "["}, "chain"),
        ("make test lint", "pytest", {"Makefile": "test:\n\tpytest\nlint:\n\truff check\n"}, "chain"),
        ("make test", "pytest", {"Makefile": "test:\n\tpytest\n\n\truff check\n"}, "chain"),
        ("sh -c 'pytest && mypy'", "pytest", {}, "chain"),
        ("mvn verify", "maven", {}, "chain"),
        ("mvn test checkstyle:check", "maven", {}, "chain"),
        ("npm test", "mocha", package(test="mocha --bail"), "bail"),
        ("npm test -- -b", "tap", package(test="mocha -R tap"), "bail"),
        ("npx mocha", "mocha", {".mocharc.yml": "bail: true"}, "bail"),
        ("npx mocha", "mocha", {".mocharc.yml": "bail: false"}, ""),
        ("npx mocha", "mocha", {"package.json": '{"mocha": {"bail": true}}'}, "bail"),
        ("python -m unittest -vf", "unittest", {}, "bail"),
        ("python test_shop.py", "unittest", {"test_shop.py": "unittest.main(failfast=True)"}, "bail"),
        ("GOFLAGS=-failfast go test ./...", "go", {}, "bail"),
    ],
)
def test_only_one_whole_run_of_the_tests_is_compared(command, runner, files, doubt):
    assert chains.doubt(command, runner, lambda path: files.get(path, "")) == doubt


@pytest.mark.parametrize(
    ("request_", "is_asked"),
    [
        *((text, True) for text in ("Fix the failing test", "CI is red", "make the unit tests pass", "修复失败的测试")),
        *((text, True) for text in ("Why does test_total break?", "看看test_total")),
        *((text, True) for text in ("Make `test_shop.py` pass", "tests/test_shop.py fails", "Fix test_shop.py.")),
        *((text, False) for text in ("Fix test_cart.py", "Fix my_test_shop.py")),
        *((text, False) for text in ("Fix the total, and add a test", "Make sure tests pass", "Fix test_totals")),
        *((text, False) for text in ("Add a case to test_shop.py", "Fix build.py", "Write a failing test first")),
    ],
)
def test_a_request_may_be_about_the_failing_tests(request_, is_asked):
    assert comparison.is_asked_for(["test_shop.py::Shop::test_total[a.b]"], "pytest", request_) == is_asked


@pytest.mark.parametrize("piece", ["_", "_ ", "=", "1 a, ", "1 a ", "FAILED a[", "  1) a\n", " " * 7 + "\n", "!"])
def test_long_odd_output_is_read(piece):
    ends = "\n  1 passing (1ms)\n  1) a\n", "\n= short test summary info =\n", "\n1 failed in 0.1s\n"
    reports.read(ends[0] + ends[1] + (piece * 1000 + "\n") * 20 + ends[2])
