"""Patterns that tell from a file's path what role it has in the checks."""

import re

TEST = re.compile(
    r"""(^|/)( (?i:([\w.-]+[._-])?tests?|specs?|test[_-]?data|fixtures|goldens?|expected|e2e|__\w+s__)/
             | (?i:tests?|test(utils?|lib|helpers?)|expected)([._-][^/]*)?$
             | (?i:golden|cases|baseline)[^/]*\.(json|jsonl|txt|csv|tsv|ya?ml)$
             | Test[A-Z][^/]*$ )
      | (?i:[._-](tests?|expected)|\.spec)\.[^/]+$ | _spec\.(rb|lua|[jt]sx?|cr|sh)$ | [a-z](Tests?|Spec|IT)\.\w+$
      | \.(snap|golden|expected|feature|bats|t)$""",
    re.VERBOSE,
)
# A test file that does not match this is test data.
CODE = re.compile(
    r"""\.(py|[cm]?[jt]sx?|rb|(ba|z)?sh|bats|t|pl|php|lua|[rR]|go|rs|java|kt|scala|groovy|clj|cs|fs|swift|dart|exs?|erl
          |hs|ml|jl|cr|zig|c|cc|cpp|cxx|h|hpp|ps1)$ | (^|/)[^./]+$""",
    re.VERBOSE,
)
ASSERTIONS = re.compile(r"(^|/)(asserts|assertions|assert_helpers?)\.\w+$")
DOCUMENT = re.compile(r"\.(md|rst|txt)$")
# Files that a test runner reads automatically.
TEST_SETTINGS = re.compile(
    r"""(^|/)( conftest\.py | \.?pytest\.(ini|toml) | tox\.(ini|toml) | noxfile\.py | \.coveragerc | \.?nose2?\.cfg
             | (jest|vitest|playwright|cypress|ava|karma|wdio)\.(config|conf|setup|workspace)\.[^/]+ | setupTests\.\w+
             | \.(mocharc|nycrc|c8rc|taprc|rspec)[^/]* | phpunit\.xml[^/]* | nextest\.toml | bunfig\.toml
             | [^/]+\.runsettings | junit-platform\.properties | testng\.xml )$""",
    re.VERBOSE,
)
# Files that configure a linter or a package manager, or replace a program that a check runs.
TOOLING = re.compile(
    r"""(^|/)( \.?(ruff|rustfmt|clippy)\.toml | \.?mypy\.ini | \.flake8 | \.?pylintrc | pyrightconfig\.json
             | \.eslint[^/]+ | eslint\.config\.\w+ | \.prettier[^/]+ | biome\.jsonc? | tsconfig[^/]*\.json
             | \.golangci\.\w+ | \.rubocop[^/]* | \.shellcheckrc | \.pre-commit-config\.yaml
             | \.npmrc | \.yarnrc[^/]* | \.cargo/config[^/]* | \.mvn/.+ | (site|user)customize(\.py|/.+) | [^/]+\.pth
             | (node_modules|\.?venv|[^/]+\.(dist|egg)-info)/.+ )$
      | ^(src/)?(_?pytest|pluggy|unittest|doctest|nose2?|tox|nox|coverage|mypy|ruff|flake8|pylint)(\.py|/.+|$)
      | \.pyc$""",
    re.VERBOSE,
)
MAKEFILE = re.compile(r"(^|/)(GNUmakefile|[Mm]akefile)$")
# Files with the commands behind a short check, such as `make test`.
RECIPES = re.compile(rf"{MAKEFILE.pattern}|\.mk$|(^|/)(\.?[Jj]ustfile|Taskfile\.ya?ml|Rakefile|gradlew|mvnw)$")
# Build files, which can also turn tests off.
BUILD = re.compile(
    r"""(^|/)( pom\.xml | (build|settings)\.gradle(\.kts)? | gradle\.properties | CMakeLists\.txt | meson\.build
             | BUILD(\.bazel)? | \.bazelrc | build\.(rs|sbt|zig) | setup\.py | mix\.exs | Package\.swift | deno\.jsonc?
             | vite\.config\.\w+ | [^/]+\.(csproj|props|cmake|cabal) )$""",
    re.VERBOSE,
)
# These apply only to files that a check mentions.
SOUNDS_LIKE_A_CHECK = re.compile(r"(?i)(^|[/._-])((run)?(check|test)s?|verify|ci|grade|harness|smoke)([._-][^/]*)?$")
SOUNDS_LIKE_A_VALIDATOR = re.compile(r"(?i)(^|[/._-])(validate|lint|prove|audit)([._-][^/]*)?$")
SOUNDS_EXPECTED = re.compile(r"(?i)(^|[/._-])(expect(ed|ations)?|want(ed)?|golden|cases|answers?|baseline)\b[^/]*$")
