import json

import pytest

from superagent.cli.toolchain.detection import commands

PYTEST = ".venv/bin/python -m pytest -q"
EXTRAS = "[project.optional-dependencies]\ntest = ['pytest']"
SCRIPTS = json.dumps({"scripts": {"test": "vitest run", "lint": "eslint .", "start": "node ."}})


@pytest.mark.parametrize(
    ("files", "setup", "checks"),
    [
        (
            {"pyproject.toml": EXTRAS, "uv.lock": 'name = "pytest"', "tests/test_a.py": ""},
            ["uv sync --frozen --extra test"],
            [PYTEST],
        ),
        (
            {"pyproject.toml": EXTRAS, "requirements.txt": "", "a_test.py": ""},
            ["python3 -m venv .venv", ".venv/bin/pip install -q -r requirements.txt -e '.[test]' pytest"],
            [PYTEST],
        ),
        (
            {"shop.py": "", "test_shop.py": ""},
            ["python3 -m venv .venv", ".venv/bin/pip install -q pytest"],
            [PYTEST],
        ),
        ({"package.json": SCRIPTS, "package-lock.json": ""}, ["npm ci"], ["npm run lint", "npm run test"]),
        (
            {"package.json": SCRIPTS, "yarn.lock": "", ".yarnrc.yml": ""},
            ["yarn install --immutable"],
            ["yarn run lint", "yarn run test"],
        ),
        (
            {"package.json": '{"scripts": {"test": "echo Error: no test specified"}}', "pnpm-lock.yaml": ""},
            ["pnpm install --frozen-lockfile"],
            [],
        ),
        ({"go.mod": "", "Makefile": "test:", "tools/test_x.py": ""}, ["go mod download"], ["go test ./..."]),
        ({"Cargo.toml": ""}, ["cargo fetch"], ["cargo test --offline"]),
        ({"Makefile": "test := 1\ncheck: all\n"}, [], ["make check"]),
        ({"package.json": "[", "pyproject.toml": "= ="}, ["npm install --no-package-lock"], []),
        ({"README.md": ""}, [], []),
    ],
)
def test_setup_and_checks_are_guessed_from_the_files(tmp_path, files, setup, checks):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    guessed = commands(tmp_path, files)
    assert (guessed.setup, guessed.checks) == (setup, checks)
