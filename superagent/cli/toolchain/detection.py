"""Guesses a repository's setup and check commands from its tracked files."""

import json
import re
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")
_FOR_TESTS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = re.compile(r"((dev|tests?)[-_])?requirements([-_/](dev|tests?))?\.txt")
# For each lock file: its package manager, and how that installs exactly what is locked.
_NODE = {
    "pnpm-lock.yaml": ("pnpm", "pnpm install --frozen-lockfile"),
    "yarn.lock": ("yarn", "yarn install --frozen-lockfile"),
    "bun.lock": ("bun", "bun install --frozen-lockfile"),
    "bun.lockb": ("bun", "bun install --frozen-lockfile"),
    "package-lock.json": ("npm", "npm ci"),
    "npm-shrinkwrap.json": ("npm", "npm ci"),
}


@dataclass(frozen=True)
class Commands:
    setup: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Files:
    folder: Path
    names: Collection[str]

    def text(self, name: str) -> str:
        path = self.folder / name
        return path.read_text("utf-8-sig", errors="replace") if name in self.names and path.is_file() else ""

    def table(self, name: str, parse: Callable[[str], Any], *keys: str) -> dict[str, Any]:
        """Return the mapping at `keys` in a file, or {} if it is missing or the file is malformed."""
        try:
            found = parse(self.text(name))
            for key in keys:
                found = found[key]
        except (ValueError, LookupError, TypeError):
            return {}
        return found if isinstance(found, dict) else {}


def commands(folder: Path, tracked: Collection[str]) -> Commands:
    """Guess the commands of each language at the repository's root. Use Make only if no language has a check."""
    files = _Files(folder, tracked)
    found = [guess(files) for guess in (_python, _node, _go, _cargo)]
    checks = [check for each in found for check in each.checks]
    return Commands([step for each in found for step in each.setup], checks or _make(files))


def _python(files: _Files) -> Commands:
    has_tests = any(map(_PYTHON_TEST.search, files.names))
    checks = [".venv/bin/python -m pytest -q"] if has_tests else []
    extras = files.table("pyproject.toml", tomllib.loads, "project", "optional-dependencies")
    groups = files.table("pyproject.toml", tomllib.loads, "dependency-groups")
    extra, group = (next((name for name in _FOR_TESTS if name in table), "") for table in (extras, groups))
    if "uv.lock" in files.names:
        options = (f" --extra {extra}" if extra else "") + (f" --group {group}" if group not in ("", "dev") else "")
        lacks_pytest = has_tests and 'name = "pytest"' not in files.text("uv.lock")
        return Commands([f"uv sync --frozen{options}", *(["uv pip install pytest"] if lacks_pytest else [])], checks)

    wanted = [f"-r {name}" for name in sorted(files.names) if _REQUIREMENTS.fullmatch(name)]
    if "setup.py" in files.names or files.table("pyproject.toml", tomllib.loads).keys() & {"project", "build-system"}:
        wanted.append(f"-e '.[{extra}]'" if extra else "-e .")
    if not wanted and not (has_tests and any("/" not in name and name.endswith(".py") for name in files.names)):
        return Commands()
    setup = ["python3 -m venv .venv"]
    if group:
        setup.append(".venv/bin/pip install -q 'pip>=25.1'")  # The first version with --group.
        wanted.append(f"--group {group}")
    return Commands(
        [*setup, " ".join([".venv/bin/pip install -q", *wanted, *(["pytest"] if has_tests else [])])], checks
    )


def _node(files: _Files) -> Commands:
    if "package.json" not in files.names:
        return Commands()
    unlocked = "npm", "npm install --no-package-lock"
    manager, install = next((how for lock, how in _NODE.items() if lock in files.names), unlocked)
    if manager == "yarn" and ".yarnrc.yml" in files.names:
        install = "yarn install --immutable"
    scripts = files.table("package.json", json.loads, "scripts")
    # `npm init` writes a test script that only fails.
    real = [name for name, script in scripts.items() if "no test specified" not in str(script)]
    return Commands([install], [f"{manager} run {name}" for name in ("lint", "typecheck", "test") if name in real])


def _go(files: _Files) -> Commands:
    return Commands(["go mod download"], ["go test ./..."]) if "go.mod" in files.names else Commands()


def _cargo(files: _Files) -> Commands:
    return Commands(["cargo fetch"], ["cargo test --offline"]) if "Cargo.toml" in files.names else Commands()


def _make(files: _Files) -> list[str]:
    rules = files.text("GNUmakefile") or files.text("makefile") or files.text("Makefile")
    return [f"make {goal}" for goal in ("test", "check") if re.search(rf"^{goal}\s*:(?!=)", rules, re.MULTILINE)][:1]
