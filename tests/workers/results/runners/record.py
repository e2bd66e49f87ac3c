"""Record what real test runners print. Usage: python record.py RUNNER…, with those runners on PATH.

Each project has the tests `first` and `last`, which pass, `old` and `older`, which fail, and one that is skipped.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = {"first": "passes", "old": "fails", "older": "fails", "idle": "skips", "last": "passes"}
CASES = {
    "base": {},
    "broken": {"last": "fails"},
    "swapped": {"old": "passes", "last": "fails"},
    "fixed": {"old": "passes"},
    "skipped": {"old": "skips"},
    "deleted": {"last": None},
    "crashed": {"older": "crashes"},
    "unloadable": {},
}
JS = {
    "passes": "it('NAME', () => {})",
    "fails": "it('NAME', () => { throw new Error('wrong total') })",
    "skips": "it.skip('NAME', () => {})",
    "crashes": "it('NAME', () => { process.kill(process.pid, 'SIGKILL') })",
}
PYTHON = {
    "passes": "    def test_NAME(self): pass",
    "fails": "    def test_NAME(self): assert 1 == 2, 'wrong - total'",
    "skips": "    def test_NAME(self): self.skipTest('not today')",
    "crashes": "    def test_NAME(self): __import__('os')._exit(1)",
}
POM = """<project><modelVersion>4.0.0</modelVersion><groupId>shop</groupId><artifactId>shop</artifactId>
<version>1</version><properties><maven.compiler.source>8</maven.compiler.source>
<maven.compiler.target>8</maven.compiler.target><project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
</properties><dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
</dependency></dependencies><build><plugins>
<plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.0</version></plugin>
<plugin><artifactId>maven-compiler-plugin</artifactId><version>3.10.1</version></plugin>
<plugin><artifactId>maven-surefire-plugin</artifactId><version>2.22.3</version>
<configuration><trimStackTrace>true</trimStackTrace></configuration></plugin></plugins></build></project>"""
SUITE = "describe('Shop', () => {\nTESTS\n})"
# For each runner: its files, the text of each kind of test, a file that cannot be loaded, and its commands.
# The first command is recorded for every case, and the others for the first two.
RUNNERS = {
    "pytest": (
        {"test_shop.py": "import unittest\nclass Shop(unittest.TestCase):\nTESTS"},
        PYTHON,
        {"test_more.py": "import missing"},
        ["pytest", "pytest -q", "pytest -qq", "pytest -v -ra", "pytest -q -rs", "pytest -q --tb=no", "pytest -qx"],
    ),
    "unittest": (
        {"test_shop.py": "import unittest\nclass Shop(unittest.TestCase):\nTESTS"},
        PYTHON,
        {"test_more.py": "import missing"},
        ["python -m unittest", "python -m unittest -q", "python -m unittest -v", "python -m unittest -f"],
    ),
    "jest": (
        {"package.json": "{}", "shop.test.js": SUITE, "tax.test.js": "it('tax', () => {})"},
        JS,
        {"more.test.js": "require('missing')"},
        ["jest -i --noStackTrace", "jest --silent", "jest --verbose", "jest -i --bail"],
    ),
    "vitest": (
        {"package.json": "{}", "shop.test.js": SUITE, "tax.test.js": "it('tax', () => {})"},
        JS,
        {"more.test.js": "require('missing')"},
        ["vitest run --globals", *(f"vitest run --globals {x}" for x in ("--silent", "--reporter=dot", "--bail=1"))],
    ),
    "mocha": (
        {"package.json": "{}", "test/shop.js": SUITE},
        JS,
        {"test/more.js": "describe('More', () => { before(() => require('missing')); it('more', () => {}) })"},
        ["mocha", "mocha -R dot", "mocha -R min", "mocha -R tap", "mocha -b"],
    ),
    "node": (
        {"shop.test.js": "const {describe, it} = require('node:test')\n" + SUITE},
        JS,
        {"more.test.js": "require('missing')"},
        ["node --test", "node --test --test-reporter=spec", "node shop.test.js"],
    ),
    "go": (
        {
            "go.mod": "module shop\ngo 1.21",
            "shop_test.go": 'package shop\nimport "testing"\nTESTS',
            "tax/tax_test.go": 'package tax\nimport "testing"\nfunc TestTax(t *testing.T) {}',
        },
        {
            "passes": 'func Test_NAME(t *testing.T) { t.Run("total", func(t *testing.T) {}) }',
            "fails": 'func Test_NAME(t *testing.T) { t.Run("total", func(t *testing.T) { t.Error("wrong") }) }',
            "skips": "func Test_NAME(t *testing.T) { t.Skip() }",
            "crashes": 'func Test_NAME(t *testing.T) { panic("wrong") }',
        },
        {"more/more_test.go": "package more\nvar x = missing"},
        ["go test -v ./...", "go test ./...", "go test", "go test -failfast ./..."],
    ),
    "cargo": (
        {
            "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"',
            "src/lib.rs": "/// ```\n/// assert!(true);\n/// ```\npub fn total() {}\nTESTS",
            "tests/tax.rs": "#[test] fn tax() {}",
        },
        {
            "passes": "#[test] fn NAME() {}",
            "fails": '#[test] fn NAME() { panic!("wrong total") }',
            "skips": "#[test] #[ignore] fn NAME() {}",
            "crashes": "#[test] fn NAME() { std::process::abort() }",
        },
        {"tests/more.rs": "use missing;"},
        ["cargo test --no-fail-fast", "cargo test -q --no-fail-fast", "cargo test"],
    ),
    "maven": (
        {"pom.xml": POM, "src/test/java/ShopTest.java": "import org.junit.*;\npublic class ShopTest {\nTESTS\n}"},
        {
            "passes": "@Test public void NAME() {}",
            "fails": '@Test public void NAME() { Assert.fail("wrong total"); }',
            "skips": "@Test @Ignore public void NAME() {}",
            "crashes": "@Test public void NAME() { System.exit(1); }",
        },
        {"src/test/java/MoreTest.java": "class MoreTest extends Missing {}"},
        ["mvn -B test", "mvn -q test"],
    ),
}


def record(runner: str, command: str, case: str) -> str:
    files, kinds, unloadable, _ = RUNNERS[runner]
    tests = "\n".join(kinds[kind].replace("NAME", name) for name, kind in (TESTS | CASES[case]).items() if kind)
    with tempfile.TemporaryDirectory() as folder:
        for path, text in (files | unloadable if case == "unloadable" else files).items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_text(text.replace("TESTS", tests) + "\n")
        line = f"export CI=true TERM=dumb NO_COLOR=1 RUST_BACKTRACE=0; {command} 2>&1; exit $?"
        done = subprocess.run(["bash", "-c", line], cwd=folder, capture_output=True, text=True, check=False)
    output = re.sub(r"(?m)^#? +.*(node:|node_modules/).*\n", "", done.stdout.replace(folder, "/workspace"))
    return f"@@@ {command} | {case} | {done.returncode}\n{output.replace(sys.base_prefix, '/usr').rstrip()}\n"


if __name__ == "__main__":
    for name in sys.argv[1:]:
        first, *others = RUNNERS[name][-1]
        runs = [*((first, case) for case in CASES), *((each, case) for each in others for case in ("base", "broken"))]
        Path(__file__).with_name(f"{name}.txt").write_text("".join(record(name, *run) for run in runs))
